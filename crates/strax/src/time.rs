//! When a row starts and ends.

use std::fmt;

use hyperslab_core::model::{DataType, Number};
use hyperslab_core::{Error, Result};

/// A stretch of time in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// Its first nanosecond.
    pub start: i64,
    /// The one after its last.
    pub end: i64,
}

impl Span {
    /// The time that both cover, if there is any.
    pub(crate) fn shared_with(self, other: Self) -> Option<Self> {
        Some(Self { start: self.start.max(other.start), end: self.end.min(other.end) }).filter(|s| s.start < s.end)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {} ns", self.start, self.end)
    }
}

/// Where the fields that tell time lie in a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    time: Integer,
    end: End,
}

#[derive(Clone, Copy, Debug)]
enum End {
    Field(Integer),
    Samples { length: Integer, dt: Integer },
}

#[derive(Clone, Copy, Debug)]
struct Integer {
    offset: usize,
    number: Number,
}

impl Clock {
    pub(crate) fn of(dtype: &DataType) -> Result<Self> {
        let fields = if let DataType::Compound { fields, .. } = dtype { &fields[..] } else { &[] };
        let find = |name: &str| fields.iter().find(|field| field.name == name);
        let integer = |name: &str| {
            let needed = "rows need `time`, and either `endtime` or `length` and `dt`";
            let field = find(name).ok_or_else(|| Error::invalid(format_args!("it has no field {name:?}; {needed}")))?;
            let number = field.dtype.number().filter(|number| matches!(number.kind(), 'i' | 'u'));
            let number = number.ok_or_else(|| Error::unsupported(format_args!("{name:?} of type {}", field.dtype)))?;
            Ok::<_, Error>(Integer { offset: field.offset, number })
        };
        let time = integer("time")?;
        let end = match find("endtime") {
            Some(_) => End::Field(integer("endtime")?),
            None => End::Samples { length: integer("length")?, dt: integer("dt")? },
        };
        Ok(Self { time, end })
    }

    /// A row's time and endtime.
    #[inline(always)]
    pub(crate) fn span(&self, row: &[u8]) -> Span {
        let start = self.time.read(row);
        let end = match self.end {
            End::Field(endtime) => endtime.read(row),
            End::Samples { length, dt } => start.saturating_add(length.read(row).saturating_mul(dt.read(row))),
        };
        Span { start, end }
    }

    /// Whether strax could have written `stated` for a row: it multiplies `length` and `dt` in 32 bits.
    pub(crate) fn explains(&self, stated: Span, row: Span) -> bool {
        let wrapped = row.start.wrapping_add((row.end.wrapping_sub(row.start) as i32).into());
        stated == row || (matches!(self.end, End::Samples { .. }) && stated == Span { end: wrapped, ..row })
    }
}

impl Integer {
    #[inline(always)]
    fn read(self, row: &[u8]) -> i64 {
        macro_rules! read {
            ($type:ty) => {
                row[self.offset..].first_chunk().map_or(0, |bytes| <$type>::from_ne_bytes(*bytes) as i64)
            };
        }
        match self.number {
            Number::I8 => read!(i8),
            Number::U8 => read!(u8),
            Number::I16 => read!(i16),
            Number::U16 => read!(u16),
            Number::I32 => read!(i32),
            Number::U32 => read!(u32),
            _ => read!(u64),
        }
    }
}
