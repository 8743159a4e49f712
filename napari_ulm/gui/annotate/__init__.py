"""The Annotate dock. The label file is the truth; its layers only show the current frame."""
