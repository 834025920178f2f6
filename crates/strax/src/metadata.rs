//! What a store says about itself, and whether that adds up.

use hyperslab_core::model::{ByteOrder, DataType, Literal};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};
use serde_json::Value;

use crate::json::{self, Members};
use crate::name::chunk_file;
use crate::subruns::Subruns;
use crate::{Compressor, Span};

pub(crate) struct Metadata {
    pub members: Members,
    pub dtype: DataType,
    pub compressor: Compressor,
    pub run_id: Option<String>,
    pub chunks: Vec<Chunk>,
    pub subruns: Subruns,
    /// Why its rows cannot be trusted to be all of the run's, in order.
    pub flaw: Option<Error>,
}

/// One entry of `chunks`.
pub(crate) struct Chunk {
    pub number: u64,
    pub file: String,
    pub file_len: Option<u64>,
    pub first_row: u64,
    pub rows: u64,
    /// Decoded.
    pub len: u64,
    /// Stores from before strax 0.9 do not say.
    pub span: Option<Span>,
    pub first: Option<Span>,
    pub last: Option<Span>,
    subruns: Vec<(String, Span)>,
}

impl Metadata {
    /// Whether JSON text is meant as strax's. Other programs write files named `metadata.json` too.
    pub(crate) fn is_meant(text: &str) -> bool {
        ["\"strax_version\"", "\"data_kind\""].iter().any(|key| text.contains(key))
    }

    /// `prefix` starts the names of chunk files that the metadata does not name.
    pub(crate) fn parse(text: &str, prefix: &str) -> Result<Self> {
        let (members, top) = json::parse(text)?;
        let (dtype, order) = DataType::from_descr(&Literal::parse(required(&top, "dtype", Value::as_str)?)?)?;
        if order != ByteOrder::NATIVE {
            return Err(Error::unsupported("strax rows in the other byte order"));
        }
        if dtype.size() == 0 {
            return Err(Error::corrupt("its rows have no fields"));
        }
        let compressor = required(&top, "compressor", Value::as_str)?.parse();
        let compressor = compressor.map_err(|error: Error| Error::new(ErrorKind::Unsupported, error))?;
        let (mut chunks, mut rows) = (Vec::new(), 0);
        for (position, entry) in required(&top, "chunks", Value::as_array)?.iter().enumerate() {
            let chunk = Chunk::parse(entry, rows, dtype.size() as u64, prefix).at(format_args!("chunk {position}"))?;
            rows += chunk.rows;
            chunks.push(chunk);
        }
        if let Some(odd) = chunks.iter().find(|chunk| chunk.span.is_some() != chunks[0].span.is_some()) {
            return Err(Error::corrupt(format_args!(
                "only some chunks have a start and an end; see chunk {}",
                odd.number
            )));
        }
        let subruns = Subruns::join(chunks.iter().flat_map(|chunk| &chunk.subruns))?;
        let run_id = optional(&top, "run_id", Value::as_str)?.map(str::to_owned);
        let mut metadata = Self { members, dtype, compressor, run_id, chunks, subruns, flaw: None };
        metadata.flaw = check_finished(&top).and_then(|()| metadata.check_complete(&top)).err();
        Ok(metadata)
    }

    pub(crate) fn rows(&self) -> u64 {
        self.chunks.last().map_or(0, |last| last.first_row + last.rows)
    }

    /// The time that the chunks cover, if they say.
    pub(crate) fn span(&self) -> Option<Span> {
        Some(Span { start: self.chunks.first()?.span?.start, end: self.chunks.last()?.span?.end })
    }

