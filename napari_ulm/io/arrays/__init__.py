"""Files that hold images: each format lists its arrays as `Stored` values, without reading them."""
