//! Element types by their names in both versions.

use hyperslab_core::model::{ByteOrder, DataType, Field, Literal};
use hyperslab_core::{Error, Result};
use serde_json::{Value, json};

use super::json::{bad, lengths, named};

/// One element must be small enough to stand as a fill value.
const LARGEST_ELEMENT: usize = 64 << 20;
const TIME_UNITS: [&str; 14] = ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as", "generic"];

fn checked(dtype: DataType) -> Result<DataType> {
    match dtype.size() {
        1..=LARGEST_ELEMENT => Ok(dtype),
        size => Err(Error::unsupported(format_args!("elements of {size} bytes"))),
    }
}

/// The type of a version 2 array that does not hold objects.
pub(crate) fn from_v2(dtype: &Value) -> Result<(DataType, ByteOrder)> {
    let (dtype, order) = DataType::from_descr(&descr(dtype).ok_or_else(|| bad("dtype", dtype))?)?;
    Ok((checked(dtype)?, order))
}

fn descr(dtype: &Value) -> Option<Literal> {
    let field = |field: &Value| {
        let mut parts = vec![Literal::Str(field[0].as_str()?.to_owned()), descr(&field[1])?];
        if let Some(shape) = field.get(2) {
            parts.push(Literal::from_shape(&lengths(&json!({"shape": shape}), "shape", 0).ok()?));
        }
        Some(Literal::Tuple(parts))
    };
    match dtype {
        Value::String(code) => Some(Literal::Str(code.clone())),
        _ => dtype.as_array()?.iter().map(field).collect::<Option<_>>().map(Literal::List),
    }
}

pub(crate) fn from_v3(value: &Value) -> Result<DataType> {
    let (name, settings) = named("data_type", value)?;
    let invalid = || bad("data_type", value);
    let length = || settings["length_bytes"].as_u64().and_then(|len| usize::try_from(len).ok()).ok_or_else(invalid);
    let raw_bits = name.strip_prefix('r').and_then(|bits| bits.parse::<usize>().ok()).filter(|bits| bits % 8 == 0);
    checked(match name {
        "string" => DataType::VarText,
        "null_terminated_bytes" => DataType::Bytes(length()?),
        "raw_bytes" => DataType::Opaque(length()?),
        "fixed_length_utf32" if length()? % 4 == 0 => DataType::Unicode(length()? / 4),
        "numpy.datetime64" | "numpy.timedelta64" => {
            let unit = settings["unit"].as_str().ok_or_else(invalid)?.replace('μ', "u");
            let scale = settings["scale_factor"].as_u64().filter(|_| TIME_UNITS.contains(&&*unit));
            let scale = Some(scale.ok_or_else(invalid)?).filter(|scale| *scale != 1);
            let kind = if name == "numpy.datetime64" { 'M' } else { 'm' };
            DataType::Time(format!("{kind}8[{}{unit}]", scale.map_or(String::new(), |n| n.to_string())).into())
        }
        "struct" | "structured" => {
            let field = |entry: &Value| {
                let (name, dtype) = (entry.get("name").unwrap_or(&entry[0]), entry.get("data_type"));
                Ok((name.as_str().ok_or_else(invalid)?.to_owned(), from_v3(dtype.unwrap_or(&entry[1]))?))
            };
            packed(settings["fields"].as_array().ok_or_else(invalid)?.iter().map(field))?
        }
        _ if let Some(bits) = raw_bits => DataType::Opaque(bits / 8),
        _ => match DataType::from_code(name) {
            Ok((dtype, _)) if dtype.to_string() == name => dtype,
            _ => return Err(Error::unsupported(format_args!("the data type {name:?}"))),
        },
    })
}

/// A compound of these fields with nothing between them, which is the only kind that Zarr has.
fn packed(members: impl Iterator<Item = Result<(String, DataType)>>) -> Result<DataType> {
    let (mut fields, mut size) = (Vec::new(), 0_usize);
    for member in members {
        let (name, dtype) = member?;
        if dtype.has_slots() {
            return Err(Error::unsupported(format_args!("the field {name:?} of variable size in Zarr")));
        }
        let offset = size;
        size = size.saturating_add(dtype.size());
        fields.push(Field { name, title: None, offset, dtype });
    }
    Ok(DataType::Compound { size, fields: fields.into() })
}

/// The type in which Zarr holds the values of `dtype`.
pub(crate) fn storable(dtype: &DataType) -> Result<DataType> {
    checked(match dtype {
        DataType::Enum { base, .. } => DataType::Number(*base),
        DataType::Text(_) | DataType::Reference => DataType::VarText,
        DataType::Compound { fields, .. } => packed(fields.iter().map(|field| match field.dtype {
            DataType::Text(len) => Ok((field.name.clone(), DataType::Bytes(len))),
            _ => Ok((field.name.clone(), storable(&field.dtype)?)),
        }))?,
        DataType::LongDouble | DataType::Array { .. } | DataType::VarSequence(_) => {
            return Err(Error::unsupported(format_args!("elements of the type {dtype} in Zarr")));
        }
        _ => dtype.clone(),
    })
}

/// The name of a [`storable`] type, in this machine's byte order.
pub(crate) fn to_v2(dtype: &DataType) -> Value {
    match dtype {
        DataType::Compound { fields, .. } => fields.iter().map(|f| json!([f.name, to_v2(&f.dtype)])).collect(),
        _ => dtype.code().as_deref().unwrap_or("|O").into(),
    }
}

/// The name of a [`storable`] type.
pub(crate) fn to_v3(dtype: &DataType) -> Value {
    let sized = |name| json!({"name": name, "configuration": {"length_bytes": dtype.size()}});
    match dtype {
        DataType::VarText => "string".into(),
        DataType::Bytes(_) => sized("null_terminated_bytes"),
        DataType::Opaque(_) => sized("raw_bytes"),
        DataType::Unicode(_) => sized("fixed_length_utf32"),
        DataType::Time(code) => {
            let name = if code.starts_with('M') { "numpy.datetime64" } else { "numpy.timedelta64" };
            let step = code.split(['[', ']']).nth(1).unwrap_or("generic");
            let unit = step.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let scale: u64 = step[..step.len() - unit.len()].parse().unwrap_or(1);
            json!({"name": name, "configuration": {"unit": unit, "scale_factor": scale}})
        }
        DataType::Compound { fields, .. } => {
            let fields: Value = fields.iter().map(|f| json!({"name": f.name, "data_type": to_v3(&f.dtype)})).collect();
            json!({"name": "struct", "configuration": {"fields": fields}})
        }
        _ => dtype.to_string().into(),
    }
}
