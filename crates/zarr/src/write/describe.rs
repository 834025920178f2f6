//! The metadata of the new store.

use std::sync::Arc;

use hyperslab_core::model::{ArrayNode, Attribute, ByteOrder, DataType, Values};
use hyperslab_core::{Error, Result, ResultExt};
use serde_json::{Map, Value, json};

use super::encode::stored_element;
use super::{Compressor, JOB_FOLDER};
use crate::format::attributes::{self, DIMENSIONS, FILL_VALUE};
use crate::format::layout::TEXT_CODEC;
use crate::format::metadata::{CONSOLIDATED, Document};
use crate::format::{ROOT_FILES, V2_ARRAY, V2_ATTRIBUTES, V2_CONSOLIDATED, V2_GROUP, V3_NODE, Version};
use crate::format::{dtype, fill, json, key};

/// The longest name that file systems take.
const LONGEST_NAME: usize = 255;

/// A group or an array to write.
pub struct Member<'a> {
    /// The names that lead to it from the root of the new store.
    pub names: &'a [String],
    /// Its path in the source, for errors.
    pub place: &'a str,
    /// Its elements, unless it is a group.
    pub array: Option<Arc<dyn ArrayNode>>,
    /// The name of each axis.
    pub dims: Option<&'a [String]>,
    /// Its attributes.
    pub attributes: Vec<&'a (String, Result<Attribute>)>,
}

/// How an array is to be stored.
pub(super) struct Form<'a> {
    pub version: Version,
    pub shape: &'a [u64],
    pub dtype: &'a DataType,
    pub chunks: &'a [u64],
    pub shards: Option<&'a [u64]>,
    pub compressor: Compressor,
}

impl Member<'_> {
    /// Its path in the new store. Names come from the source, so any that Zarr would read as more is refused.
    pub(super) fn path(&self) -> Result<String> {
        let is_reserved = |name: &str| {
            let name = name.trim_end_matches(['.', ' ']);
            ROOT_FILES.iter().chain(&[V2_ATTRIBUTES, JOB_FOLDER]).any(|own| own.eq_ignore_ascii_case(name))
        };
        // zarr-python reads a backslash as a slash.
        let is_unfit = |name: &&String| {
            name.chars().all(|letter| letter == '.')
                || name.contains(['/', '\\', '\0'])
                || (cfg!(windows) && name.contains(':'))
                || name.len() > LONGEST_NAME
                || is_reserved(name)
        };
        match self.names.iter().find(is_unfit) {
            Some(name) => Err(Error::unsupported(format_args!("the name {name:?} in a Zarr store"))),
            None => Ok(self.names.join("/")),
        }
    }

    fn attributes_as_json(&self) -> Result<Map<String, Value>> {
        let convert = |(name, value): &&(String, Result<Attribute>)| {
            let value = value.as_ref().map_err(Error::clone).and_then(attributes::to_json);
            Ok((name.clone(), value.at(format_args!("attribute {name:?}"))?))
        };
        self.attributes.iter().map(convert).collect()
    }

    pub(super) fn group_document(&self, version: Version) -> Result<Document> {
        let fields = match version {
            Version::V2 => json!({"zarr_format": 2}),
            Version::V3 => json!({"zarr_format": 3, "node_type": "group"}),
        };
        Ok(Document { version, is_array: false, fields, attributes: self.attributes_as_json()? })
    }

    /// `source_fill` is the scalar that stands in the source where nothing was written.
    pub(super) fn array_document(&self, form: &Form<'_>, source_fill: Option<&Values>) -> Result<Document> {
        let (mut attributes, dtype) = (self.attributes_as_json()?, form.dtype);
        let source_fill = source_fill.and_then(|fill| stored_element(fill, dtype));
        let exact = self.attributes.iter().find_map(|attribute| match attribute {
            (name, Ok(Attribute::Values(values))) if name == FILL_VALUE => stored_element(values, dtype),
            _ => None,
        });
        let missing = exact.or_else(|| attributes::parse_missing(dtype, attributes.get(FILL_VALUE)?));
        if form.version == Version::V2 {
            // xarray masks the fill value of an array that has dimension names, so there it must be `_FillValue`.
            let Some(dims) = self.dims else { return Ok(form.document(source_fill.or(missing), attributes)) };
            attributes.retain(|name, _| missing.is_none() || name != FILL_VALUE);
            attributes.insert(DIMENSIONS.to_owned(), dims.into());
            return Ok(form.document(missing, attributes));
        }
        let mut fill = source_fill.or_else(|| missing.clone());
        match missing.map(|missing| (attributes::missing_to_json(dtype, &missing), missing)) {
            Some((Some(value), _)) => attributes[FILL_VALUE] = value,
            Some((None, missing)) => (fill, _) = (Some(missing), attributes.shift_remove(FILL_VALUE)),
            None => {}
        }
        attributes.retain(|name, _| self.dims.is_none() || name != DIMENSIONS);
        let mut document = form.document(fill, attributes);
        if let Some(dims) = self.dims.filter(|dims| !dims.is_empty()) {
            document.fields["dimension_names"] = dims.into();
        }
        Ok(document)
    }
}

