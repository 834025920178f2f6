//! Zarr stores as groups and arrays of pieces, and writing them.
