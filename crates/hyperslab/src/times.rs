//! Counts of ticks since an epoch, as CF stores times, to nanoseconds since 1970.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hyperslab_core::context::lock;
use hyperslab_core::model::{Attribute, DataType, Number, Values};
use hyperslab_core::{Context, Error, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::Array;

/// NumPy's "not a time".
pub(crate) const NAT: i64 = i64::MIN;
/// Times and distances from the epoch stay a little inside what `i64` holds.
const LIMIT: i64 = 9_200_000_000_000_000_000;
/// NumPy's code for the times that are made here.
const NANOSECONDS: &str = "M8[ns]";
const BAND: usize = 1 << 18;

/// A clock, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The time of tick zero, since 1970.
    pub epoch: i64,
    /// The length of a tick.
    pub tick: i64,
}

/// A count of ticks: `f64` or `i64`.
pub trait Ticks: Copy + Sync {
    /// Whether it stands for no time.
    fn is_missing(self) -> bool;

    /// Its length, cut towards zero and held at the ends of the range.
    fn nanoseconds(self, tick: i64) -> i64;
}

impl Ticks for f64 {
    fn is_missing(self) -> bool {
        self.is_nan()
    }

    fn nanoseconds(self, tick: i64) -> i64 {
        (self * tick as f64) as i64
    }
}

impl Ticks for i64 {
    fn is_missing(self) -> bool {
        self == NAT
    }

    fn nanoseconds(self, tick: i64) -> i64 {
        self.saturating_mul(tick)
    }
}

impl Clock {
    /// The clock of CF units such as `seconds since 2018-01-01`, in the standard calendar.
    fn parse(unit: &str, epoch: &str) -> Option<Self> {
        let tick = match unit.trim().to_lowercase().trim_end_matches('s') {
            "nanosecond" => 1,
            "microsecond" => 1_000,
            "millisecond" => 1_000_000,
            "second" | "sec" => 1_000_000_000,
            "minute" | "min" => 60_000_000_000,
            "hour" | "hr" | "h" => 3_600_000_000_000,
            "day" | "d" => 86_400_000_000_000,
            _ => return None,
        };
        let epoch = epoch.trim().trim_end_matches("UTC").trim_end().replace(" +", "+").replace(" -", "-");
        let loose = |format| DateTime::strptime(format, &epoch).ok();
        let civil = || epoch.parse().ok().or_else(|| ["%F %T%.f", "%F %R", "%F"].into_iter().find_map(loose));
        let epoch = epoch.parse::<Timestamp>().ok().or_else(|| Offset::UTC.to_timestamp(civil()?).ok())?;
        Some(Self { epoch: epoch.as_nanosecond().try_into().ok()?, tick })
    }

    /// The times as NumPy's `datetime64[ns]`, rounded as xarray rounds them. `None` if one does not fit.
    pub fn times<T: Ticks>(self, context: &Context, ticks: &[T]) -> Result<Option<Values>> {
        let mut times = Values::zeroed(Number::I64.into(), vec![ticks.len() as u64])?;
        let all_fit = AtomicBool::new(true);
        let bands: Vec<_> =
            ticks.chunks(BAND).zip(times.as_mut_slice::<i64>()?.chunks_mut(BAND).map(Mutex::new)).collect();
        context.map_parallel(&bands, |(ticks, times)| {
            let mut fit = true;
            for (count, time) in ticks.iter().zip(lock(times).iter_mut()) {
                let distance = count.nanoseconds(self.tick);
                let sum = self.epoch.saturating_add(distance);
                fit &= count.is_missing() | (distance.unsigned_abs().max(sum.unsigned_abs()) < LIMIT as u64);
                *time = if count.is_missing() { NAT } else { sum };
            }
            all_fit.fetch_and(fit, Relaxed);
            Ok(())
        })?;
        drop(bands);
        Ok(all_fit.into_inner().then(|| Values { dtype: DataType::Time(NANOSECONDS.into()), ..times }))
    }
}

impl Array {
    fn text_attribute(&self, wanted: &str) -> Option<String> {
        match self.attrs().ok()?.iter().find(|(name, _)| name == wanted)? {
            (_, Ok(Attribute::Values(values))) => values.text(),
            (_, Ok(Attribute::Json(text))) => serde_json::from_str(text).ok(),
            _ => None,
        }
    }

    /// Its `units`, if they count from a date.
    pub(crate) fn time_units(&self) -> Option<String> {
        self.text_attribute("units").filter(|units| units.contains(" since "))
    }

    /// Physical values of this array as times, if its `units` count from a date. Otherwise they stay as they are.
    pub(crate) fn as_times(&self, values: Values) -> Result<Values> {
        let units = self.time_units().unwrap_or_default();
        let Some((unit, epoch)) = units.split_once(" since ") else { return Ok(values) };
        let refuse = |what: String| {
            self.blame(Error::unsupported(format_args!("{what} in a table; the xarray engine decodes them")))
        };
        let calendar =
            self.text_attribute("calendar").map_or_else(|| "standard".to_owned(), |calendar| calendar.to_lowercase());
        if !matches!(calendar.as_str(), "standard" | "gregorian" | "proleptic_gregorian") {
            return Err(refuse(format!("the calendar {calendar:?}")));
        }
        let clock = Clock::parse(unit, epoch).ok_or_else(|| refuse(format!("the units {units:?}")))?;
        let times = match (values.as_slice::<i64>(), values.dtype.number().map(Number::kind)) {
            (Ok(ticks), _) => clock.times(self.context(), ticks)?,
            (_, Some('i' | 'u')) => {
                let ticks: Vec<i64> = values.to_f64().into_iter().flatten().map(|ticks| ticks as i64).collect();
                clock.times(self.context(), &ticks)?
            }
            _ => clock
                .times(self.context(), &values.to_f64().ok_or_else(|| refuse(format!("times of {}", values.dtype)))?)?,
        };
        let times = times.ok_or_else(|| refuse("times outside the years 1679 to 2261".to_owned()))?;
        Ok(Values { shape: values.shape, ..times })
    }
}

/// An element as ISO 8601 text in UTC, if it is a time in one of the usual units. A missing time is empty.
pub(crate) fn iso_text(dtype: &DataType, element: &[u8]) -> Option<String> {
    let DataType::Time(code) = dtype else { return None };
    let (tick, digits) = match &**code {
        NANOSECONDS => (1, 9),
        "M8[us]" => (1_000, 6),
        "M8[ms]" => (1_000_000, 3),
        "M8[s]" => (1_000_000_000, 0),
        "M8[D]" => (86_400_000_000_000, 0),
        _ => return None,
    };
    Some(match i64::from_ne_bytes(*element.first_chunk()?) {
        NAT => String::new(),
        time => {
            format!("{:.digits$}", Offset::UTC.to_datetime(Timestamp::from_nanosecond(i128::from(time) * tick).ok()?))
        }
    })
}
