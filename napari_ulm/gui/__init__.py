"""The docks. The only package that imports napari and Qt."""
