"""Vessel maps from tracks: DBlink, and the compact default network."""
