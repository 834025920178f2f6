//! The hyperslab command.
