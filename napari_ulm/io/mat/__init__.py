"""The two containers that MATLAB saves: its own up to v7, and HDF5 from v7.3."""
