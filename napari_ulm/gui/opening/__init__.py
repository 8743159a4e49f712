"""Opening and saving files: the reader, the writer, and the dialog that asks what a file omits."""
