//! HDF5 and NetCDF-4 files, and the files that they name. This build does not compare the checksums of structures.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(hyperslab_fuzz::open_and_tour(input)));
