//! The header that each Merlin frame has: the layout that it states, and its number.

use std::sync::Arc;

use bytes::Bytes;
use hyperslab_core::codec::Codec;
use hyperslab_core::model::{ByteOrder, Number};
use hyperslab_core::storage::{Entry, Location, Object};
use hyperslab_core::{Error, Result, ResultExt};

use super::super::unsigned;
use super::unpack::{CHIP_WIDTH, Unpack};
use crate::listing::{peek, side_by_side};
use crate::sequence::{Member, Record};

/// Enough for the number and the fields that give the layout.
const START_LEN: u64 = 64;
/// A header has 384 bytes for one chip, and 768 for four.
const LONGEST_HEADER: u64 = 4096;
/// The field has six digits, so numbers are compared below this.
const NUMBERS: u64 = 1_000_000;

/// One file.
pub(super) struct Part {
    pub member: Member,
    pub first_number: u64,
}

/// A frame's number, and the five fields after it: header length, chips, width, height and pixel type.
fn split(header: &[u8]) -> Option<(u64, &[u8])> {
    let rest = header.strip_prefix(b"MQ1,")?;
    let mut commas = (0..rest.len()).filter(|n| rest[*n] == b',');
    let (first, last) = (commas.next()?, commas.nth(4)?);
    Some((str::from_utf8(&rest[..first]).ok()?.trim().parse().ok()?, &rest[first + 1..last]))
}

async fn open_with_start(file: &Location) -> Result<(Object, Bytes)> {
    let object = file.open().await?;
    let start = peek(&object, 0, START_LEN).await?;
    Ok((object, start))
}

fn no_header(object: &Object, at: u64) -> Error {
    match object.len() {
        0 => Error::corrupt("the file is empty"),
        _ => Error::corrupt(format_args!("no Merlin frame starts at byte {at}")),
    }
    .at(object)
}

/// The layout of the first frame, and the frames of each file.
pub(super) fn open(files: &[Location]) -> Result<(Record, Vec<Part>)> {
    let first = &files[0];
    let object = first.context().wait(first.open())?;
    let header = first.context().wait(peek(&object, 0, LONGEST_HEADER))?;
    let (_, layout) = split(&header).ok_or_else(|| no_header(&object, 0))?;
    let record = record(&header).at(first)?;
    let part = async |file: &Location| {
        let (object, start) = open_with_start(file).await?;
        let (first_number, own_layout) = split(&start).ok_or_else(|| no_header(&object, 0))?;
        if own_layout != layout {
            let (theirs, ours) = (String::from_utf8_lossy(own_layout), String::from_utf8_lossy(layout));
            return Err(
                Error::corrupt(format_args!("its frames are {theirs}, but those of {first} are {ours}")).at(file)
            );
        }
        Ok(Part { member: record.fill(object, 0, 0)?, first_number })
    };
    let parts = side_by_side(first, files, part)?;
    Ok((record, parts))
}

/// Whether the first few of these files all start with the same frame number.
pub(super) fn start_anew(near: &Location, files: &[Entry]) -> Result<bool> {
    let number = async |file: &Entry| Ok(split(&open_with_start(&file.location).await?.1).map(|found| found.0));
    let numbers = side_by_side(near, &files[..files.len().min(3)], number)?;
    Ok(numbers.iter().all(|number| *number == numbers[0]))
}

/// Fails unless the frame numbers run on, from file to file and from the first frame of a file to its last.
pub(super) fn check_numbers(near: &Location, record: &Record, parts: &[Part]) -> Result<()> {
    let several: Vec<&Part> = parts.iter().filter(|part| part.member.count > 1).collect();
    side_by_side(near, &several, |part| check_within(record, part))?;
    for [before, after] in parts.array_windows() {
        let (expected, found) = (before.first_number.wrapping_add(before.member.count), after.first_number);
        if expected % NUMBERS != found % NUMBERS {
            let (before, last) = (&before.member.object, expected.wrapping_sub(1));
            let trouble = if found > expected { "a file or some frames are missing" } else { "frames are repeated" };
            let cause = format_args!("it starts with frame {found}, but {before} ends with frame {last}: {trouble}");
            return Err(Error::corrupt(cause).at(&after.member.object));
        }
    }
    Ok(())
}

