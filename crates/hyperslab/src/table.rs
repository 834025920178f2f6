//! Tables: the rows of some arrays for which other arrays lie within ranges.

use std::ops::Range;

use hyperslab_core::model::{Element, Number, Values, shape_text};
use hyperslab_core::{Error, Result, with_element};

use crate::dense::Points;
use crate::times::NAT;
use crate::{Array, Group, Index};

/// One end of a range. Integers are kept as such, because nanosecond times do not fit in a float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// Compared exactly with integers.
    Integer(i128),
    /// May be infinite, for a range that is open at this end.
    Float(f64),
}

/// What the columns of a table hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Decoding {
    /// Values as they are stored.
    Stored,
    /// NaN for fill values, with scale and offset applied.
    #[default]
    Physical,
    /// Physical values, and nanosecond times where the `units` count from a date. Filters still take numbers.
    Times,
}

impl Decoding {
    /// The decoding that the flags of the command and of Python ask for.
    pub fn from_flags(raw: bool, decode_times: bool) -> Result<Self> {
        match (raw, decode_times) {
            (true, true) => Err(Error::invalid("values cannot be both raw and decoded as times")),
            (true, false) => Ok(Self::Stored),
            (false, false) => Ok(Self::Physical),
            (false, true) => Ok(Self::Times),
        }
    }
}

/// Keeps the rows in which `low <= value < high`. A missing value is in no range.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    /// The path of a 1-D array of numbers.
    pub column: String,
    /// The least value that is kept.
    pub low: Limit,
    /// The least value that is too large.
    pub high: Limit,
}

impl Limit {
    fn float(self) -> f64 {
        match self {
            Self::Integer(limit) => limit as f64,
            Self::Float(limit) => limit,
        }
    }

    /// The least integer that is not below it.
    fn ceiling(self) -> i128 {
        match self {
            Self::Integer(limit) => limit,
            Self::Float(limit) => limit.ceil() as i128,
        }
    }
}

impl Filter {
    /// Parses `lat_ph=60:61`. Either end may be left out.
    pub fn parse(text: &str) -> Result<Self> {
        let limit = |text: &str, open: f64| match text.trim() {
            "" => Some(Limit::Float(open)),
            text => text.parse().map(Limit::Integer).or_else(|_| text.parse().map(Limit::Float)).ok(),
        };
        let parsed = || {
            let (column, (low, high)) = text.rsplit_once('=').and_then(|(name, r)| Some((name, r.split_once(':')?)))?;
            let (low, high) = (limit(low, f64::NEG_INFINITY)?, limit(high, f64::INFINITY)?);
            Some(Self { column: column.trim().to_owned(), low, high })
        };
        parsed().ok_or_else(|| Error::invalid(format_args!("{text:?} is no filter; an example is lat_ph=60:61")))
    }

    /// Clears `kept` for the values that lie outside.
    fn apply(&self, values: &Values, kept: &mut [bool]) -> Result<()> {
        let (low, high) = (self.low.float(), self.high.float());
        if low.is_nan() || high.is_nan() || low > high {
            return Err(Error::invalid(format_args!("the range must go from low to high, not from {low} to {high}")));
        }
        let not_real = || Error::invalid(format_args!("a filter needs real numbers, not {}", values.dtype));
        let integers = self.low.ceiling()..self.high.ceiling();
        match values.dtype.number().ok_or_else(not_real)? {
            // The least integer marks a missing value.
            Number::I64 => {
                keep::<i64, _>(values, kept, integers.start.max(i128::from(NAT) + 1)..integers.end, i128::from)
            }
            Number::U64 => keep::<u64, _>(values, kept, integers, i128::from),
            // As in NumPy, the limits are rounded like the values: 60.1 then keeps the value that prints as 60.1.
            Number::F32 => keep::<f32, _>(values, kept, low as f32..high as f32, |value| value),
            number => with_element!(number,
                T => keep::<T, _>(values, kept, low..high, Element::to_f64),
                complex => Err(not_real())),
        }
    }
}

fn keep<T: Element, U: PartialOrd>(
    values: &Values,
    kept: &mut [bool],
    range: Range<U>,
    widen: impl Fn(T) -> U,
) -> Result<()> {
    for (kept, value) in kept.iter_mut().zip(values.as_slice::<T>()?) {
        let value = widen(*value);
        *kept &= (range.start <= value) & (value < range.end);
    }
    Ok(())
}

