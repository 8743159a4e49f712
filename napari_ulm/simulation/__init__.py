"""Vessel trees, flow and channel signals with a known truth."""
