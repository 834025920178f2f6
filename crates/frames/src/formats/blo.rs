//! NanoMegas block files.

use hyperslab_core::model::ByteOrder;
use hyperslab_core::{Error, Result};

use super::{Head, setting, settings, unsigned};
use crate::listing::peek;
use crate::sequence::{Record, Sequence};

const TEXT_START: u64 = 240;
const LONGEST_TEXT: u64 = 1 << 16;
const RECORD_MARK: [u8; 2] = [0xAA, 0x55];

pub(crate) fn is_blo(head: &Head) -> bool {
    head.bytes.starts_with(b"IMGBLO")
}

pub(crate) async fn open(head: &Head) -> Result<Sequence> {
    let (preview, start, side, nav_shape) =
        (head.u32(8)?, head.u32(12)?, head.u16(20)?, [head.u16(26)?, head.u16(24)?]);
    let text_len = match head.u16(6)? {
        258 => 0,
        259 => preview.saturating_sub(TEXT_START).min(LONGEST_TEXT),
        version => return Err(Error::unsupported(format_args!("version {version} of the BLO format"))),
    };
    let text = peek(&head.object, TEXT_START, text_len).await?;
    let attributes = settings(&String::from_utf8_lossy(&text).replace('\0', "\n"), ':');
    let depth = setting(&attributes, "Blo Bit Depth").unwrap_or("8");
    let bits = depth.to_lowercase().trim_end_matches("bits").trim().parse();
    let bits =
        bits.map_err(|_| Error::corrupt(format_args!("its bit depth is {depth:?}, which is no number of bits")))?;
    let record = Record { header: 6, ..Record::new(unsigned(bits)?, ByteOrder::Little, &[side, side])? };
    let (object, count) = (head.object.clone(), nav_shape[0] * nav_shape[1]);
    // A short file is an aborted scan if it ends with a whole frame.
    let member = record.take(object.clone(), start, count).or_else(|_| record.fill(object, start, 0))?;
    let last = start + member.count.saturating_sub(1) * record.len();
    if member.count > 0 && peek(&head.object, last, 2).await? != RECORD_MARK[..] {
        return Err(Error::corrupt(format_args!("no frame starts at byte {last}, where its header puts the last one")));
    }
    Ok(Sequence { nav_shape: Some(nav_shape.to_vec()), attributes, ..Sequence::new(record, vec![member]) })
}
