//! The four compressors of strax.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use hyperslab_core::codec::{Blosc, Bzip2, Codec, Lz4Frame, Zstd};
use hyperslab_core::{Error, Result};

/// How the chunk files of a store are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compressor {
    /// One Zstandard frame.
    Zstd,
    /// One LZ4 frame.
    Lz4,
    /// One Blosc 1 buffer, of less than 2 GiB.
    Blosc,
    /// One bzip2 stream.
    Bz2,
}

impl Compressor {
    /// strax's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
            Self::Blosc => "blosc",
            Self::Bz2 => "bz2",
        }
    }

    pub(crate) fn codec(self) -> Arc<dyn Codec> {
        match self {
            Self::Zstd => Arc::new(Zstd),
            Self::Lz4 => Arc::new(Lz4Frame),
            Self::Blosc => Arc::new(Blosc),
            Self::Bz2 => Arc::new(Bzip2),
        }
    }
}

impl FromStr for Compressor {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut all = [Self::Zstd, Self::Lz4, Self::Blosc, Self::Bz2].into_iter();
        all.find(|known| known.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            Error::invalid(format_args!("unknown compressor {name:?}; strax has zstd, lz4, blosc and bz2"))
        })
    }
}

impl fmt::Display for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
