//! The instruction sets among which kernels choose at run time.

use fearless_simd::Level;
use hyperslab_core::{Error, Result};

/// The levels that this processor has, the best first.
fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let known = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let known = [(if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }, Some(best))];
    known.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

/// The names of the instruction sets that this processor has, the best first.
pub fn simd_levels() -> Vec<&'static str> {
    levels().into_iter().map(|(name, _)| name).collect()
}

/// The level of that name, or the best.
pub(crate) fn level(name: Option<&str>) -> Result<Level> {
    let Some(name) = name else { return Ok(Level::new()) };
    let found = levels().into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let unknown = || Error::invalid(format_args!("this processor has {}, but not {name:?}", simd_levels().join(", ")));
    found.map(|(_, level)| level).ok_or_else(unknown)
}
