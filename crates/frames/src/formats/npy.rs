//! NumPy's own files. The last two axes are a frame.

use hyperslab_core::model::{DataType, Literal, byte_len, c_strides};
use hyperslab_core::{Error, Result};

use super::Head;
use crate::sequence::{Record, Sequence};

/// Far more than the description of any type needs.
const LONGEST_HEADER: u64 = 1 << 20;

pub(crate) fn is_npy(head: &Head) -> bool {
    head.bytes.starts_with(b"\x93NUMPY")
}

pub(crate) async fn open(head: &Head) -> Result<Sequence> {
    let [version] = head.field(6)?;
    let (start, len) = match version {
        1 => (10, head.u16(8)?),
        2 | 3 => (12, head.u32(8)?),
        _ => return Err(Error::unsupported(format_args!("version {version} of the NPY format"))),
    };
    if len > LONGEST_HEADER {
        return Err(Error::unsupported(format_args!("an NPY header of {len} bytes")));
    }
    let text = match head.bytes.get(start as usize..(start + len) as usize) {
        Some(text) => head.bytes.slice_ref(text),
        None => head.object.read(start..start + len).await?,
    };
    // The format prescribes Latin-1 before version 3.
    let text =
        if version < 3 { text.iter().copied().map(char::from).collect() } else { String::from_utf8_lossy(&text) };
    let header = Literal::parse(text.trim())?;
    let (Some(descr), Some(Literal::Bool(fortran_order)), Some(shape)) =
        (header.get("descr"), header.get("fortran_order"), header.get("shape").and_then(Literal::to_shape))
    else {
        return Err(Error::corrupt("its NPY header lacks the type, the order or the shape"));
    };
    if matches!(descr, Literal::Str(code) if code.trim_start_matches('|') == "O") {
        return Err(Error::unsupported("NPY files of pickled Python objects"));
    }
    let (dtype, order) = DataType::from_descr(descr)?;
    // Frames do not lie one after another in Fortran order, so there the whole array is one.
    let (nav_shape, frame) = shape.split_at(match shape.len() {
        1 => 1,
        _ if *fortran_order => 0,
        rank => rank.saturating_sub(2),
    });
    let mut record = Record::new(dtype, order, frame)?;
    if *fortran_order {
        let reversed: Vec<u64> = frame.iter().rev().copied().collect();
        record.strides = c_strides(&reversed, record.dtype.size() as u64).into_iter().rev().collect();
    }
    let count = byte_len(nav_shape, 1).map_err(|error| Error::corrupt(error.cause()))?;
    let member = record.take(head.object.clone(), start + len, count)?;
    Ok(Sequence { nav_shape: Some(nav_shape.to_vec()), ..Sequence::new(record, vec![member]) })
}
