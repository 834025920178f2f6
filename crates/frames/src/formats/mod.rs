//! The formats that describe themselves. Each finds the layout that a user would state for raw files.

pub(crate) mod blo;
pub(crate) mod empad;
pub(crate) mod mib;
pub(crate) mod mrc;
pub(crate) mod npy;
pub(crate) mod seq;
pub(crate) mod tvips;

use bytes::Bytes;
use hyperslab_core::model::Number;
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result};

use crate::listing::peek;

/// A file and its first bytes, which hold the fixed fields of every format.
pub(crate) struct Head {
    pub object: Object,
    pub bytes: Bytes,
}

impl Head {
    pub(crate) async fn read(object: Object) -> Result<Self> {
        Ok(Self { bytes: peek(&object, 0, 1024).await?, object })
    }

    fn field<const N: usize>(&self, at: usize) -> Result<[u8; N]> {
        let field = self.bytes.get(at..).and_then(<[u8]>::first_chunk).copied();
        field.ok_or_else(|| Error::corrupt(format_args!("it ends within its header, after {} bytes", self.bytes.len())))
    }

    /// A little-endian number.
    fn u16(&self, at: usize) -> Result<u64> {
        Ok(u16::from_le_bytes(self.field(at)?).into())
    }

    /// A little-endian number.
    fn u32(&self, at: usize) -> Result<u64> {
        Ok(u32::from_le_bytes(self.field(at)?).into())
    }
}

/// The type of unsigned pixels of this many bits.
fn unsigned(bits: u64) -> Result<Number> {
    let number = Number::of('u', (bits / 8) as usize).filter(|_| bits.is_multiple_of(8));
    number.ok_or_else(|| Error::unsupported(format_args!("pixels of {bits} bits")))
}

/// The `key: value` or `key = value` lines of a text. A key's first value counts.
fn settings(text: &str, separator: char) -> Vec<(String, String)> {
    let (mut seen, blank) = (std::collections::HashSet::new(), |letter: char| letter.is_whitespace() || letter == '\0');
    let pairs = text.split(['\r', '\n']).filter_map(|line| line.split_once(separator));
    let pairs = pairs.map(|(key, value)| (key.trim_matches(blank), value.trim_matches(blank)));
    pairs.filter(|(key, _)| seen.insert(*key)).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn setting<'a>(settings: &'a [(String, String)], key: &str) -> Option<&'a str> {
    settings.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
}
