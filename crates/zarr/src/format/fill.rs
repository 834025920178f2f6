//! Fill values to and from JSON. An element is its bytes in native order, or its UTF-8 if it is text of any length.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use half::f16;
use hyperslab_core::Result;
use hyperslab_core::model::{Buffer, ByteOrder, Cell, DataType, Number, Values};
use serde_json::Value;

use super::{Version, json};

/// What zarr-python reads where nothing is stored and there is no fill value.
pub(crate) fn default(dtype: &DataType) -> Vec<u8> {
    match dtype {
        DataType::VarText => Vec::new(),
        DataType::Time(_) => i64::MIN.to_ne_bytes().into(),
        _ => vec![0; dtype.size()],
    }
}

/// The element that `value` stands for, if it is one of this type.
pub(crate) fn parse(dtype: &DataType, value: &Value) -> Option<Vec<u8>> {
    let padded = |mut bytes: Vec<u8>| {
        (bytes.len() <= dtype.size()).then(|| bytes.resize(dtype.size(), 0))?;
        Some(bytes)
    };
    match (dtype, value) {
        (DataType::VarText, Value::String(text)) => Some(text.clone().into()),
        (DataType::VarText, Value::Number(number)) => Some(number.to_string().into()),
        (DataType::Bool, Value::Bool(value)) => Some(vec![u8::from(*value)]),
        (DataType::Bool, _) => value.as_u64().filter(|value| *value <= 1).map(|value| vec![value as u8]),
        (DataType::Number(number), _) => parse_number(*number, value),
        (DataType::Time(_), _) if value == "NaT" => Some(default(dtype)),
        (DataType::Time(_), _) => parse_number(Number::I64, value),
        (DataType::Unicode(_), Value::String(text)) => {
            padded(text.chars().flat_map(|letter| u32::from(letter).to_ne_bytes()).collect())
        }
        (DataType::Compound { fields, .. }, Value::Object(members)) => {
            let parts = fields.iter().map(|field| parse(&field.dtype, members.get(&field.name)?));
            padded(parts.collect::<Option<Vec<_>>>()?.concat())
        }
        (_, Value::String(text)) => padded(BASE64_STANDARD.decode(text).ok()?),
        (DataType::Opaque(_), Value::Array(bytes)) => {
            padded(bytes.iter().map(|byte| u8::try_from(byte.as_u64()?).ok()).collect::<Option<_>>()?)
        }
        // Older writers give 0 for any type.
        _ => (value == 0).then(|| default(dtype)),
    }
}

fn parse_number(number: Number, value: &Value) -> Option<Vec<u8>> {
    let size = number.size();
    let low_bytes = |bits: u64| match ByteOrder::NATIVE {
        ByteOrder::Little => bits.to_le_bytes()[..size].to_vec(),
        ByteOrder::Big => bits.to_be_bytes()[8 - size..].to_vec(),
    };
    match (number.kind(), value.as_str().and_then(|text| text.strip_prefix("0x"))) {
        ('c', _) => {
            let (part, zero) = (Number::of('f', size / 2)?, Value::from(0));
            let (real, imaginary) = if value.is_array() { (&value[0], &value[1]) } else { (value, &zero) };
            Some([parse_number(part, real)?, parse_number(part, imaginary)?].concat())
        }
        ('f', Some(hex)) => u64::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 2 * size).map(low_bytes),
        ('f', None) => json::to_float(value).map(|value| match number {
            Number::F16 => f16::from_f64(value).to_ne_bytes().into(),
            Number::F32 => (value as f32).to_ne_bytes().into(),
            _ => value.to_ne_bytes().into(),
        }),
        (kind, _) => {
            let whole = value.as_f64().filter(|value| value.fract() == 0.0).map(|value| value as i128);
            let integer = value.as_number()?.as_i128().or(whole)?;
            let least = if kind == 'i' { -(1_i128 << (8 * size - 1)) } else { 0 };
            (least..least + (1 << (8 * size))).contains(&integer).then(|| low_bytes(integer as u64))
        }
    }
}

pub(crate) fn to_json(dtype: &DataType, element: &[u8], version: Version) -> Value {
    let base64 = |bytes: &[u8]| BASE64_STANDARD.encode(bytes).into();
    // A type without slots needs nothing from the array around it.
    let holder = Values { dtype: dtype.clone(), shape: vec![0], bytes: Buffer::default(), heap: Vec::new() };
    match dtype {
        DataType::VarText => String::from_utf8_lossy(element).into(),
        DataType::Bytes(_) => base64(holder.text_in(dtype, element).unwrap_or_default()),
        DataType::Compound { fields, .. } if version == Version::V3 => {
            let field_value =
                |dtype: &DataType, offset| to_json(dtype, &element[offset..offset + dtype.size()], version);
            fields.iter().map(|field| (field.name.clone(), field_value(&field.dtype, field.offset))).collect()
        }
        DataType::Compound { .. } | DataType::Opaque(_) => base64(element),
        _ => json::from_cell(&Cell::new(&holder, dtype, element), &|x| json::word_for(x).map_or(x.into(), Value::from)),
    }
}

/// An element as a scalar.
pub(crate) fn to_values(dtype: &DataType, element: &[u8]) -> Result<Values> {
    match dtype {
        DataType::VarText => Values::from_text(element),
        _ => Values::from_bytes(dtype.clone(), Vec::new(), element),
    }
}
