//! Wildcards in the parts of a path.

use globset::GlobBuilder;

use crate::{Error, Result};

/// Whether a name has `*`, `?` or `[` in it.
pub fn has_wildcards(name: &str) -> bool {
    name.contains(['*', '?', '['])
}

/// A test of names against one part of a pattern. A backslash and an unclosed `[` stand for themselves.
pub fn name_matcher(part: &str) -> Result<impl Fn(&str) -> bool + use<>> {
    if part == "**" {
        return Err(Error::unsupported("** in a pattern; write * for each level of folders"));
    }
    let glob = GlobBuilder::new(part).backslash_escape(false).allow_unclosed_class(true).build();
    let glob = glob.map_err(Error::invalid)?.compile_matcher();
    Ok(move |name: &str| glob.is_match(name))
}