async fn check_within(record: &Record, Part { member, first_number }: &Part) -> Result<()> {
    let number_of = async |frame: u64| {
        let start = frame * record.len();
        let header = peek(&member.object, start, START_LEN).await?;
        split(&header).map(|found| found.0).ok_or_else(|| no_header(&member.object, start))
    };
    let fits = |frame: u64, number: u64| number % NUMBERS == first_number.wrapping_add(frame) % NUMBERS;
    let (mut good, mut bad) = (0, member.count - 1);
    let mut found = number_of(bad).await?;
    if fits(bad, found) {
        return Ok(());
    }
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        match number_of(middle).await? {
            number if fits(middle, number) => good = middle,
            number => (bad, found) = (middle, number),
        }
    }
    Err(Error::corrupt(format_args!(
        "frame {found} follows frame {} in it, so frames are missing or repeated; to take the file as it is, give it \
         in a list",
        first_number.wrapping_add(good)
    ))
    .at(&member.object))
}

fn record(header: &[u8]) -> Result<Record> {
    let text = String::from_utf8_lossy(header);
    let number = |field: Option<&str>, what: &str| {
        let found = field.and_then(|field| field.trim().parse::<u32>().ok());
        found.map(u64::from).ok_or_else(|| Error::corrupt(format_args!("its first frame header gives no {what}")))
    };
    let len = number(text.split(',').nth(2), "length")?;
    let text = String::from_utf8_lossy(&header[..header.len().min(len as usize)]);
    let fields: Vec<&str> =
        text.split('\0').next().unwrap_or_default().trim_end_matches([',', ' ']).split(',').collect();
    let field = |n: usize| fields.get(n).map(|field| field.trim());
    let (chips, width, height) = (number(field(3), "chips")?, number(field(4), "width")?, number(field(5), "height")?);
    let kind = field(6).unwrap_or_default().to_ascii_uppercase();
    if let Some(bits) = kind.strip_prefix('U').and_then(|bits| bits.parse().ok()) {
        return Ok(Record { header: len, ..Record::new(unsigned(bits)?, ByteOrder::Big, &[height, width])? });
    }
    if kind != "R64" {
        return Err(Error::unsupported(format_args!("Merlin pixels of type {kind:?}")));
    }
    let depth = number(fields.last().copied(), "counter depth")?;
    let (pixel, width, bits) = match depth {
        1 => (Number::U8, width, 1),
        6 => (Number::U8, width, 8),
        12 => (Number::U16, width, 16),
        24 => (Number::U32, width / 2, 32),
        _ => return Err(Error::unsupported(format_args!("Merlin RAW frames of counter depth {depth}"))),
    };
    let layout = field(7).unwrap_or_default();
    let is_quad =
        chips == 4 && layout.trim_end_matches('G').eq_ignore_ascii_case("2x2") && width == 4 * CHIP_WIDTH as u64;
    if !(is_quad || (chips == 1 && width.is_multiple_of(64))) {
        return Err(Error::unsupported(format_args!(
            "Merlin RAW frames {width} wide, of {chips} chips laid out as {layout}"
        )));
    }
    let shape = if is_quad { [2 * height, width / 2] } else { [height, width] };
    let record = Record::new(pixel, ByteOrder::Little, &shape)?;
    let pixels = record.pixels / pixel.size() as u64 / 8 * bits;
    let unpack =
        Unpack { depth, is_quad, header: len as usize, packed: pixels as usize, unpacked: record.pixels as usize };
    Ok(Record { header: len, pixels, codec: Some(Arc::new([Arc::new(unpack) as Arc<dyn Codec>])), ..record })
}
