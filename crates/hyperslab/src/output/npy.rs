//! The header of NumPy's `.npy` format.

use std::io::Write;

use hyperslab_core::model::{DataType, shape_text};
use hyperslab_core::{Error, Result};

/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) fn write_header(out: &mut dyn Write, dtype: &DataType, shape: &[u64]) -> Result<()> {
    if let DataType::Array { base, shape: inner } = dtype {
        return write_header(out, base, &[shape, inner].concat());
    }
    if dtype.has_slots() {
        return Err(Error::invalid(format_args!(
            "NPY cannot hold {dtype}, which has no fixed size; write CSV instead"
        )));
    }
    let descr = dtype.to_descr()?;
    let dict = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {}, }}", shape_text(shape));
    // Version 1 has Latin-1 text and a length of two bytes; version 3 has UTF-8 and four.
    let (version, width) = if dict.is_ascii() && dict.len() < 65_000 { (1, 2) } else { (3, 4) };
    let len = (8 + width + dict.len() + 1).next_multiple_of(ALIGNMENT) - 8 - width;
    out.write_all(&[b"\x93NUMPY", &[version, 0][..], &(len as u32).to_le_bytes()[..width], dict.as_bytes()].concat())?;
    Ok(out.write_all((" ".repeat(len - dict.len() - 1) + "\n").as_bytes())?)
}
