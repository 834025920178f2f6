//! Values as a PNG picture, one pixel for each, with contrast that a few hot pixels do not spoil.

use std::borrow::Cow;
use std::io::Write;
use std::str::FromStr;

use hyperslab_core::model::{DataType, Element, Number, Values, shape_text};
use hyperslab_core::{Error, ErrorKind, Result, with_element};

/// The share of pixels that may be clipped at each end.
const CLIPPED: f64 = 0.001;
/// A log scale spans at most this ratio.
const LOG_RANGE: f64 = 1e6;
const MOST_PANELS: u64 = 16;
const MOST_PIXELS: u64 = 1 << 27;
/// Beyond this many pixels, thorough compression would take far longer than all the rest.
const FAST_FROM: usize = 1 << 18;
/// Empty columns between panels.
const GAP: usize = 2;

/// How values become colours.
#[derive(Clone, Copy, Debug, Default)]
pub struct Picture {
    /// Whether brightness follows the logarithm of the height above the least value.
    pub log: bool,
    /// The colours from low to high.
    pub colormap: Colormap,
}

/// Colours from low to high.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are Matplotlib's names")]
pub enum Colormap {
    #[default]
    Gray,
    Viridis,
    Inferno,
    Magma,
    Cividis,
    Turbo,
}

impl FromStr for Colormap {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.to_lowercase().as_str() {
            "gray" | "grey" => Self::Gray,
            "viridis" => Self::Viridis,
            "inferno" => Self::Inferno,
            "magma" => Self::Magma,
            "cividis" => Self::Cividis,
            "turbo" => Self::Turbo,
            _ => return Err(Error::invalid("the colour maps are gray, viridis, inferno, magma, cividis and turbo")),
        })
    }
}

impl Colormap {
    fn gradient(self) -> Option<colorous::Gradient> {
        match self {
            Self::Gray => None,
            Self::Viridis => Some(colorous::VIRIDIS),
            Self::Inferno => Some(colorous::INFERNO),
            Self::Magma => Some(colorous::MAGMA),
            Self::Cividis => Some(colorous::CIVIDIS),
            Self::Turbo => Some(colorous::TURBO),
        }
    }
}

/// The rows, columns and panels of the picture of an array. A short third axis gives panels side by side.
pub(super) fn frame(dtype: &DataType, shape: &[u64]) -> Result<[usize; 3]> {
    if dtype.number().is_none_or(|number| number.kind() == 'c') {
        return Err(Error::invalid(format_args!("a picture needs real numbers, not {dtype}")));
    }
    let long: Vec<u64> = shape.iter().copied().filter(|len| *len != 1 || shape.len() <= 2).collect();
    let lens = match long[..] {
        [] if shape.len() > 2 => [1; 3],
        [columns] if shape.len() > 2 => [1, columns, 1],
        [rows, columns] => [rows, columns, 1],
        [rows, columns, panels @ ..=MOST_PANELS] => [rows, columns, panels],
        _ => [0; 3],
    };
    match lens.iter().fold(1, |pixels: u64, len| pixels.saturating_mul(*len)) {
        0 => Err(Error::invalid(format_args!(
            "a picture needs rows and columns, but the shape is {}; slice or reduce it to two axes",
            shape_text(shape)
        ))),
        1..=MOST_PIXELS => Ok(lens.map(|len| len as usize)),
        _ => Err(Error::unsupported(format_args!("a picture of more than {MOST_PIXELS} pixels; slice with a step"))),
    }
}

