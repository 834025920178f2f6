//! The documents that describe groups and arrays, in both versions.

use std::collections::BTreeMap;
use std::fmt::Write;

use bytes::Bytes;
use hyperslab_core::model::{ArrayInfo, Attributes, ByteOrder, DataType};
use hyperslab_core::{Error, Result};
use serde_json::{Map, Value};

use super::attributes::{self, DIMENSIONS, FILL_VALUE};
use super::json::{bad, lengths, named};
use super::layout::{Arranged, Layout, TEXT_CODEC};
use super::{V2_ARRAY, V2_ATTRIBUTES, V2_GROUP, Version, dtype, fill, key};

pub(crate) const CONSOLIDATED: &str = "consolidated_metadata";
const V3_FIELDS: [&str; 12] = [
    "zarr_format",
    "node_type",
    "attributes",
    CONSOLIDATED,
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "dimension_names",
    "storage_transformers",
];

/// What describes one group or array.
#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub version: Version,
    pub is_array: bool,
    /// All but the attributes.
    pub fields: Value,
    pub attributes: Map<String, Value>,
}

/// The documents of all that lies below a group, by path.
pub(crate) type Consolidated = BTreeMap<String, Result<Document>>;

impl Document {
    pub fn from_v3(mut fields: Value) -> Result<Self> {
        let is_array = match fields["node_type"].as_str() {
            Some("array") => true,
            Some("group") => false,
            _ => return Err(bad("node_type", &fields["node_type"])),
        };
        let is_needed =
            |(name, value): &(&String, &Value)| !V3_FIELDS.contains(&&***name) && value["must_understand"] != false;
        if let Some((name, _)) = fields.as_object().and_then(|fields| fields.iter().find(is_needed)) {
            return Err(Error::unsupported(format_args!("the metadata field {name:?}")));
        }
        let attributes = fields["attributes"].take();
        Self::new(Version::V3, is_array, fields, attributes)
    }

    /// `attributes` may be null.
    pub fn new(version: Version, is_array: bool, fields: Value, attributes: Value) -> Result<Self> {
        if fields["zarr_format"] != version as u64 {
            return Err(bad("zarr_format", &fields["zarr_format"]));
        }
        match attributes {
            Value::Null => Ok(Self { version, is_array, fields, attributes: Map::new() }),
            Value::Object(attributes) => Ok(Self { version, is_array, fields, attributes }),
            other => Err(bad("attributes", &other)),
        }
    }

    /// Takes out the copies that a version 3 group holds of the documents below it.
    pub fn take_consolidated(&mut self) -> Option<Consolidated> {
        let mut copies = self.fields.get_mut(CONSOLIDATED).map(Value::take).filter(|all| all["kind"] == "inline")?;
        let Value::Object(copies) = copies["metadata"].take() else { return None };
        Some(copies.into_iter().map(|(path, fields)| (path, Self::from_v3(fields))).collect())
    }
}

/// The documents in a version 2 `.zmetadata`, the root's among them.
pub(crate) fn consolidated_v2(all: &Value) -> Result<Consolidated> {
    let files = all["metadata"].as_object().ok_or_else(|| bad("metadata", &all["metadata"]))?;
    let document = |(file, fields): (&String, &Value)| {
        let (path, name) = file.rsplit_once('/').unwrap_or(("", file));
        let attributes = || files.get(&key(path, V2_ATTRIBUTES)).cloned().unwrap_or_default();
        let document = || Document::new(Version::V2, name == V2_ARRAY, fields.clone(), attributes());
        matches!(name, V2_ARRAY | V2_GROUP).then(|| (path.to_owned(), document()))
    };
    Ok(files.iter().filter_map(document).collect())
}

/// An array's document, understood.
pub(crate) struct ArrayMetadata {
    pub info: ArrayInfo,
    pub dims: Option<Vec<String>>,
    pub attributes: Attributes,
    /// An array whose chunks cannot be read still has a shape and attributes.
    pub storage: Result<Storage>,
}

/// All that is needed to find and decode chunks.
#[derive(Debug)]
pub(crate) struct Storage {
    pub dtype: DataType,
    /// The element that stands where nothing is stored.
    pub fill: Bytes,
    /// Whether the metadata gives that element.
    pub has_fill: bool,
    pub layout: Layout,
    key_start: &'static str,
    separator: char,
}

