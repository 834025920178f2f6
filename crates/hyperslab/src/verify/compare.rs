//! Compares two sources, in blocks that suit the chunks of both.

use std::collections::HashMap;

use hyperslab_core::context::Progress;
use hyperslab_core::engine::{self, Request};
use hyperslab_core::model::{Cell, Selection, Tiling, Values, shape_text};
use hyperslab_core::storage::Location;
use hyperslab_core::{Context, Error, ErrorKind, Result};

use super::decode::{MOST_ARRAYS, MOST_CHUNKS, weight};
use super::equality::{are_alike, first_difference};
use super::{shape, sieve, size};
use crate::Array;
use crate::listing::Item;

/// Blocks grow to this many bytes if memory allows.
const BLOCK_SIZE: u64 = 64 << 20;
/// Elements that are not chunked are best read in runs of at least this many.
const RUN_LEN: u64 = 64 << 10;
/// Where blocks would decode the chunks of one side more often than this, digests are compared first.
const MOST_READS: f64 = 2.0;

/// An array of each source, and the blocks in which they are read.
struct Pair<'a> {
    path: String,
    arrays: [&'a Array; 2],
    blocks: Tiling,
    weight: u64,
    /// Tiles that suit each side alone, if blocks do not suit both.
    crossing: Option<[Tiling; 2]>,
}

/// The coordinates of an element, and its value on each side.
type Difference = (Vec<u64>, [String; 2]);

pub(super) fn all(context: &Context, sources: [&Location; 2], items: [&[Item]; 2], drop: &[String]) -> Result<()> {
    let differ =
        |how: String| Error::new(ErrorKind::Mismatch, format!("{} and {} differ{how}", sources[0], sources[1]));
    let pairs = pair_up(context, items, drop, &differ)?;
    let progress =
        context.progress("comparing", pairs.iter().map(|pair| size(pair.arrays[0])).fold(0, u64::saturating_add));
    let mut rest = &pairs[..];
    while !rest.is_empty() {
        // Arrays of one block each are read together.
        let memory = rest.iter().take(MOST_ARRAYS).take_while(|pair| pair.blocks.count() == 1).scan(0, |sum, pair| {
            *sum += pair.blocks.tile_len() * pair.weight;
            Some(*sum)
        });
        let (together, later) = rest.split_at(memory.take_while(|sum| *sum <= context.memory()).count().max(1));
        if let Some((pair, (place, [ours, theirs]))) = first_in(context, together, &progress)? {
            let place: Vec<_> = place.iter().map(u64::to_string).collect();
            return Err(differ(format!(
                " first at {}[{}]: {ours:.200} and {theirs:.200}",
                pair.path,
                place.join(", ")
            )));
        }
        rest = later;
    }
    Ok(())
}

/// Fails unless both have the same groups, and arrays of the same shapes and types.
fn pair_up<'a>(
    context: &Context,
    items: [&'a [Item]; 2],
    drop: &[String],
    differ: &dyn Fn(String) -> Error,
) -> Result<Vec<Pair<'a>>> {
    let path_of = |item: &Item| item.names.iter().flat_map(|name| ["/", name]).collect::<String>();
    let place = |path: &str| if path.is_empty() { String::new() } else { format!(" at {path}") };
    let mut unpaired: HashMap<_, _> = items[1].iter().map(|item| (&item.names, item)).collect();
    let mut pairs = Vec::new();
    for item in items[0] {
        let path = path_of(item);
        let fail = |how: String| Err(differ(format!("{}: {how}", place(&path))));
        let arrays = match (item.array(), unpaired.remove(&item.names).map(Item::array)) {
            (None, Some(None)) => continue,
            (None, None) if path.is_empty() => continue,
            (_, None) => return fail("only the first has it".into()),
            (None, Some(Some(_))) => return fail("a group and an array".into()),
            (Some(_), Some(None)) => return fail("an array and a group".into()),
            (Some(ours), Some(Some(theirs))) => [ours, theirs],
        };
        let ([ours, theirs], dtypes) = (arrays.map(shape), [arrays[0].dtype()?, arrays[1].dtype()?]);
        if ours != theirs {
            return fail(format!("the shapes {} and {}", shape_text(ours), shape_text(theirs)));
        }
        if !are_alike(dtypes[0], dtypes[1]) {
            return fail(format!("the types {} and {}", dtypes[0], dtypes[1]));
        }
        pairs.push(Pair::new(context, path, arrays)?);
    }
    let is_dropped = |item: &Item| {
        drop.iter().any(|path| format!("{}/", path_of(item)).starts_with(&format!("/{}/", path.trim_matches('/'))))
    };
    match items[1].iter().find(|item| unpaired.contains_key(&item.names) && !item.names.is_empty() && !is_dropped(item))
    {
        Some(item) => Err(differ(format!("{}: only the second has it", place(&path_of(item))))),
        None => Ok(pairs),
    }
}

