//! The list of mappings as it is stored, and what the unlimited ones come to with the sources that exist now.

use futures::future::try_join_all;
use hyperslab_core::{Error, Result};

use super::Sources;
use super::slab::{Positions, Product, Slab, WHAT};
use crate::cursor::{Cursor, damaged, name_text};
use crate::limits;
use crate::message::dataspace::Dataspace;

const SHARES_FILE: u8 = 1;
const SHARES_DATASET: u8 = 2;
const IS_SAME_FILE: u8 = 4;
/// How many numbered sources are looked for side by side on a server.
const PROBES: u64 = 32;
/// Numbered sources have ended when this many in a row are missing. Fewer are a gap.
const ENDING: u64 = 8;

/// The elements of `source`, in C order, are those of `target`.
#[derive(Clone)]
pub struct Mapping {
    pub file: String,
    pub dataset: String,
    pub source: Slab,
    pub target: Slab,
}

pub fn parse(mut cursor: Cursor<'_>) -> Result<Vec<Mapping>> {
    let (version, count) = (cursor.version(0..=1)?, cursor.length()?);
    limits::check("mappings", count, limits::MAPPINGS)?;
    let mut all: Vec<Mapping> = Vec::new();
    for _ in 0..count {
        let flags = if version > 0 { cursor.flags(SHARES_FILE | SHARES_DATASET | IS_SAME_FILE)? } else { 0 };
        let mut name = |shared: u8, of: fn(&Mapping) -> &String| {
            if flags & shared == 0 {
                let name = cursor.text(1)?;
                // Under its escaped name the file would not be found, and would pass for one that does not exist.
                if shared == SHARES_FILE && str::from_utf8(name).is_err() {
                    return Err(Error::unsupported(format_args!(
                        "the source {}, whose name is not UTF-8",
                        name_text(name)
                    )));
                }
                return Ok(name_text(name));
            }
            let earlier = all.get(cursor.size(cursor.widths.length)?);
            earlier
                .map(|earlier| of(earlier).clone())
                .ok_or_else(|| cursor.damaged("a name is that of a later mapping"))
        };
        let file = if flags & IS_SAME_FILE != 0 { ".".to_owned() } else { name(SHARES_FILE, |m| &m.file)? };
        let dataset = name(SHARES_DATASET, |m| &m.dataset)?;
        limits::check("bytes in a source's name", (file.len() + dataset.len()) as u64, limits::NAME_LEN)?;
        all.push(Mapping { file, dataset, source: Slab::parse(&mut cursor)?, target: Slab::parse(&mut cursor)? });
    }
    cursor.checksum().map(|()| all)
}

/// Mappings that all have an end. As in libhdf5, an unlimited axis reaches to the last element that has a source.
pub async fn settle(stored: &[Mapping], dataspace: &mut Dataspace, sources: &Sources) -> Result<Vec<Mapping>> {
    let settled = try_join_all(stored.iter().map(|mapping| mapping.settle(sources))).await?;
    let unlimited = || stored.iter().zip(&settled).filter(|(mapping, _)| mapping.target.unlimited().is_some());
    // With no source to give it a length, the dataset would pass for an empty one.
    if let Some((first, _)) = unlimited().next()
        && unlimited().all(|(_, found)| found.is_empty())
    {
        sources.tolerate_missing(&first.numbered(0))?;
    }
    let settled: Vec<Mapping> = settled.into_iter().flatten().collect();
    let Some(shape) = &mut dataspace.shape else { return Ok(settled) };
    let mut ends = vec![0; shape.len()];
    for mapping in stored.iter().chain(&settled).filter(|mapping| !matches!(mapping.target, Slab::All)) {
        for product in mapping.target.products(shape)? {
            let limited = ends.iter_mut().zip(&product).filter(|(_, axis)| !axis.is_unlimited());
            limited.for_each(|(end, axis)| *end = axis.end().max(*end));
        }
    }
    for (_, k) in stored.iter().filter_map(|mapping| mapping.target.unlimited()) {
        shape[k] = ends[k];
        limits::check("elements along one axis", shape[k], i64::MAX as u64)?;
    }
    Ok(settled)
}

impl Mapping {
    async fn settle(&self, sources: &Sources) -> Result<Vec<Self>> {
        let Some((target, k)) = self.target.unlimited() else { return Ok(vec![self.numbered(0)]) };
        if let Some((source, source_k)) = self.source.unlimited() {
            let mapping = self.numbered(0);
            let Some(dataset) = sources.open(&mapping).await? else { return Ok(Vec::new()) };
            let len = dataset.shape().get(source_k).ok_or_else(|| damaged(WHAT, "a source has too few dimensions"))?;
            let count = source[source_k].count_below(*len);
            return Ok(vec![Self {
                source: part(source, source_k, 0, count),
                target: part(target, k, 0, count),
                ..mapping
            }]);
        }
        if (self.numbered(0).file, self.numbered(0).dataset) == (self.numbered(1).file, self.numbered(1).dataset) {
            return Err(damaged(WHAT, "a mapping without end has a single source with one"));
        }
        // Each block has a source of its own, and the first that is missing ends them.
        let (mut found, mut tried, step) = (Vec::new(), 0, if sources.are_remote() { PROBES } else { 1 });
        let ending = if sources.owner.file.allows_incomplete() { 1 } else { ENDING };
        loop {
            limits::check("mappings", tried, limits::MAPPINGS)?;
            let block = |n| Self { target: part(target, k, n, target[k].block_len()), ..self.numbered(n) };
            let next: Vec<Self> = (tried..tried + step).map(block).collect();
            let datasets = futures::future::join_all(next.iter().map(|mapping| sources.find(mapping))).await;
            for (mapping, dataset) in next.into_iter().zip(datasets) {
                let missing = tried - found.len() as u64;
                tried += 1;
                match dataset? {
                    Some(_) if missing == 0 => found.push(mapping),
                    Some(_) => return sources.tolerate_missing(&self.numbered(found.len() as u64)).map(|()| found),
                    None if missing + 1 == ending => return Ok(found),
                    None => {}
                }
            }
        }
    }

    /// If it has no end, all that it maps in a dataset of this shape, whether or not its sources reach so far.
    pub fn promise(&self, shape: &[u64]) -> Option<Self> {
        let (target, k) = self.target.unlimited()?;
        Some(Self { target: part(target, k, 0, target[k].count_below(*shape.get(k)?)), ..self.clone() })
    }

    /// With `%b` in its names as the number of a block, and `%%` as `%`.
    fn numbered(&self, block: u64) -> Self {
        let fill = |name: &str| {
            name.split("%%").map(|part| part.replace("%b", &block.to_string())).collect::<Vec<_>>().join("%")
        };
        Self {
            file: fill(&self.file),
            dataset: fill(&self.dataset),
            source: self.source.clone(),
            target: self.target.clone(),
        }
    }
}

fn part(product: &[Positions], k: usize, first_block: u64, count: u64) -> Slab {
    let mut product: Product = product.to_vec();
    product[k] = product[k].part(first_block, count);
    Slab::Products(vec![product])
}