impl ArrayMetadata {
    pub fn parse(document: &Document) -> Result<Self> {
        let Document { version, fields, attributes, .. } = document;
        let shape = lengths(fields, "shape", 0)?;
        let dtype = match version {
            Version::V2 if fields["dtype"] == "|O" => match fields["filters"][0]["id"].as_str() {
                Some(TEXT_CODEC) => Ok((DataType::VarText, ByteOrder::NATIVE)),
                Some(name) => Err(Error::unsupported(format_args!("the codec {name:?}"))),
                None => Err(bad("filters", &fields["filters"])),
            },
            Version::V2 => dtype::from_v2(&fields["dtype"]),
            Version::V3 => dtype::from_v3(&fields["data_type"]).map(|dtype| (dtype, ByteOrder::NATIVE)),
        };
        let storage = dtype.clone().and_then(|(dtype, order)| Storage::parse(document, &shape, dtype, order));

        let names = if *version == Version::V2 { attributes.get(DIMENSIONS) } else { fields.get("dimension_names") };
        let names = names.and_then(Value::as_array).filter(|names| names.len() == shape.len());
        let dims: Option<Vec<_>> = names.and_then(|names| names.iter().map(|n| Some(n.as_str()?.to_owned())).collect());
        let missing = storage.as_ref().ok().and_then(|storage| match version {
            Version::V2 if dims.is_some() && storage.has_fill => Some((&storage.dtype, storage.fill.to_vec())),
            _ => Some((&storage.dtype, attributes::parse_missing(&storage.dtype, attributes.get(FILL_VALUE)?)?)),
        });
        let attributes = attributes::from_json(attributes, missing.as_ref().map(|(dtype, bytes)| (*dtype, &**bytes)));
        let chunks = storage.as_ref().ok().map(|storage| storage.layout.chunk.shape.clone());
        let info = ArrayInfo { dtype: dtype.map(|(dtype, _)| dtype), shape: Some(shape), chunks };
        Ok(Self { info, dims, attributes, storage })
    }

    /// Whether the same files mean the same under both.
    pub fn is_stored_like(&self, other: &Self) -> bool {
        format!("{:?}", self.storage) == format!("{:?}", other.storage)
    }
}

impl Storage {
    fn parse(document: &Document, shape: &[u64], dtype: DataType, order: ByteOrder) -> Result<Self> {
        let (fields, given) = (&document.fields, &document.fields["fill_value"]);
        let fill = if given.is_null() { Some(fill::default(&dtype)) } else { fill::parse(&dtype, given) };
        let fill = Bytes::from(fill.ok_or_else(|| bad("fill_value", given))?);
        let file_shape = |owner: &Value, name: &str| {
            // Some writers give an empty axis chunks of length zero.
            let lens = lengths(owner, name, u64::from(!shape.contains(&0)))?;
            let lens: Vec<u64> = lens.into_iter().map(|len| len.max(1)).collect();
            if lens.len() == shape.len() { Ok(lens) } else { Err(bad(name, &owner[name])) }
        };
        let (layout, key_start, separator) = if document.version == Version::V2 {
            let layout = Layout::from_v2(fields, file_shape(fields, "chunks")?, &dtype, order)?;
            (layout, "", fields["dimension_separator"].as_str().unwrap_or("."))
        } else {
            if let Some(transformer) = fields["storage_transformers"].get(0) {
                let (name, _) = named("storage transformer", transformer)?;
                return Err(Error::unsupported(format_args!("the storage transformer {name:?}")));
            }
            let chunk = match named("chunk_grid", &fields["chunk_grid"])? {
                ("regular", settings) => Arranged::in_c_order(file_shape(settings, "chunk_shape")?),
                (name, _) => return Err(Error::unsupported(format_args!("the chunk grid {name:?}"))),
            };
            let layout = Layout::from_v3(fields, chunk, &dtype, &fill)?;
            match named("chunk_key_encoding", &fields["chunk_key_encoding"])? {
                ("default", settings) => (layout, "c", settings["separator"].as_str().unwrap_or("/")),
                ("v2", settings) => (layout, "", settings["separator"].as_str().unwrap_or(".")),
                (name, _) => return Err(Error::unsupported(format_args!("the chunk key encoding {name:?}"))),
            }
        };
        let Ok(separator @ ('.' | '/')) = separator.parse() else { return Err(bad("separator", &separator.into())) };
        Ok(Self { dtype, fill, has_fill: !given.is_null(), layout, key_start, separator })
    }

    /// The path, within the array, of the file at these coordinates in the grid of files.
    pub fn key(&self, coordinates: &[u64]) -> String {
        let mut key = String::with_capacity(4 * coordinates.len() + 1) + self.key_start;
        for n in coordinates {
            key.extend((!key.is_empty()).then_some(self.separator));
            // Writing to a string cannot fail.
            let _ = write!(key, "{n}");
        }
        if key.is_empty() { "0".to_owned() } else { key }
    }
}
