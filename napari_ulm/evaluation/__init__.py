"""Scores of masks and detections against a reference, and the classical baselines."""
