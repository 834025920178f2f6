//! Writes results to files. A file appears whole or not at all.

mod csv;
mod npy;
mod picture;
mod store_log;

use std::io::{BufWriter, Write};
use std::path::Path;

use hyperslab_core::commit::StagedFile;
pub use hyperslab_core::model::Cell;
use hyperslab_core::model::{Values, byte_len, shape_text};
use hyperslab_core::{Context, Error, Result, ResultExt};
use hyperslab_reduce::Packing;
pub use picture::{Colormap, Picture};

pub use store_log::log_stores;

use crate::Array;

/// A kind of output file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// NumPy's own format, with stored values.
    Npy,
    /// Text, for up to two dimensions. Only named columns get a header.
    Csv,
    /// A picture, for two dimensions.
    Png,
}

impl Format {
    /// The format that a file name's ending asks for.
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("npy") => Ok(Self::Npy),
            Some("csv") => Ok(Self::Csv),
            Some("png") => Ok(Self::Png),
            _ => Err(Error::invalid("the name of the output must end in .npy, .csv or .png").at(path.display())),
        }
    }
}

/// Saves a whole array, a part at a time, so it need not fit in memory. CSV holds physical values unless `raw`.
pub fn save_array(array: &Array, path: &Path, raw: bool) -> Result<()> {
    let (format, dtype, shape) = (Format::of(path)?, array.dtype()?, array.extent()?);
    if format == Format::Png {
        return save_array_picture(array, path, raw, &Picture::default());
    }
    let (is_npy, context) = (format == Format::Npy, array.context());
    let packing = packing(array, raw || is_npy)?;
    write_file(path, |out| {
        if is_npy { npy::write_header(out, dtype, shape) } else { csv::write_header(out, &[("", dtype, shape)]) }?;
        let progress = context.progress("saving", byte_len(shape, dtype.size())?);
        array.for_each_slab(&mut |values| {
            progress.advance(values.bytes.len() as u64);
            let values = packing.apply_exactly(values, None).map_err(|error| array.blame(error))?;
            if is_npy { Ok(out.write_all(&values.bytes)?) } else { csv::write_rows(out, context, &[&values]) }
        })
    })
}

/// Saves values that are in memory.
pub fn save_values(context: &Context, values: &Values, path: &Path) -> Result<()> {
    match Format::of(path)? {
        Format::Npy => write_file(path, |out| {
            npy::write_header(out, &values.dtype, &values.shape)?;
            Ok(out.write_all(&values.bytes)?)
        }),
        Format::Csv => write_file(path, |out| {
            csv::write_header(out, &[("", &values.dtype, &values.shape)])?;
            csv::write_rows(out, context, &[values])
        }),
        Format::Png => save_picture(values, path, &Picture::default()),
    }
}

/// Saves a picture of an array's physical values, or of its stored ones if `raw`.
pub fn save_array_picture(array: &Array, path: &Path, raw: bool, picture: &Picture) -> Result<()> {
    picture::frame(array.dtype()?, array.extent()?).map_err(|error| array.blame(error))?;
    save_picture(&packing(array, raw)?.apply(array.read(&[])?)?, path, picture)
}

/// Saves a picture of values with two axes. A short third axis gives panels side by side, and NaN is transparent.
pub fn save_picture(values: &Values, path: &Path, picture: &Picture) -> Result<()> {
    if !matches!(Format::of(path), Ok(Format::Png)) {
        return Err(Error::invalid("a picture is saved as .png").at(path.display()));
    }
    write_file(path, |out| picture::write(out, values, picture).at(path.display()))
}

fn packing(array: &Array, raw: bool) -> Result<Packing> {
    if raw { Packing::new(array.dtype()?, &[]) } else { array.wait(array.find_packing()) }
}

/// Saves named columns of equal length as CSV.
pub fn save_table(context: &Context, columns: &[(String, Values)], path: &Path) -> Result<()> {
    if Format::of(path)? != Format::Csv {
        return Err(Error::invalid("a table is saved as .csv").at(path.display()));
    }
    if let Some((name, odd)) = columns.iter().find(|(_, values)| values.shape.first() != columns[0].1.shape.first()) {
        return Err(Error::invalid(format_args!(
            "column {name:?} of shape {} has another length",
            shape_text(&odd.shape)
        )));
    }
    write_file(path, |out| {
        let described: Vec<_> = columns.iter().map(|(name, v)| (name.as_str(), &v.dtype, &v.shape[..])).collect();
        csv::write_header(out, &described)?;
        csv::write_rows(out, context, &columns.iter().map(|(_, values)| values).collect::<Vec<_>>())
    })
}

fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut staged = StagedFile::create(path)?;
    let mut out = BufWriter::new(&mut staged);
    write(&mut out)?;
    out.flush().at(path.display())?;
    drop(out);
    staged.commit()
}
