//! Classic NetCDF files.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(hyperslab_fuzz::open_and_tour(input)));
