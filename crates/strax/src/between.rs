//! Reading a store by time.

use std::ops::Range;
use std::str::FromStr;
use std::sync::Mutex;

use hyperslab_core::context::{Progress, lock};
use hyperslab_core::model::{Buffer, DataType, Field, Values};
use hyperslab_core::{Error, ErrorKind, Result, did_you_mean};

use crate::metadata::Chunk;
use crate::reader::RowReader;
use crate::time::Clock;
use crate::{Span, Store};

/// Which rows a range of time selects. The names and meanings are strax's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeMode {
    /// Those that start and end inside it.
    #[default]
    FullyContained,
    /// Those that overlap it.
    Touching,
    /// All rows of the chunks that overlap it.
    Skip,
}

impl FromStr for TimeMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.replace('-', "_").as_str() {
            "fully_contained" => Ok(Self::FullyContained),
            "touching" => Ok(Self::Touching),
            "skip" => Ok(Self::Skip),
            _ => Err(Error::invalid(format_args!("unknown mode {name:?}; use fully_contained, touching or skip"))),
        }
    }
}

struct Query<'a> {
    store: &'a Store,
    clock: Clock,
    range: Span,
    mode: TimeMode,
    /// The parts of a row that are wanted, in the result's order.
    parts: Vec<Range<usize>>,
}

impl Store {
    /// The rows that `range` selects, with all their fields or with those named, in that order.
    pub fn between(&self, range: Span, fields: Option<&[String]>, mode: TimeMode) -> Result<Values> {
        if range.end < range.start {
            return Err(Error::invalid(format_args!("the range from {range} ends before it starts")));
        }
        self.check_whole()?;
        let (whole, chunks, context) = (&self.metadata.dtype, &self.metadata.chunks, self.location.context());
        let all = || Ok((whole.clone(), std::iter::once(0..whole.size()).collect()));
        let (dtype, parts) = fields.map_or_else(all, |names| project(whole, names))?;
        let query = Query { store: self, clock: Clock::of(whole)?, range, mode, parts };
        let mut needed = self.filled();
        needed.retain(|position| query.may_select_from(&chunks[*position]));
        self.open_files(&needed)?;
        let progress = context.progress("reading", needed.iter().map(|position| chunks[*position].len).sum());

        // Only the chunks at the edges must be read to know the result's length. The others go straight into it.
        let edges = context.map_parallel(&needed, |position| {
            let mut selected = Vec::new();
            let is_edge = !query.selects_all_of(&chunks[*position]);
            if is_edge {
                query.scan(*position, &progress, |part| selected.extend_from_slice(part))?;
            }
            Ok(is_edge.then_some(selected))
        })?;
        let count = |(position, edge): (&usize, &Option<Vec<u8>>)| {
            edge.as_ref().map_or(chunks[*position].rows, |selected| (selected.len() / dtype.size()) as u64)
        };
        let counts: Vec<u64> = needed.iter().zip(&edges).map(count).collect();
        let mut values = Values::zeroed(dtype, vec![counts.iter().sum()])?;
        let (mut rest, row_len, mut inner) = (&mut values.bytes[..], values.dtype.size(), Vec::new());
        for ((position, edge), count) in needed.into_iter().zip(edges).zip(counts) {
            let output = rest.split_off_mut(..count as usize * row_len).unwrap_or_default();
            match edge {
                Some(selected) => output.copy_from_slice(&selected),
                None => inner.push((position, Mutex::new(output))),
            }
        }
        context.map_parallel(&inner, |(position, output)| {
            let (mut output, mut at) = (lock(output), 0);
            query.scan(*position, &progress, |part| {
                output[at..at + part.len()].copy_from_slice(part);
                at += part.len();
            })
        })?;
        Ok(values)
    }
}

impl Query<'_> {
    fn selects(&self, row: Span) -> bool {
        match self.mode {
            TimeMode::FullyContained => self.range.start <= row.start && row.end <= self.range.end,
            TimeMode::Touching => self.range.start < row.end && row.start < self.range.end,
            TimeMode::Skip => true,
        }
    }

    fn may_select_from(&self, chunk: &Chunk) -> bool {
        let Span { start, end } = self.range;
        let (first, last) = (chunk.first.map_or(0, |row| row.start), chunk.last.map_or(i64::MAX, |row| row.start));
        let has_start_inside = start <= last && first <= end;
        match (self.mode, chunk.span) {
            // A row of no length can lie on the very edge of its chunk.
            (TimeMode::FullyContained, Some(span)) if span.end == start || span.start == end => has_start_inside,
            (TimeMode::FullyContained, None) => has_start_inside,
            (_, Some(span)) => start < span.end && span.start < end,
            // An old store does not say how far its rows reach.
            (TimeMode::Touching, None) => first < end,
            (TimeMode::Skip, None) => first < end && chunk.last.is_none_or(|last| start < last.end),
        }
    }

    fn selects_all_of(&self, chunk: &Chunk) -> bool {
        let instant = |time| Span { start: time, end: time };
        let selects_both_ends = |span: Span| self.selects(instant(span.start)) && self.selects(instant(span.end));
        self.mode == TimeMode::Skip || chunk.span.is_some_and(selects_both_ends)
    }

    /// Gives `take` the wanted parts of a chunk's selected rows, and decodes no further than it must.
    fn scan(&self, position: usize, progress: &Progress, mut take: impl FnMut(&[u8])) -> Result<()> {
        let (mut reader, mut buffer) = (RowReader::open(self.store, position)?, Buffer::default());
        while let Some(rows) = reader.next(&mut buffer)? {
            progress.advance(rows.len() as u64);
            for row in rows.chunks_exact(self.store.row_len()) {
                let span = self.clock.span(row);
                if self.selects(span) {
                    self.parts.iter().for_each(|part| take(&row[part.clone()]));
                } else if self.range.end < span.start {
                    return reader.finish();
                }
            }
        }
        Ok(())
    }
}

/// The packed type of the named fields, and where they lie in a whole row.
fn project(whole: &DataType, names: &[String]) -> Result<(DataType, Vec<Range<usize>>)> {
    let known = if let DataType::Compound { fields, .. } = whole { &fields[..] } else { &[] };
    let (mut fields, mut parts, mut size) = (Vec::<Field>::new(), Vec::new(), 0);
    for name in names {
        let Some(field) = known.iter().find(|field| field.name == *name) else {
            let hint = did_you_mean(name, known.iter().map(|field| field.name.as_str()));
            return Err(Error::new(ErrorKind::NoSuchKey, format_args!("no field {name:?}{hint}")));
        };
        if fields.iter().any(|taken| taken.name == *name) {
            return Err(Error::invalid(format_args!("the field {name:?} is named twice")));
        }
        fields.push(Field { offset: size, ..field.clone() });
        parts.push(field.offset..field.offset + field.dtype.size());
        size += field.dtype.size();
    }
    if size == 0 {
        return Err(Error::invalid("name at least one field that holds something"));
    }
    Ok((DataType::Compound { size, fields: fields.into() }, parts))
}
