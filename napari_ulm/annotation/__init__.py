"""Bubble labels: the store, its edits and the review queue."""
