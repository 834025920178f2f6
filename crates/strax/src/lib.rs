//! strax stores: reading by row and time, and rechunking.
