"""The napari-ulm command."""
