//! Groups of detector frame files as one array of pieces.