impl Form<'_> {
    pub fn document(&self, fill: Option<Vec<u8>>, attributes: Map<String, Value>) -> Document {
        let &Self { version, shape, dtype, chunks, shards, compressor } = self;
        let checksum = compressor.adds_checksum(version).then(|| json!({"name": "crc32c"}));
        let compressor = compressor.to_json(version, shuffled_size(dtype));
        let fields = if version == Version::V2 {
            json!({
                "zarr_format": 2,
                "shape": shape,
                "chunks": chunks,
                "dtype": dtype::to_v2(dtype),
                "fill_value": fill.map(|fill| fill::to_json(dtype, &fill, version)),
                "order": "C",
                "filters": dtype.has_slots().then(|| json!([{"id": TEXT_CODEC}])),
                "compressor": compressor,
                "dimension_separator": ".",
            })
        } else {
            let bytes = |order| json!({"name": "bytes", "configuration": {"endian": order}});
            let serializer = match ByteOrder::NATIVE {
                _ if dtype.has_slots() => json!({"name": TEXT_CODEC, "configuration": {}}),
                ByteOrder::Little => bytes("little"),
                ByteOrder::Big => bytes("big"),
            };
            let mut codecs: Value = [serializer].into_iter().chain(compressor).chain(checksum).collect();
            if shards.is_some() {
                let index_codecs = json!([bytes("little"), {"name": "crc32c"}]);
                let settings = json!({"chunk_shape": chunks, "codecs": codecs, "index_codecs": index_codecs, "index_location": "end"});
                codecs = json!([{"name": "sharding_indexed", "configuration": settings}]);
            }
            json!({
                "zarr_format": 3,
                "node_type": "array",
                "shape": shape,
                "data_type": dtype::to_v3(dtype),
                "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shards.unwrap_or(chunks)}},
                "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
                "fill_value": fill::to_json(dtype, &fill.unwrap_or_else(|| fill::default(dtype)), version),
                "codecs": codecs,
            })
        };
        Document { version, is_array: true, fields, attributes }
    }
}

/// The width by which a compressor shuffles the bytes of a chunk.
pub(super) fn shuffled_size(dtype: &DataType) -> usize {
    if dtype.has_slots() { 1 } else { dtype.size() }
}

fn files_of(path: &str, document: &Document) -> Vec<(String, Value)> {
    let (mut fields, attributes) = (document.fields.clone(), Value::Object(document.attributes.clone()));
    if document.version == Version::V3 {
        fields["attributes"] = attributes;
        return vec![(key(path, V3_NODE), fields)];
    }
    let name = if document.is_array { V2_ARRAY } else { V2_GROUP };
    vec![(key(path, V2_ATTRIBUTES), attributes), (key(path, name), fields)]
}

/// The metadata files with their text, in two lots. Readers see no store until a file of the second exists.
pub(super) fn metadata_files(documents: &[(String, Document)]) -> [Vec<(String, String)>; 2] {
    let mut sorted: Vec<_> = documents.iter().collect();
    // Some versions of zarr-python need the members of a group side by side.
    sorted.sort_by_cached_key(|(path, _)| (path.matches('/').count(), path.split('/').collect::<Vec<_>>()));
    let mut files: Vec<_> = sorted.iter().flat_map(|(path, document)| files_of(path, document)).collect();
    match sorted.first().map(|(_, root)| (root.is_array, root.version)) {
        Some((false, Version::V2)) => {
            let all = json!({"zarr_consolidated_format": 1, "metadata": Value::from_iter(files.clone())});
            files.push((V2_CONSOLIDATED.to_owned(), all));
        }
        Some((false, Version::V3)) => {
            let below = sorted.iter().zip(&files).skip(1).map(|((path, _), (_, fields))| (path, fields.clone()));
            let all = json!({"kind": "inline", "must_understand": false, "metadata": Value::from_iter(below)});
            files[0].1[CONSOLIDATED] = all;
        }
        _ => {}
    }
    let texts = files.into_iter().map(|(name, fields)| (name, json::to_text(&fields)));
    <[_; 2]>::from(texts.partition(|(name, _)| !ROOT_FILES.contains(&&**name)))
}