    fn check_complete(&self, top: &Value) -> Result<()> {
        let flawed = |cause: String| Err(Error::corrupt(cause));
        if self.chunks.is_empty() {
            return flawed("its metadata lists no chunks".into());
        }
        for [a, b] in self.chunks.array_windows() {
            let between = format_args!("between chunks {} and {}", a.number, b.number);
            match a.span.zip(b.span).map(|(a, b)| Span { start: a.end, end: b.start }) {
                Some(gap) if gap.end < gap.start => return flawed(format!("time runs backwards {between}: {gap}")),
                Some(gap) if gap.start < gap.end && !self.subruns.is_pause(gap) => {
                    return flawed(format!("there is a hole in time {between}, from {gap}"));
                }
                _ if a.number.checked_add(1) != Some(b.number) => {
                    return flawed(format!("a chunk is missing {between}"));
                }
                _ if a.last.zip(b.first).is_some_and(|(a, b)| b.start < a.start) => {
                    return flawed(format!("the rows are not sorted by time {between}"));
                }
                _ => {}
            }
        }
        if let (Some(stated), Some(covered)) = (span(top, "start", "end")?, self.span())
            && (stated.start < covered.start || covered.end < stated.end)
        {
            return flawed(format!("there is a hole in time: the run is from {stated}, its chunks from {covered}"));
        }
        let is_superrun = self.run_id.as_ref().is_some_and(|id| id.starts_with('_'));
        let lacks_subruns = |chunk: &&Chunk| is_superrun && chunk.rows > 0 && chunk.subruns.is_empty();
        self.chunks
            .iter()
            .find(lacks_subruns)
            .map_or(Ok(()), |chunk| flawed(format!("it is a superrun, but chunk {} names no subruns", chunk.number)))
    }
}

fn check_finished(top: &Value) -> Result<()> {
    if let Some(exception) = top.get("exception") {
        let last_line = exception.as_str().and_then(|text| text.trim().lines().last()).unwrap_or_default();
        return Err(Error::corrupt(format_args!(
            "it is unfinished: strax stopped with an exception: {last_line:.200}"
        )));
    }
    top.get("writing_ended").map(drop).ok_or_else(|| Error::corrupt("it is unfinished: it has no writing_ended"))
}

impl Chunk {
    fn parse(entry: &Value, first_row: u64, row_len: u64, prefix: &str) -> Result<Self> {
        let (number, rows) = (required(entry, "chunk_i", Value::as_u64)?, required(entry, "n", Value::as_u64)?);
        if first_row.saturating_add(rows).saturating_mul(row_len) > i64::MAX as u64 {
            return Err(Error::corrupt(format_args!("no store can hold {rows} rows")));
        }
        let len = rows * row_len;
        if let Some(stated) = optional(entry, "nbytes", Value::as_u64)?.filter(|stated| *stated != len) {
            return Err(Error::corrupt(format_args!("nbytes is {stated}, but n is {rows} rows of {row_len} bytes")));
        }
        let file = optional(entry, "filename", Value::as_str)?.map_or_else(|| chunk_file(prefix, number), String::from);
        if file.contains(['/', '\\']) || matches!(file.as_str(), "" | "." | "..") {
            return Err(Error::corrupt(format_args!("the filename {file:?} is not that of a file in the store")));
        }
        let covered = span(entry, "start", "end")?;
        if let Some(covered) = covered.filter(|span| span.start < 0 || span.end < span.start) {
            return Err(Error::corrupt(format_args!("it cannot last from {covered}")));
        }
        let subrun = |(id, part): (&String, &Value)| {
            let (start, end) = (required(part, "start", Value::as_i64)?, required(part, "end", Value::as_i64)?);
            Ok((id.clone(), Span { start, end }))
        };
        let subruns = optional(entry, "subruns", Value::as_object)?.into_iter().flatten().map(subrun);
        Ok(Self {
            number,
            file,
            file_len: optional(entry, "filesize", Value::as_u64)?,
            first_row,
            rows,
            len,
            span: covered,
            first: span(entry, "first_time", "first_endtime")?,
            last: span(entry, "last_time", "last_endtime")?,
            subruns: subruns.collect::<Result<_>>().at("subruns")?,
        })
    }
}

fn span(object: &Value, start: &str, end: &str) -> Result<Option<Span>> {
    let (start, end) = (optional(object, start, Value::as_i64)?, optional(object, end, Value::as_i64)?);
    Ok(start.zip(end).map(|(start, end)| Span { start, end }))
}

fn optional<'a, T>(object: &'a Value, key: &str, read: fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
    let wrong = |value: &Value| Error::corrupt(format_args!("{key} cannot be {:.60}", value.to_string()));
    object.get(key).filter(|value| !value.is_null()).map(|value| read(value).ok_or_else(|| wrong(value))).transpose()
}

fn required<'a, T>(object: &'a Value, key: &str, read: fn(&'a Value) -> Option<T>) -> Result<T> {
    optional(object, key, read)?.ok_or_else(|| Error::corrupt(format_args!("{key} is missing")))
}
