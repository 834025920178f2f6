//! A CSV file with a row for each strax store that was rechunked, which grows from run to run.

use std::collections::HashMap;
use std::path::Path;

use hyperslab_core::{Error, Result, ResultExt};
use hyperslab_strax::Report;

use super::csv::as_text;
use super::write_file;

/// Adds a row for each report. The columns have the names that strax's `rechunker` gives them, and others are kept.
pub fn log_stores(path: &Path, reports: &[&Report]) -> Result<()> {
    let (mut columns, mut rows) = if path.exists() { read(path).at(path.display())? } else { Default::default() };
    for report in reports {
        let megabytes = |bytes: u64| (bytes as f64 / 1e6).to_string();
        let cells = [
            ("source_directory", as_text(&report.source).into_owned()),
            ("dest_directory", as_text(&report.destination.to_string_lossy()).into_owned()),
            ("source_compressor", report.source_compressor.to_string()),
            ("dest_compressor", report.compressor.to_string()),
            ("source_chunks", report.source_chunks.to_string()),
            ("dest_chunks", report.chunks.len().to_string()),
            ("uncompressed_mb", megabytes(report.total(|chunk| chunk.bytes))),
            ("source_mb", megabytes(report.source_stored_bytes)),
            ("dest_mb", megabytes(report.total(|chunk| chunk.stored_bytes))),
            ("write_time", report.seconds.to_string()),
        ];
        for (name, _) in &cells {
            if !columns.iter().any(|known| known == name) {
                columns.push((*name).to_owned());
            }
        }
        rows.push(cells.into_iter().map(|(name, cell)| (name.to_owned(), cell)).collect());
    }
    write_file(path, |out| {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(&columns).map_err(std::io::Error::from)?;
        for row in &rows {
            let cells = columns.iter().map(|name| row.get(name).map_or("", String::as_str));
            writer.write_record(cells).map_err(std::io::Error::from)?;
        }
        Ok(writer.flush()?)
    })
}

type Row = HashMap<String, String>;

fn read(path: &Path) -> Result<(Vec<String>, Vec<Row>)> {
    let refused = |error| Error::invalid(format_args!("rows cannot be added to this file: {error}"));
    let mut reader = csv::Reader::from_path(path).map_err(refused)?;
    let columns: Vec<String> = reader.headers().map_err(refused)?.iter().map(String::from).collect();
    let named = |record: csv::StringRecord| columns.iter().cloned().zip(record.iter().map(String::from)).collect();
    let rows = reader.records().map(|record| record.map(named)).collect::<Result<_, _>>().map_err(refused)?;
    Ok((columns, rows))
}
