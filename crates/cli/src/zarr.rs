//! What `rechunk` takes and prints when it writes Zarr.

use clap::Args;
use hyperslab::{Chunks, Result, ZarrOptions, ZarrReport, ZarrVersion, shape_text};
use indicatif::DecimalBytes;

use crate::Session;
use crate::text::{aligned, counted};

#[derive(Args)]
#[command(next_help_heading = "Zarr output")]
pub(crate) struct ZarrFlags {
    /// Chunk lengths by dimension name or by axis, such as time=-1,lat=32 or 16,16,64,64; -1 is the whole axis
    #[arg(long, value_name = "LENGTHS", allow_hyphen_values = true, value_parser = Chunks::parse,
        conflicts_with_all = ["target_size", "target_size_mb", "in_place"])]
    chunks: Option<Chunks>,
    /// Put many chunks in each file: lengths as for --chunks, or a size such as 500MB
    #[arg(long, value_name = "LENGTHS", allow_hyphen_values = true, value_parser = Chunks::parse, conflicts_with = "in_place")]
    shards: Option<Chunks>,
    /// 2 or 3 [default: 3]
    #[arg(long, value_name = "VERSION", value_parser = ZarrVersion::parse, conflicts_with = "in_place")]
    zarr_format: Option<ZarrVersion>,
    /// Write only this group or array of the source
    #[arg(long, value_name = "PATH", conflicts_with = "in_place")]
    pub path: Option<String>,
    /// Leave out a group or an array, or with PATH@NAME an attribute. May be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "in_place")]
    drop: Vec<String>,
}

impl ZarrFlags {
    pub(crate) fn options(&self) -> ZarrOptions {
        let (chunks, shards, drop) = (self.chunks.clone(), self.shards.clone(), self.drop.clone());
        ZarrOptions { chunks, shards, version: self.zarr_format, drop }
    }
}

/// One line about a store, after a table of its arrays if this is only the plan.
pub(crate) fn show_zarr(session: &Session, report: &ZarrReport, is_plan: bool) -> Result<()> {
    let (terminal, ZarrReport { destination, version, compressor, arrays, blocks, resumed_blocks, notes }) =
        (&session.terminal, report);
    notes.iter().for_each(|note| terminal.note(note));
    let size = DecimalBytes(arrays.iter().map(|array| array.bytes).fold(0, u64::saturating_add));
    let summary =
        format!("{destination}: Zarr {}, {compressor}, {}, {size}", *version as u8, counted(arrays.len() as u64));
    if !is_plan {
        let resumed = (*resumed_blocks > 0).then(|| format!("; resumed after {resumed_blocks} of {blocks} blocks"));
        return terminal.summarize(format_args!("wrote {summary}{}", resumed.unwrap_or_default()));
    }
    let mut table = vec![["array", "shape", "size", "chunks", "shards", "block", "reads", "route"].map(String::from)];
    table.extend(arrays.iter().map(|array| {
        [
            array.path.clone(),
            shape_text(&array.shape),
            DecimalBytes(array.bytes).to_string(),
            shape_text(&array.chunks),
            array.shards.as_deref().map_or("-".to_owned(), shape_text),
            shape_text(&array.block),
            format!("{:.1}", array.reads),
            if array.spills { "temporary copy" } else { "direct" }.to_owned(),
        ]
    }));
    aligned(&table).try_for_each(|line| terminal.print(line))?;
    terminal.print(format_args!("would write {summary}"))
}
