//! Slice, reduce and rechunk instrument data where it lies.