/// The first difference in C order, in the first pair that has one. All pairs have the same number of blocks.
fn first_in<'a>(
    context: &Context,
    pairs: &'a [Pair<'a>],
    progress: &Progress,
) -> Result<Option<(&'a Pair<'a>, Difference)>> {
    let mut first: Option<(&Pair<'_>, Difference)> = None;
    let Pair { arrays, blocks, crossing, .. } = &pairs[0];
    let agree = |tiles| sieve::digests_agree(context, *arrays, tiles, blocks, |bytes| progress.advance(bytes));
    let cleared = crossing.as_ref().map(agree).transpose()?;
    for number in (0..blocks.count()).filter(|n| cleared.as_ref().is_none_or(|cleared| !cleared[*n as usize])) {
        let selections: Vec<Selection> = pairs.iter().map(|pair| pair.blocks.selection(number)).collect();
        let origin = |selection: &Selection| selection.axes.iter().map(|axis| axis.first()).collect::<Vec<_>>();
        // Blocks lie side by side, so a later one can hold an earlier element.
        if first.as_ref().is_some_and(|(_, (place, _))| origin(&selections[0]) > *place) {
            break;
        }
        let requests = |side: usize| {
            let request = |(pair, selection): (&'a Pair<'a>, &Selection)| {
                Ok(Request { selection: selection.clone(), ..pair.arrays[side].request()? })
            };
            pairs.iter().zip(&selections).map(request).collect::<Result<Vec<_>>>()
        };
        let blame =
            |side: usize| move |error: Error| if pairs.len() == 1 { error.at(arrays[side].location()) } else { error };
        let ours = engine::read(context, &requests(0)?).map_err(blame(0))?;
        progress.advance(ours.iter().map(|values| values.bytes.len() as u64).filter(|_| cleared.is_none()).sum());
        let may_match = cleared.is_none() && pairs.iter().all(|pair| is_laid_out_alike(pair.arrays));
        if may_match && sieve::matches(context, &requests(1)?, &ours).map_err(blame(1))? {
            continue;
        }
        let theirs = engine::read(context, &requests(1)?).map_err(blame(1))?;
        let found = (0..pairs.len())
            .find_map(|n| Some((&pairs[n], difference([&ours[n], &theirs[n]], origin(&selections[n]))?)));
        first = first.into_iter().chain(found).min_by(|a, b| a.1.0.cmp(&b.1.0));
    }
    Ok(first)
}

/// Whether equal bytes are equal elements.
fn is_laid_out_alike(arrays: [&Array; 2]) -> bool {
    let [ours, theirs] = arrays.map(|array| array.dtype().ok().filter(|_| !array.node.needs_resolving()));
    ours.is_some() && ours == theirs
}

fn difference(blocks: [&Values; 2], origin: Vec<u64>) -> Option<Difference> {
    let n = first_difference(blocks[0], blocks[1])?;
    let within = Tiling::new(&blocks[0].shape, &vec![1; origin.len()]).coordinates(n as u64);
    let shown = blocks.map(|values| match Cell::new(values, &values.dtype, &values.bytes[n * values.dtype.size()..]) {
        Cell::Text(text) => format!("{text:?}"),
        cell => cell.to_string(),
    });
    Some((origin.iter().zip(within).map(|(start, offset)| start + offset).collect(), shown))
}

impl<'a> Pair<'a> {
    fn new(context: &Context, path: String, arrays: [&'a Array; 2]) -> Result<Self> {
        let (shape, weight) = (shape(arrays[0]), weight(arrays[0])? + weight(arrays[1])?);
        let own = arrays.map(|array| match array.chunks() {
            Some(chunks) => Tiling::new(shape, chunks),
            None => Tiling::new(shape, shape).shrunk_to(RUN_LEN),
        });
        let mut chunks = own.clone();
        chunks.sort_by_key(Tiling::tile_len);
        let [small, large] = chunks;
        let most = (context.memory() / weight).min(small.tile_len().saturating_mul(16 * MOST_CHUNKS));
        // Where chunks are not regular, only long blocks keep them from being decoded many times.
        let wanted =
            if arrays.iter().any(|array| array.store().is_some()) { most } else { most.min(BLOCK_SIZE / weight) };
        let blocks = large.shrunk_to(most).aligned_with(&small.tile, most).grown_to(wanted);
        let cross = blocks.count() > 1 && own.iter().any(|chunks| blocks.reads_of(&chunks.tile) > MOST_READS);
        let crossing =
            (cross && is_laid_out_alike(arrays)).then(|| own.map(|own| own.shrunk_to(most).grown_to(wanted)));
        Ok(Self { path, arrays, blocks, weight, crossing })
    }
}
