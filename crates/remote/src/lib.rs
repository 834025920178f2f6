//! HTTP(S) and S3 storage for hyperslab.
