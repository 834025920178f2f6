//! Merlin files as a group: their frames must have one layout, and numbers that run on.

use std::sync::Arc;

use bytes::Bytes;
use hyperslab_core::storage::{Entry, Location, Object, Series};
use hyperslab_core::{Error, Result, ResultExt};

use super::frame_header::{record, split};
use crate::listing::{peek, side_by_side};
use crate::sequence::{Member, Record};

/// Enough for the number and the fields that give the layout.
const START_LEN: usize = 64;
/// A header has 384 bytes for one chip, and 768 for four.
const LONGEST_HEADER: u64 = 4096;
/// The field has six digits, so numbers are compared below this.
const NUMBERS: u64 = 1_000_000;

pub(super) struct Group<'a> {
    first: &'a Location,
    /// The fields of the first frame's header that give the layout.
    layout: Arc<[u8]>,
    pub record: Record,
    pub members: Vec<Member>,
}

impl<'a> Group<'a> {
    /// Reads the first frame's header, and the size of each file.
    pub(super) fn open(files: &'a [Location]) -> Result<Self> {
        let Self { first, layout, record, .. } = Self::without_members(&files[0])?;
        let member = async |file: &Location| {
            let object = file.open().await?;
            match record.fill(object.clone(), 0, 0) {
                Err(error) => number_in(0, &start_of(&object, 0).await?, &layout).at(&object).and(Err(error)),
                member => member,
            }
        };
        let members = side_by_side(first, files, member)?;
        Ok(Self { first, layout, record, members })
    }

    fn without_members(first: &'a Location) -> Result<Self> {
        let object = first.context().wait(first.open())?;
        let header = first.context().wait(peek(&object, 0, LONGEST_HEADER))?;
        let layout = split(&header).ok_or_else(|| no_header(&header, 0)).at(first)?.1.into();
        Ok(Self { first, layout, record: record(&header).at(first)?, members: Vec::new() })
    }

    /// A great many files of one frame each, and the number of the first, if the last shows that no frame is lost
    /// between them. The header of each of the others is checked whenever it is read.
    pub(super) fn open_series(files: &'a [Location]) -> Result<Option<(Self, u64)>> {
        let Some(series) = Series::open(files)? else { return Ok(None) };
        let (mut group, count) = (Self::without_members(&files[0])?, files.len() as u64);
        if series.lens().any(|len| len != group.record.len()) {
            return Ok(None);
        }
        let number = |file: &Location| {
            let object = file.context().wait(file.open())?;
            file.context().wait(group.number(&Member { object, start: 0, count: 1 }, 0))
        };
        let first_number = number(&files[0])?;
        if !is_same(number(&files[files.len() - 1])?, first_number.wrapping_add(count - 1)) {
            return Ok(None);
        }
        let layout = group.layout.clone();
        let series = series.expecting(move |place, start| {
            match (number_in(0, start, &layout)?, first_number.wrapping_add(place as u64)) {
                (found, expected) if is_same(found, expected) => Ok(()),
                (found, expected) => Err(Error::corrupt(format_args!(
                    "it starts with frame {found}, but its name puts it at frame {expected}"
                ))),
            }
        });
        group.members.push(Member { object: series.into_object(), start: 0, count });
        Ok(Some((group, first_number)))
    }

    /// The number of the first frame of each file.
    pub(super) fn first_numbers(&self) -> Result<Vec<u64>> {
        side_by_side(self.first, &self.members, |member| self.number(member, 0))
    }

    /// Sorts the files by their frame numbers, fails unless those run on, and returns the first.
    pub(super) fn put_in_order(&mut self) -> Result<u64> {
        let numbers = self.first_numbers()?;
        let mut numbered: Vec<(u64, Member)> = numbers.into_iter().zip(self.members.drain(..)).collect();
        numbered.sort_by_key(|(number, _)| *number);
        let several: Vec<_> = numbered.iter().filter(|(_, member)| member.count > 1).collect();
        side_by_side(self.first, &several, |(number, member)| self.check_within(member, *number))?;
        for [(number, before), (found, after)] in numbered.array_windows() {
            let expected = number.wrapping_add(before.count);
            if !is_same(expected, *found) {
                let (before, last) = (&before.object, expected.wrapping_sub(1));
                let trouble =
                    if *found > expected { "a file or some frames are missing" } else { "frames are repeated" };
                let cause =
                    format_args!("it starts with frame {found}, but {before} ends with frame {last}: {trouble}");
                return Err(Error::corrupt(cause).at(&after.object));
            }
        }
        let first_number = numbered[0].0;
        self.members = numbered.into_iter().map(|(_, member)| member).collect();
        Ok(first_number)
    }

    async fn number(&self, member: &Member, frame: u64) -> Result<u64> {
        let at = frame * self.record.len();
        number_in(at, &start_of(&member.object, at).await?, &self.layout).at(&member.object)
    }

    /// Compares the last frame of a file with its first, and searches for the break if they disagree.
    async fn check_within(&self, member: &Member, first_number: u64) -> Result<()> {
        let fits = |frame: u64, number: u64| is_same(number, first_number.wrapping_add(frame));
        let (mut good, mut bad) = (0, member.count - 1);
        let mut found = self.number(member, bad).await?;
        if fits(bad, found) {
            return Ok(());
        }
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            match self.number(member, middle).await? {
                number if fits(middle, number) => good = middle,
                number => (bad, found) = (middle, number),
            }
        }
        let advice = "frames are missing or repeated; to take the file as it is, give it in a list";
        let cause = format!("frame {found} follows frame {} in it, so {advice}", first_number.wrapping_add(good));
        Err(Error::corrupt(cause).at(&member.object))
    }
}

/// Whether the first few of these files all start with the same frame number.
pub(super) fn start_anew(near: &Location, files: &[Entry]) -> Result<bool> {
    let number = async |file: &Entry| Ok(split(&start_of(&file.location.open().await?, 0).await?).map(|found| found.0));
    let numbers = side_by_side(near, &files[..files.len().min(3)], number)?;
    Ok(numbers.iter().all(|number| *number == numbers[0]))
}

fn is_same(number: u64, other: u64) -> bool {
    number % NUMBERS == other % NUMBERS
}

async fn start_of(object: &Object, at: u64) -> Result<Bytes> {
    peek(object, at, START_LEN as u64).await
}

/// The number in the start of the frame header at byte `at`, which must state this layout.
fn number_in(at: u64, start: &[u8], layout: &[u8]) -> Result<u64> {
    let (number, own_layout) = split(start).ok_or_else(|| no_header(start, at))?;
    if own_layout != layout {
        let (theirs, first) = (String::from_utf8_lossy(own_layout), String::from_utf8_lossy(layout));
        return Err(Error::corrupt(format_args!("its frames are {theirs}, but the scan's first is {first}")));
    }
    Ok(number)
}

fn no_header(found: &[u8], at: u64) -> Error {
    match (found, at) {
        ([], 0) => Error::corrupt("the file is empty"),
        _ => Error::corrupt(format_args!("no Merlin frame starts at byte {at}")),
    }
}
