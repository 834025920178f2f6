//! CSV: a row for each position along the first axis, and a column for each number or text within it.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::Write;

use hyperslab_core::model::{DataType, Values, shape_text};
use hyperslab_core::{Context, Error, Result};

use super::Cell;

use crate::times::iso_text;

/// Cells that one thread formats at a time, and the number of such bands that are held before writing.
const BAND_CELLS: usize = 1 << 16;
const BANDS: usize = 32;
const MAX_COLUMNS: u64 = 1 << 22;

/// One column of the file: where it lies within a row of an array.
struct Column<'a> {
    name: String,
    offset: usize,
    dtype: &'a DataType,
}

fn columns_of<'a>(name: &str, dtype: &'a DataType, shape: &[u64]) -> Result<Vec<Column<'a>>> {
    if shape.len() > 2 {
        let shape = shape_text(shape);
        return Err(Error::invalid(format_args!(
            "CSV holds at most two dimensions, not {shape}; slice it, or write NPY"
        )));
    }
    if count_columns(dtype).saturating_mul(shape.get(1).copied().unwrap_or(1)) > MAX_COLUMNS {
        return Err(Error::invalid(format_args!("CSV holds at most {MAX_COLUMNS} columns; slice it, or write NPY")));
    }
    let mut columns = Vec::new();
    flatten(Column { name: name.to_owned(), offset: 0, dtype }, shape.get(1..).unwrap_or_default(), &mut columns);
    Ok(columns)
}

fn count_columns(dtype: &DataType) -> u64 {
    match dtype {
        DataType::Array { base, shape } => shape.iter().copied().fold(count_columns(base), u64::saturating_mul),
        DataType::Compound { fields, .. } => {
            fields.iter().map(|f| count_columns(&f.dtype)).fold(0, u64::saturating_add)
        }
        _ => 1,
    }
    .max(1)
}

/// `area`, `data[0]`, `data[1]`, `position.x`, ...
fn flatten<'a>(whole: Column<'a>, shape: &[u64], columns: &mut Vec<Column<'a>>) {
    let Column { name, offset, dtype } = &whole;
    match (shape, *dtype) {
        ([len, inner @ ..], _) => {
            let stride = inner.iter().product::<u64>() as usize * dtype.size();
            for n in 0..*len as usize {
                flatten(Column { name: format!("{name}[{n}]"), offset: offset + n * stride, dtype }, inner, columns);
            }
        }
        ([], DataType::Array { base, shape }) => flatten(Column { dtype: base, ..whole }, shape, columns),
        ([], DataType::Compound { fields, .. }) => {
            for field in fields.iter() {
                let name = if name.is_empty() { field.name.clone() } else { format!("{name}.{}", field.name) };
                flatten(Column { name, offset: offset + field.offset, dtype: &field.dtype }, &[], columns);
            }
        }
        _ => columns.push(whole),
    }
}

/// Spreadsheets run a cell that starts like a formula; an apostrophe makes it stay text.
pub(super) fn as_text(text: &str) -> Cow<'_, str> {
    let runs = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if runs { format!("'{text}").into() } else { text.into() }
}

fn into_bytes(writer: csv::Writer<Vec<u8>>) -> Result<Vec<u8>> {
    writer.into_inner().map_err(Error::internal)
}

/// Writes the names of the columns, if the arrays or their fields have names.
pub(super) fn write_header(out: &mut dyn Write, arrays: &[(&str, &DataType, &[u64])]) -> Result<()> {
    let columns =
        arrays.iter().map(|(name, dtype, shape)| columns_of(name, dtype, shape)).collect::<Result<Vec<_>>>()?;
    let is_compound = |dtype: &DataType| matches!(dtype, DataType::Compound { .. });
    if arrays.iter().all(|(name, dtype, _)| name.is_empty() && !is_compound(dtype)) {
        return Ok(());
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    let names = columns.iter().flatten().map(|column| as_text(&column.name).into_owned());
    writer.write_record(names).map_err(Error::internal)?;
    Ok(out.write_all(&into_bytes(writer)?)?)
}

/// Writes arrays of equal length side by side.
pub(super) fn write_rows(out: &mut dyn Write, context: &Context, arrays: &[&Values]) -> Result<()> {
    let rows = arrays.first().map_or(0, |values| values.shape.first().map_or(1, |rows| *rows as usize));
    let mut columns = Vec::new();
    for values in arrays {
        let row_len = values.bytes.len() / rows.max(1);
        columns.extend(columns_of("", &values.dtype, &values.shape)?.into_iter().map(|c| (*values, row_len, c)));
    }
    let band_rows = (BAND_CELLS / columns.len().max(1)).max(1);
    let format_band = |&first: &usize| {
        let (mut writer, mut text) = (csv::Writer::from_writer(Vec::new()), String::new());
        for row in first..rows.min(first + band_rows) {
            for (values, row_len, Column { offset, dtype, .. }) in &columns {
                text.clear();
                let element = &values.bytes[row * row_len + offset..];
                match Cell::new(values, dtype, element) {
                    _ if let Some(time) = iso_text(dtype, element) => text.push_str(&time),
                    Cell::Text(cell) => text.push_str(&as_text(&cell)),
                    cell => write!(text, "{cell}").map_err(Error::internal)?,
                }
                writer.write_field(&text).map_err(Error::internal)?;
            }
            writer.write_record(None::<&[u8]>).map_err(Error::internal)?;
        }
        into_bytes(writer)
    };
    for bands in (0..rows).step_by(band_rows).collect::<Vec<_>>().chunks(BANDS) {
        context.map_parallel(bands, format_band)?.iter().try_for_each(|band| out.write_all(band))?;
    }
    Ok(())
}
