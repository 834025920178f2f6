//! Classic NetCDF files (CDF-1, 2 and 5) as arrays of pieces.
