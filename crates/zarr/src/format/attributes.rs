//! Attributes to and from JSON, with xarray's conventions for dimension names and `_FillValue`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyperslab_core::Result;
use hyperslab_core::model::{Attribute, Attributes, Cell, DataType};
use serde_json::{Map, Value};

use super::{Version, fill, json};

/// Where xarray keeps the dimension names of a version 2 array.
pub(crate) const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";
/// The value that marks missing data. xarray keeps it as the fill value in version 2, and as an attribute in version 3.
pub(crate) const FILL_VALUE: &str = "_FillValue";

/// `missing`, if given, is the array's [`FILL_VALUE`].
pub(crate) fn from_json(members: &Map<String, Value>, missing: Option<(&DataType, &[u8])>) -> Attributes {
    let others = members.iter().filter(|(name, _)| missing.is_none() || *name != FILL_VALUE);
    let others = others.map(|(name, value)| (name.clone(), Ok(Attribute::Json(json::to_text(value)))));
    let missing = missing.map(|(dtype, element)| fill::to_values(dtype, element).map(Attribute::Values));
    others.chain(missing.map(|value| (FILL_VALUE.to_owned(), value))).collect()
}

pub(crate) fn without_bookkeeping(all: &Attributes) -> Attributes {
    let copy = |attribute: &Attribute| match attribute {
        Attribute::Json(text) => Ok(Attribute::Json(text.clone())),
        Attribute::Empty(dtype) => Ok(Attribute::Empty(dtype.clone())),
        Attribute::Values(scalar) => {
            let element = scalar.text_in(&scalar.dtype, &scalar.bytes).filter(|_| scalar.dtype.has_slots());
            fill::to_values(&scalar.dtype, element.unwrap_or(&scalar.bytes)).map(Attribute::Values)
        }
    };
    let shown = all.iter().filter(|(name, _)| name != DIMENSIONS && !name.to_lowercase().starts_with("_nc"));
    shown.map(|(name, value)| (name.clone(), value.as_ref().map_err(Clone::clone).and_then(copy))).collect()
}

/// An array of one element becomes a scalar, as it does in NetCDF.
pub(crate) fn to_json(attribute: &Attribute) -> Result<Value> {
    Ok(match attribute {
        Attribute::Json(text) => json::parse(text.as_bytes())?,
        Attribute::Empty(DataType::Text(_) | DataType::Bytes(_)) => "".into(),
        Attribute::Empty(_) => Value::Array(Vec::new()),
        Attribute::Values(values) if values.shape == [1] => {
            json::from_cell(&Cell::new(values, &values.dtype, &values.bytes), &json::from_float)
        }
        Attribute::Values(values) => json::from_cell(&Cell::of(values), &json::from_float),
    })
}

/// The element that a [`FILL_VALUE`] attribute stands for. xarray writes a float as its eight bytes in base 64.
pub(crate) fn parse_missing(dtype: &DataType, value: &Value) -> Option<Vec<u8>> {
    let unpacked = |value: &Value| {
        let bytes = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()?.try_into().ok());
        bytes.map_or_else(|| value.clone(), |bytes| json::from_float(f64::from_le_bytes(bytes)))
    };
    match (dtype, value) {
        (DataType::Number(_), Value::Array(parts)) => fill::parse(dtype, &parts.iter().map(unpacked).collect()),
        (DataType::Number(_), _) => fill::parse(dtype, &unpacked(value)),
        (DataType::Bytes(len), Value::String(text)) if text.len() <= *len => {
            fill::parse(dtype, &BASE64_STANDARD.encode(text).into())
        }
        _ => fill::parse(dtype, value),
    }
}

/// An element as a [`FILL_VALUE`] attribute, if xarray has a form for its type.
pub(crate) fn missing_to_json(dtype: &DataType, element: &[u8]) -> Option<Value> {
    let packed = |value: &Value| json::to_float(value).map(|x| Value::from(BASE64_STANDARD.encode(x.to_le_bytes())));
    let plain = fill::to_json(dtype, element, Version::V3);
    match dtype {
        DataType::Number(number) if number.kind() == 'f' => packed(&plain),
        DataType::Number(number) if number.kind() == 'c' => plain.as_array()?.iter().map(packed).collect(),
        DataType::Number(_) | DataType::Bool | DataType::Unicode(_) | DataType::VarText => Some(plain),
        DataType::Bytes(_) if element.is_ascii() => Some(str::from_utf8(element).ok()?.trim_end_matches('\0').into()),
        _ => None,
    }
}