/// Writes real numbers as a picture, with the first row on top. NaN is transparent.
pub(super) fn write(out: &mut dyn Write, values: &Values, picture: &Picture) -> Result<()> {
    let [rows, columns, panels] = frame(&values.dtype, &values.shape)?;
    let width = panels * (columns + GAP) - GAP;
    let (mut levels, mut is_shown) = (vec![0; rows * width], vec![false; rows * width]);
    for panel in 0..panels {
        let start = panel * (columns + GAP);
        let lines = levels.chunks_mut(width).zip(is_shown.chunks_mut(width));
        let lines =
            lines.map(|(levels, is_shown)| (&mut levels[start..][..columns], &mut is_shown[start..][..columns]));
        let number = values.dtype.number().unwrap_or(Number::F64);
        with_element!(number,
            T => paint::<T>(&panel_of(bytemuck::cast_slice(&values.bytes), panel, panels), picture.log, lines),
            complex => ());
    }
    let (gradient, has_alpha) = (picture.colormap.gradient(), is_shown.contains(&false));
    let palette: [[u8; 3]; 256] =
        std::array::from_fn(|level| gradient.map_or([0; 3], |g| g.eval_rational(level, 256).into_array()));
    let pixels = levels.iter().zip(is_shown).map(|(level, is_shown)| (*level, if is_shown { 255 } else { 0 }));
    let colour = |level: u8| palette[usize::from(level)];
    let bytes: Vec<u8> = match (gradient, has_alpha) {
        (None, false) => levels,
        (None, true) => pixels.flat_map(|(level, alpha)| [level, alpha]).collect(),
        (Some(_), false) => pixels.flat_map(|(level, _)| colour(level)).collect(),
        (Some(_), true) => {
            pixels.map(|(level, a)| (colour(level), a)).flat_map(|([r, g, b], a)| [r, g, b, a]).collect()
        }
    };
    let mut encoder = png::Encoder::new(out, width as u32, rows as u32);
    if rows * width > FAST_FROM {
        encoder.set_compression(png::Compression::Fast);
    }
    encoder.set_color(match (gradient, has_alpha) {
        (None, false) => png::ColorType::Grayscale,
        (None, true) => png::ColorType::GrayscaleAlpha,
        (Some(_), false) => png::ColorType::Rgb,
        (Some(_), true) => png::ColorType::Rgba,
    });
    let written = encoder.write_header().and_then(|mut png| png.write_image_data(&bytes).and_then(|()| png.finish()));
    written.map_err(|error| Error::new(ErrorKind::Io, error))
}

fn panel_of<T: Element>(numbers: &[T], panel: usize, panels: usize) -> Cow<'_, [T]> {
    if panels == 1 { numbers.into() } else { numbers.iter().copied().skip(panel).step_by(panels).collect() }
}

/// Fills each line of a panel with its levels, and with whether each is that of a number.
fn paint<'a, T: Element>(mut numbers: &[T], log: bool, lines: impl Iterator<Item = (&'a mut [u8], &'a mut [bool])>) {
    let scale = Scale::of(numbers.iter().map(|x| x.to_f64()).filter(|x| x.is_finite()), log);
    let top = scale.height(scale.high);
    for (levels, is_shown) in lines {
        let line;
        (line, numbers) = numbers.split_at(levels.len());
        for ((level, is_shown), x) in levels.iter_mut().zip(is_shown).zip(line.iter().map(|x| x.to_f64())) {
            let share = if scale.low < scale.high { scale.height(x) / top } else { 0.5 };
            (*level, *is_shown) = if x.is_nan() { (0, false) } else { ((share * 255.0 + 0.5) as u8, true) };
        }
    }
}

/// The values that get the first and the last colour.
struct Scale {
    low: f64,
    high: f64,
    /// On a log scale, the height above `low` at which it turns from linear to logarithmic.
    knee: Option<f64>,
}

impl Scale {
    fn of(finite: impl Iterator<Item = f64> + Clone, log: bool) -> Self {
        let count = finite.clone().count();
        let [least, low] = least_and_quantile(finite.clone(), count, CLIPPED);
        let [greatest, high] = least_and_quantile(finite.clone().map(|x| -x), count, CLIPPED).map(|x| -x);
        if !log {
            let (low, high) = if low < high { (low, high) } else { (least, greatest) };
            return Self { low, high, knee: None };
        }
        let above = finite.filter(move |x| *x > low);
        let [_, faint] = least_and_quantile(above.clone(), above.count(), 0.05);
        Self { low, high: greatest, knee: Some((faint - low).max((greatest - low) / LOG_RANGE)) }
    }

    fn height(&self, x: f64) -> f64 {
        match self.knee {
            Some(knee) => ((x - self.low).max(0.0) / knee).ln_1p(),
            // Halving keeps differences of the largest doubles finite.
            None => x / 2.0 - self.low / 2.0,
        }
    }
}

/// For a low `share` of `count` values. Only those that may still be among the lowest are kept.
fn least_and_quantile(values: impl Iterator<Item = f64>, count: usize, share: f64) -> [f64; 2] {
    let Some(last) = count.checked_sub(1) else { return [0.0; 2] };
    let (rank, mut lowest, mut bar) = ((last as f64 * share).round() as usize, Vec::new(), f64::INFINITY);
    values.for_each(|x| {
        if x < bar {
            lowest.push(x);
            if lowest.len() > 2 * rank + 64 {
                bar = *lowest.select_nth_unstable_by(rank, f64::total_cmp).1;
                lowest.truncate(rank + 1);
            }
        }
    });
    let (below, quantile, _) = lowest.select_nth_unstable_by(rank, f64::total_cmp);
    [below.iter().copied().fold(*quantile, f64::min), *quantile]
}
