//! What `rechunk` prints about strax stores.

use hyperslab::{Error, Location, Result, StoreReport};
use indicatif::DecimalBytes;

use crate::Session;
use crate::text::aligned;

/// One line about a store, after a table of its chunks if this is only the plan.
pub(crate) fn show_store(session: &Session, report: &StoreReport, is_plan: bool) -> Result<()> {
    let terminal = &session.terminal;
    report.note().into_iter().for_each(|note| terminal.note(note));
    let [rows, chunks, compressor, stored] = changes(report, is_plan);
    let summary =
        format!("{}: {rows} rows, chunks {chunks}, {compressor}, on disk {stored}", report.destination.display());
    if !is_plan {
        return terminal.summarize(format_args!("wrote {summary}"));
    }
    let mut table = vec![["chunk", "start", "end", "rows", "size", ""].map(String::from)];
    table.extend(report.chunks.iter().enumerate().map(|(number, chunk)| {
        let remark = if chunk.is_oversized { "over the target: no gap" } else { "" };
        let (span, size) = (chunk.span, DecimalBytes(chunk.bytes));
        [&number as &dyn ToString, &span.start, &span.end, &chunk.rows, &size, &remark].map(ToString::to_string)
    }));
    aligned(&table).try_for_each(|line| terminal.print(line))?;
    terminal.print(format_args!("would write {summary}"))
}

/// A table with a line for each store. Fails if any of them did.
pub(crate) fn show_stores(
    session: &Session,
    sources: &[Location],
    outcomes: &[Result<StoreReport>],
    is_plan: bool,
) -> Result<()> {
    let terminal = &session.terminal;
    let mut table = vec![["store", "rows", "chunks", "compressor", "on disk", "result"].map(String::from)];
    for (source, outcome) in sources.iter().zip(outcomes) {
        let ([rows, chunks, compressor, stored], result) = match outcome {
            Ok(report) => {
                report.note().into_iter().for_each(|note| terminal.note(note));
                (changes(report, is_plan), if is_plan { "planned" } else { "done" })
            }
            Err(error) => {
                terminal.print_error(error);
                (Default::default(), "failed")
            }
        };
        table.push([source.file_name(), rows, chunks, compressor, stored, result.to_owned()]);
    }
    aligned(&table).try_for_each(|line| if is_plan { terminal.print(line) } else { terminal.summarize(line) })?;
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    let failed =
        |first: &&Error| Error::new(first.kind(), format!("{} of {} stores failed", failures.len(), outcomes.len()));
    failures.first().map(failed).map_or(Ok(()), Err)
}

/// The rows, and how the chunks, the compressor and the size on disk change.
fn changes(report: &StoreReport, is_plan: bool) -> [String; 4] {
    let (before, after) = (DecimalBytes(report.source_stored_bytes), DecimalBytes(report.total(|c| c.stored_bytes)));
    let is_same = report.source_compressor == report.compressor;
    [
        report.total(|chunk| chunk.rows).to_string(),
        format!("{} -> {}", report.source_chunks, report.chunks.len()),
        if is_same {
            report.compressor.to_string()
        } else {
            format!("{} -> {}", report.source_compressor, report.compressor)
        },
        if is_plan { format!("{before} now") } else { format!("{before} -> {after}") },
    ]
}
