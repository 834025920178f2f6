//! TVIPS streams: `X_000.tvips`, `X_001.tvips` and so on, of which only the first has a header.

use hyperslab_core::model::ByteOrder;
use hyperslab_core::storage::{Entry, Location};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use super::{Head, unsigned};
use crate::listing::{files_beside, locations};
use crate::names::{has_ending, split_ending, without_number};
use crate::sequence::{Record, Sequence};

const HEADER_LEN: u64 = 256;

/// The name of the stream, with its underscore, and the number of the part.
fn part_of(name: &str) -> Option<(String, u64)> {
    let stem = split_ending(name).0;
    let (stream, digits) = stem.split_at(without_number(stem).len());
    let is_part = has_ending(name, "tvips") && stream.ends_with('_') && digits.len() == 3;
    Some((stream.to_lowercase(), digits.parse().ok().filter(|_| is_part)?))
}

pub(crate) fn from_member(location: &Location) -> Result<Sequence> {
    let name = location.file_name();
    let Some((stream, _)) = part_of(&name) else { return from_list(std::slice::from_ref(location)) };
    let (stem, ending) = split_ending(&name);
    let part = |number: u64| format!("{}{number:03}.{ending}", without_number(stem));
    let number = |entry: &Entry| part_of(&entry.name).filter(|(other, _)| *other == stream).map(|part| part.1);
    let mut entries = files_beside(location, (0..1000).map(part))?;
    entries.retain(|entry| number(entry).is_some());
    entries.sort_by_cached_key(number);
    if let Some((expected, entry)) = (0..).zip(&entries).find(|(expected, entry)| number(entry) != Some(*expected)) {
        let cause = format_args!("{} is missing: {} comes in its place", part(expected), entry.name);
        return Err(Error::new(ErrorKind::Corrupt, cause));
    }
    from_list(&locations(entries))
}

pub(crate) fn from_list(files: &[Location]) -> Result<Sequence> {
    let objects = Location::open_all(files)?;
    let record = record(&files[0].context().wait(Head::read(objects[0].clone()))?).at(&files[0])?;
    let members =
        objects.into_iter().enumerate().map(|(n, part)| record.fill(part, if n == 0 { HEADER_LEN } else { 0 }, 0));
    let members = members.collect::<Result<_>>()?;
    Ok(Sequence::new(record, members))
}

fn record(head: &Head) -> Result<Record> {
    if head.u32(0)? != HEADER_LEN {
        return Err(Error::corrupt("it has no TVIPS header, which only the first file of a stream (_000) has"));
    }
    let header = match head.u32(4)? {
        1 => 12,
        2 => head.u32(48)?,
        version => return Err(Error::unsupported(format_args!("version {version} of the TVIPS format"))),
    };
    Ok(Record { header, ..Record::new(unsigned(head.u32(16)?)?, ByteOrder::Little, &[head.u32(12)?, head.u32(8)?])? })
}
