//! The filter pipeline of a dataset, as a chain of codecs.

mod blocks;
mod borrowed;

use std::sync::Arc;

use hyperslab_core::codec::{Blosc, Blosc2Frame, Bzip2, Chain, Codec, Deflate, Fletcher32, Lzf, Shuffle, Zstd};
use hyperslab_core::{Error, Result};

use crate::cursor::{Cursor, Widths, before_nul, damaged, name_text};
use crate::limits;
use blocks::{Bitshuffle, Lz4};
use borrowed::Borrowed;

const WHAT: &str = "filter pipeline";

pub struct Pipeline {
    /// The number and the parameters of each filter.
    pub declared: Vec<(u16, Vec<u32>)>,
    /// In the order in which they were applied. A filter that is not known fails only the chunks that used it.
    filters: Vec<Result<Option<Arc<dyn Codec>>>>,
    whole: Result<Chain>,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self { declared: Vec::new(), filters: Vec::new(), whole: Ok(Chain::default()) }
    }
}

impl Pipeline {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Widths::default(), WHAT);
        let (is_old, count) = (cursor.version(1..=2)? == 1, cursor.size(1)?);
        limits::check("filters", count as u64, u32::BITS.into())?;
        let filters = cursor.skip(if is_old { 6 } else { 0 })?.repeat(count, |cursor| {
            let id = cursor.u16()?;
            let name_len = if is_old || id >= 256 { cursor.size(2)? } else { 0 };
            if is_old && !name_len.is_multiple_of(8) {
                return Err(cursor.damaged("a name is not aligned"));
            }
            let count = cursor.skip(2)?.size(2)?;
            let (name, parameters) = (cursor.take(name_len)?, cursor.repeat(count, Cursor::u32)?);
            cursor.skip(if is_old { count % 2 * 4 } else { 0 })?;
            Ok((codec(id, before_nul(name), &parameters), (id, parameters)))
        })?;
        let (filters, declared): (Vec<_>, _) = filters.into_iter().unzip();
        Ok(Self { declared, whole: chain_of(&filters, 0), filters })
    }

    /// The codecs for a chunk that skipped the filters in `mask`.
    pub fn chain(&self, mask: u32, stored_len: u64, decoded_len: u64) -> Result<Chain> {
        limits::check_expansion(stored_len, decoded_len)?;
        if mask == 0 { self.whole.clone() } else { chain_of(&self.filters, mask) }
    }
}

fn chain_of(filters: &[Result<Option<Arc<dyn Codec>>>], mask: u32) -> Result<Chain> {
    let applied = filters.iter().enumerate().filter(|(n, _)| mask >> n & 1 == 0);
    applied.rev().filter_map(|(_, filter)| filter.clone().transpose()).collect()
}

/// `None` for a filter that leaves nothing to undo.
fn codec(id: u16, name: &[u8], parameters: &[u32]) -> Result<Option<Arc<dyn Codec>>> {
    Ok(Some(match id {
        1 => Arc::new(Deflate::Zlib),
        2 => match parameters[..] {
            [] | [0, ..] => return Err(damaged(WHAT, "the shuffle has no element size")),
            [1, ..] => return Ok(None),
            [width, ..] => Arc::new(Shuffle(width as usize)),
        },
        3 => Arc::new(Fletcher32),
        4..=6 => Arc::new(Borrowed::new(id, parameters.to_vec())),
        307 => Arc::new(Bzip2),
        32000 => Arc::new(Lzf),
        32001 => Arc::new(Blosc),
        32004 => Arc::new(Lz4),
        32008 => Arc::new(Bitshuffle::new(parameters)?),
        32015 => Arc::new(Zstd),
        // BitGroom and Granular BitRound only round what is written.
        32022 | 32023 => return Ok(None),
        32026 => Arc::new(Blosc2Frame),
        _ => {
            let name = name_text(name);
            return Err(Error::unsupported(format_args!(
                "filter {id} {:?}",
                name.split(';').next().unwrap_or_default()
            )));
        }
    }))
}
