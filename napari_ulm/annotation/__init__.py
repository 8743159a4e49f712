"""Labels in a SQLite file: the store, its edits, the review queue, and export."""

from napari_ulm.annotation.store import Annotations, read_labels

__all__ = ["Annotations", "read_labels"]
