//! HDF5 and NetCDF-4 files as groups and arrays of pieces.
