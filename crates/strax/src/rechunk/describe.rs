//! The metadata of a rechunked store.

use hyperslab_core::{Error, Result};
use serde_json::{Value, json};

use super::{NewChunk, Settings};
use crate::Store;
use crate::name::{METADATA, StoreName, chunk_file};

/// The first release of strax whose chunks have a start and an end. Later ones refuse stores from before it.
const OLDEST_VERSION: [u64; 3] = [0, 9, 0];

/// What the new store is called in its metadata and in the names of its files.
pub(super) struct Labels {
    run_id: String,
    pub prefix: String,
}

impl Labels {
    pub(super) fn of(store: &Store) -> Result<Self> {
        let (name, members) = (StoreName::parse(&store.name), &store.metadata.members.0);
        if let Some(key) = ["data_type", "data_kind"].into_iter().find(|key| !members.contains_key(*key)) {
            return Err(
                Error::corrupt(format_args!("{key} is missing, so strax would not load it")).at(&store.metadata_file)
            );
        }
        let run_id = store.metadata.run_id.as_deref().or(name.as_ref().map(|name| name.run));
        let unknown = || Error::invalid("its metadata has no run_id; give its folder the name RUN-TYPE-HASH");
        // The files keep their prefix, unless it does not go with the folder's name.
        let own = store.metadata_file.trim_end_matches(METADATA).to_owned();
        let fitting = name.map(|name| name.prefixes()).filter(|prefixes| !prefixes.contains(&own));
        let prefix = fitting.map_or(own, |mut prefixes| prefixes.remove(0));
        Ok(Self { run_id: run_id.ok_or_else(unknown)?.to_owned(), prefix })
    }
}

/// The source's metadata with what has changed. Everything else stays as it was written.
pub(super) fn metadata_text(store: &Store, settings: &Settings, labels: &Labels, chunks: &[NewChunk]) -> String {
    let mut members = store.metadata.members.clone();
    let entries = chunks.iter().zip(0..).map(|(chunk, number)| {
        let mut entry = json!({
            "chunk_i": number,
            "n": chunk.rows,
            "nbytes": chunk.bytes,
            "start": chunk.span.start,
            "end": chunk.span.end,
            "run_id": labels.run_id,
            "subruns": store.metadata.subruns.to_json(chunk.span),
        });
        if let Some((first, last)) = chunk.ends {
            entry["filename"] = chunk_file(&labels.prefix, number).into();
            entry["filesize"] = chunk.stored_bytes.into();
            (entry["first_time"], entry["first_endtime"]) = (first.start.into(), first.end.into());
            (entry["last_time"], entry["last_endtime"]) = (last.start.into(), last.end.into());
        }
        entry
    });
    members.set_list("chunks", entries);
    members.set("start", chunks.first().map(|chunk| chunk.span.start));
    members.set("end", chunks.last().map(|chunk| chunk.span.end));
    members.set("compressor", settings.compressor.unwrap_or(store.compressor()).name());
    if store.metadata.run_id.is_none() {
        members.set("run_id", labels.run_id.as_str());
    }
    if let Some(size) = settings.target_size {
        let whole = size.is_multiple_of(1_000_000).then(|| Value::from(size / 1_000_000));
        members.set("chunk_target_size_mb", whole.unwrap_or_else(|| (size as f64 / 1e6).into()));
    }
    let numbers =
        |text: &String| text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).take(3).collect::<Vec<u64>>();
    if members.0.get("strax_version").is_none_or(|version| numbers(version)[..] < OLDEST_VERSION[..]) {
        members.set("strax_version", OLDEST_VERSION.map(|number| number.to_string()).join("."));
    }
    members.to_text()
}