impl Group {
    /// The rows of `columns` that pass all `filters`.
    ///
    /// The filters' columns are read first, and then only those chunks of the others that hold a match.
    pub fn table(&self, columns: &[impl AsRef<str>], filters: &[Filter], decoding: Decoding) -> Result<Vec<Values>> {
        let paths = columns.iter().map(AsRef::as_ref).chain(filters.iter().map(|filter| filter.column.as_str()));
        let arrays = self.arrays(&paths.collect::<Vec<_>>())?;
        let (wanted, filtering) = arrays.split_at(columns.len());
        let rows = common_length(&arrays)?;
        if let Some(array) = filtering.iter().find(|array| array.shape().is_some_and(|shape| shape.len() != 1)) {
            return Err(array.blame(Error::invalid("a filter needs an array of one dimension")));
        }
        let read = |arrays: &[&Array], index: &[Index], marker: &dyn Fn(&Array) -> Option<i64>| {
            let parts: Vec<_> = arrays.iter().map(|array| (*array, index)).collect();
            if decoding == Decoding::Stored { Array::read_many(&parts) } else { Array::read_marking(&parts, marker) }
        };
        let (mut index, mut known) = (Vec::new(), Vec::from_iter(wanted.iter().map(|_| None)));
        if !filters.is_empty() {
            let values = read(&Vec::from_iter(filtering), &[], &|_| Some(NAT))?;
            let mut kept = vec![true; rows as usize];
            for ((filter, values), array) in filters.iter().zip(&values).zip(filtering) {
                filter.apply(values, &mut kept).map_err(|error| array.blame(error))?;
            }
            let points = Points::of_mask(&[rows], &kept)?;
            for (array, known) in wanted.iter().zip(&mut known) {
                // Missing 64-bit integers were marked for the filter's sake.
                let same = filtering.iter().zip(&values).find(|(other, values)| {
                    other.path() == array.path() && !matches!(values.dtype.number(), Some(Number::I64 | Number::U64))
                });
                *known = same.map(|(_, values)| kept_rows(values, &points)).transpose()?;
            }
            index.push(as_index(kept, &points));
        }
        let is_time = |array: &Array| decoding == Decoding::Times && array.time_units().is_some();
        let unknown = wanted.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(array, _)| array);
        let mut others = read(&Vec::from_iter(unknown), &index, &|array| is_time(array).then_some(NAT))?.into_iter();
        let columns = wanted.iter().zip(known.into_iter().filter_map(|known| known.or_else(|| others.next())));
        columns.map(|(array, values)| if is_time(array) { array.as_times(values) } else { Ok(values) }).collect()
    }
}

fn kept_rows(column: &Values, points: &Points) -> Result<Values> {
    let (mut kept, size) = (Values::zeroed(column.dtype.clone(), points.shape.clone())?, column.dtype.size());
    let Range { start, end } = points.bounds[0];
    let within = &column.bytes[start as usize * size..end as usize * size];
    points.mask.copy(0..end - start, within, size, &mut kept.bytes);
    Ok(kept)
}

/// Along a track the matches are one stretch, which needs no mask.
fn as_index(kept: Vec<bool>, points: &Points) -> Index {
    let first = (points.bounds[0].start as usize..kept.len()).find(|row| kept[*row]).unwrap_or(0);
    let stretch = first..first + points.count() as usize;
    if kept[stretch.clone()].contains(&false) { kept.into() } else { (stretch.start as i64..stretch.end as i64).into() }
}

fn common_length(arrays: &[Array]) -> Result<u64> {
    let length = |array: &Array| {
        array.extent()?.first().copied().ok_or_else(|| array.blame(Error::invalid("a scalar cannot be a column")))
    };
    let Some(first) = arrays.first() else { return Ok(0) };
    let rows = length(first)?;
    for array in arrays {
        if length(array)? != rows {
            let (shape, other) = (shape_text(array.extent()?), first.path());
            return Err(array.blame(Error::invalid(format_args!("its shape is {shape}, but {other} has {rows} rows"))));
        }
    }
    Ok(rows)
}
