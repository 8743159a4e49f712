"""Files that hold points or tracks: each format gives a `StoredTable`."""
