//! A new store from rows in memory.

use std::time::{SystemTime, UNIX_EPOCH};

use hyperslab_core::codec::{Encoder, ZstdEncoder};
use hyperslab_core::model::Values;
use hyperslab_core::storage::Location;
use hyperslab_core::{Context, Error, Result};
use serde_json::json;

use crate::files::{Files, in_memory};
use crate::name::{METADATA, StoreName};
use crate::{Compressor, Store};

impl Store {
    /// A store named `RUN-TYPE-HASH` that holds `rows` in memory, as one chunk. [`Self::rechunk`] writes it to disk.
    pub fn from_rows(name: &str, rows: &Values, context: &Context) -> Result<Self> {
        let parts = StoreName::parse(name).ok_or_else(|| Error::invalid("a store is named RUN-TYPE-HASH").at(name))?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let metadata = json!({
            "chunks": [{"chunk_i": 0, "n": rows.count()}],
            "compressor": Compressor::Zstd.name(),
            "data_kind": parts.data_type,
            "data_type": parts.data_type,
            "dtype": rows.dtype.to_descr()?.to_string(),
            "lineage": {},
            "lineage_hash": parts.hash,
            "writing_ended": now,
            "writing_started": now,
        });
        let mut stored = Vec::new();
        ZstdEncoder { level: 1, checksum: false }.encode(&rows.bytes, &mut stored)?;
        let files = Files::Memory(in_memory(name.to_owned(), stored.into(), context));
        Self::new(Location::local(name, context)?, name.to_owned(), METADATA.to_owned(), &metadata.to_string(), files)
    }
}
