//! The header that each Merlin frame has: its number, and the layout that it states.

use std::sync::Arc;

use hyperslab_core::codec::Codec;
use hyperslab_core::model::{ByteOrder, Number};
use hyperslab_core::{Error, Result};

use super::unpack::{CHIP_WIDTH, Unpack};
use crate::formats::unsigned;
use crate::sequence::Record;

/// A frame's number, and the five fields after it: header length, chips, width, height and pixel type.
pub(super) fn split(header: &[u8]) -> Option<(u64, &[u8])> {
    let rest = header.strip_prefix(b"MQ1,")?;
    let mut commas = (0..rest.len()).filter(|n| rest[*n] == b',');
    let (first, last) = (commas.next()?, commas.nth(4)?);
    Some((str::from_utf8(&rest[..first]).ok()?.trim().parse().ok()?, &rest[first + 1..last]))
}

pub(super) fn record(header: &[u8]) -> Result<Record> {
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
