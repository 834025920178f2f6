//! The compressors that can be asked for, and how each is named in the metadata.

use std::fmt;
use std::sync::Arc;

use hyperslab_core::codec::{BloscEncoder, Bzip2, Encoder, ZstdEncoder};
use hyperslab_core::{Error, Result, did_you_mean};
use libdeflater::CompressionLvl;
use serde_json::{Value, json};

use crate::format::Version;
use crate::format::codecs::SizedLz4;

/// On the benchmark's cube, level 2 is 4% larger than level 3 and takes 22% less time. Level 1 is 15% larger.
const ZSTD_LEVEL: i32 = 2;
const NAMES: [&str; 6] = ["zstd", "blosc", "gzip", "lz4", "bz2", "none"];

/// How chunks are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compressor {
    /// Zstandard at this level, with its checksum.
    Zstd(i32),
    /// Blosc's byte shuffle and LZ4 at this level.
    Blosc(u8),
    /// gzip at this level.
    Gzip(u8),
    /// LZ4, as numcodecs stores it.
    Lz4,
    /// bzip2.
    Bz2,
    /// Chunks stay as they are.
    None,
}

impl Default for Compressor {
    fn default() -> Self {
        Self::Zstd(ZSTD_LEVEL)
    }
}

impl Compressor {
    /// For a temporary copy: over 4 GB/s on one core, and runs of one value still shrink to nothing.
    pub(super) const FASTEST: Self = Self::Zstd(-100);

    /// Parses a name, with a level after a colon if it has levels: `zstd`, `gzip:9`.
    pub fn parse(text: &str) -> Result<Self> {
        let lowercase = text.trim().to_lowercase();
        let (name, given) = lowercase.split_once(':').map_or((&*lowercase, None), |(name, level)| (name, Some(level)));
        let level = |usual, least, most| {
            let level = given.map_or(Some(usual), |level| level.parse().ok()).filter(|n| (least..=most).contains(n));
            level.ok_or_else(|| Error::invalid(format_args!("the levels of {name} go from {least} to {most}")))
        };
        match name {
            "zstd" => level(ZSTD_LEVEL, -100, 22).map(Self::Zstd),
            "blosc" => level(5, 0, 9).map(|level| Self::Blosc(level as u8)),
            "gzip" => level(5, 0, 9).map(|level| Self::Gzip(level as u8)),
            "lz4" | "bz2" | "none" if given.is_some() => Err(Error::invalid(format_args!("{name} has no levels"))),
            "lz4" => Ok(Self::Lz4),
            "bz2" => Ok(Self::Bz2),
            "none" => Ok(Self::None),
            _ => {
                let (known, hint) = (NAMES.join(", "), did_you_mean(name, NAMES));
                Err(Error::invalid(format_args!("unknown compressor {text:?}; Zarr can have {known}{hint}")))
            }
        }
    }

    /// Whether a CRC-32C follows each chunk, because the compressor has no checksum of its own.
    pub(super) fn adds_checksum(self, version: Version) -> bool {
        version == Version::V3 && matches!(self, Self::Blosc(_) | Self::Lz4)
    }

    pub(super) fn encoder(self, version: Version, item_size: usize) -> Option<Arc<dyn Encoder>> {
        let encoder: Arc<dyn Encoder> = match self {
            Self::Zstd(level) => Arc::new(ZstdEncoder { level, checksum: true }),
            Self::Blosc(level) => {
                Arc::new(BloscEncoder { inner: c"lz4", level, shuffle_width: shuffle_width(item_size), block_len: 0 })
            }
            Self::Gzip(level) => Arc::new(GzipEncoder(level)),
            Self::Lz4 => Arc::new(SizedLz4),
            Self::Bz2 => Arc::new(Bzip2),
            Self::None => return None,
        };
        Some(if self.adds_checksum(version) { Arc::new(Checksummed(encoder)) } else { encoder })
    }

    pub(super) fn to_json(self, version: Version, item_size: usize) -> Option<Value> {
        let (name, mut settings) = match (self, version) {
            // Older versions of numcodecs refuse the checksum setting, and verify the checksum all the same.
            (Self::Zstd(level), Version::V2) => ("zstd", json!({"level": level})),
            (Self::Zstd(level), Version::V3) => ("zstd", json!({"level": level, "checksum": true})),
            (Self::Blosc(level), Version::V2) => {
                ("blosc", json!({"cname": "lz4", "clevel": level, "shuffle": 1, "blocksize": 0}))
            }
            (Self::Blosc(level), Version::V3) => {
                let width = shuffle_width(item_size);
                (
                    "blosc",
                    json!({"cname": "lz4", "clevel": level, "shuffle": "shuffle", "typesize": width, "blocksize": 0}),
                )
            }
            (Self::Gzip(level), _) => ("gzip", json!({"level": level})),
            (Self::Lz4, _) => ("numcodecs.lz4", json!({"acceleration": 1})),
            (Self::Bz2, _) => ("numcodecs.bz2", json!({"level": 9})),
            (Self::None, _) => return None,
        };
        if version == Version::V3 {
            return Some(json!({"name": name, "configuration": settings}));
        }
        settings["id"] = name.trim_start_matches("numcodecs.").into();
        Some(settings)
    }
}

fn shuffle_width(item_size: usize) -> u8 {
    u8::try_from(item_size).unwrap_or(1)
}

impl fmt::Display for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zstd(level) => write!(f, "zstd:{level}"),
            Self::Blosc(level) => write!(f, "blosc:{level}"),
            Self::Gzip(level) => write!(f, "gzip:{level}"),
            Self::Lz4 => f.write_str("lz4"),
            Self::Bz2 => f.write_str("bz2"),
            Self::None => f.write_str("none"),
        }
    }
}

#[derive(Debug)]
struct GzipEncoder(u8);

impl Encoder for GzipEncoder {
    fn encode(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()> {
        let mut compressor = libdeflater::Compressor::new(CompressionLvl::new(self.0.into()).unwrap_or_default());
        output.resize(compressor.gzip_compress_bound(input.len()), 0);
        let len = compressor.gzip_compress(input, output).map_err(Error::internal)?;
        output.truncate(len);
        Ok(())
    }
}

#[derive(Debug)]
struct Checksummed(Arc<dyn Encoder>);

impl Encoder for Checksummed {
    fn encode(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()> {
        self.0.encode(input, output)?;
        output.extend(crc32c::crc32c(output).to_le_bytes());
        Ok(())
    }
}
