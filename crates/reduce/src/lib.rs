//! Vectorised reductions over any hyperslab array.
