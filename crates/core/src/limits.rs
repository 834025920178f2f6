//! The limits that all formats share. `docs/limits.md` lists these.

use std::fmt::Display;

use crate::{Error, Result};

/// A chunk may decode to [`ANY_EXPANSION_LEN`], or to this many times its stored size.
const EXPANSION: u64 = 100_000;
const ANY_EXPANSION_LEN: u64 = 256 << 20;

/// Refuses a number from a file that is over its limit.
pub fn check(what: impl Display, found: u64, limit: u64) -> Result<()> {
    if found > limit {
        return Err(Error::unsupported(format_args!("{found} {what}, where the limit is {limit}")));
    }
    Ok(())
}

/// Refuses a chunk that claims to be far larger than its stored bytes can make it, before memory is set aside for it.
pub fn check_expansion(stored_len: u64, decoded_len: u64) -> Result<()> {
    if decoded_len <= ANY_EXPANSION_LEN {
        return Ok(());
    }
    check("decoded bytes for each stored one", decoded_len / stored_len.max(1), EXPANSION)
}
