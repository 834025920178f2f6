//! Norpix StreamPix sequences.

use hyperslab_core::model::ByteOrder;
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, Result};

use super::{Head, unsigned};
use crate::sequence::{Record, Sequence};

const GREY: u64 = 100;

pub(crate) fn is_seq(head: &Head) -> bool {
    head.u32(0).is_ok_and(|magic| magic == 0xFEED)
}

pub(crate) async fn open(location: &Location, head: &Head) -> Result<Sequence> {
    match (head.u32(568)?, head.u32(620)?) {
        (GREY, 0) => {}
        (GREY, compression) => return Err(Error::unsupported(format_args!("SEQ compression {compression}"))),
        (format, _) => {
            return Err(Error::unsupported(format_args!("SEQ image format {format}; only grey (100) is read")));
        }
    }
    let mut record = Record::new(unsigned(head.u32(556)?)?, ByteOrder::Little, &[head.u32(552)?, head.u32(548)?])?;
    let (len, pixels) = (head.u32(580)?, record.pixels);
    let too_short = || Error::corrupt(format_args!("its records of {len} bytes cannot hold frames of {pixels}"));
    record.footer = len.checked_sub(pixels).ok_or_else(too_short)?;
    // The field for the header's size says 1024 in both cases.
    let start = if head.u32(28)? >= 5 { 8192 } else { 1024 };
    let member = record.fill(head.object.clone(), start, 0)?;
    let mut notes = Vec::new();
    for correction in ["dark", "gain"] {
        let name = format!("{}.{correction}.mrc", location.file_name());
        if let Some(folder) = location.parent().filter(|folder| folder.local_path().is_some())
            && folder.child(&name)?.open().await.is_ok()
        {
            notes.push(format!("{name} is not applied; to correct the frames, give it to a reduction as {correction}"));
        }
    }
    Ok(Sequence { notes, ..Sequence::new(record, vec![member]) })
}
