"""The classical pipeline: beamform, filter clutter, localise, link, map."""
