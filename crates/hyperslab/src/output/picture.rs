//! Values as a PNG picture, one pixel for each, with contrast that a few hot pixels do not spoil.

use std::io::Write;
use std::str::FromStr;

use hyperslab_core::model::{DataType, Values, shape_text};
use hyperslab_core::{Error, ErrorKind, Result};

/// The share of pixels that may be clipped at each end.
const CLIPPED: f64 = 0.001;
/// A log scale spans at most this ratio.
const LOG_RANGE: f64 = 1e6;
const MOST_PANELS: u64 = 16;
const MOST_PIXELS: u64 = 1 << 27;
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
    let (numbers, width) = (values.to_f64().unwrap_or_default(), panels * (columns + GAP) - GAP);
    let mut levels = vec![None; rows * width];
    for panel in 0..panels {
        let pixels = numbers.iter().copied().skip(panel).step_by(panels);
        let scale = Scale::of(pixels.clone().filter(|x| x.is_finite()).collect(), picture.log);
        for (n, x) in pixels.enumerate() {
            levels[n / columns * width + panel * (columns + GAP) + n % columns] = scale.level(x);
        }
    }
    let (gradient, has_alpha) = (picture.colormap.gradient(), levels.contains(&None));
    let colour = |level: u8| gradient.map_or(vec![level], |g| g.eval_rational(level.into(), 256).into_array().to_vec());
    let palette: Vec<Vec<u8>> = (0..=255).map(colour).collect();
    let mut bytes = Vec::new();
    for level in levels {
        bytes.extend(&palette[usize::from(level.unwrap_or(0))]);
        bytes.extend(has_alpha.then_some(if level.is_some() { 255 } else { 0 }));
    }
    let mut encoder = png::Encoder::new(out, width as u32, rows as u32);
    encoder.set_color(match (gradient, has_alpha) {
        (None, false) => png::ColorType::Grayscale,
        (None, true) => png::ColorType::GrayscaleAlpha,
        (Some(_), false) => png::ColorType::Rgb,
        (Some(_), true) => png::ColorType::Rgba,
    });
    let written = encoder.write_header().and_then(|mut png| png.write_image_data(&bytes).and_then(|()| png.finish()));
    written.map_err(|error| Error::new(ErrorKind::Io, error))
}

/// The values that get the first and the last colour.
struct Scale {
    low: f64,
    high: f64,
    /// On a log scale, the height above `low` at which it turns from linear to logarithmic.
    knee: Option<f64>,
}

impl Scale {
    fn of(mut finite: Vec<f64>, log: bool) -> Self {
        let (least, greatest) = (quantile(&mut finite, 0.0), quantile(&mut finite, 1.0));
        let (low, high) = (quantile(&mut finite, CLIPPED), quantile(&mut finite, 1.0 - CLIPPED));
        if !log {
            return if low < high {
                Self { low, high, knee: None }
            } else {
                Self { low: least, high: greatest, knee: None }
            };
        }
        finite.retain(|x| *x > low);
        let knee = (quantile(&mut finite, 0.05) - low).max((greatest - low) / LOG_RANGE);
        Self { low, high: greatest, knee: Some(knee) }
    }

    fn level(&self, x: f64) -> Option<u8> {
        // Halving keeps differences of the largest doubles finite.
        let height = |x: f64| match self.knee {
            Some(knee) => ((x - self.low).max(0.0) / knee).ln_1p(),
            None => x / 2.0 - self.low / 2.0,
        };
        let share = if self.low < self.high { height(x) / height(self.high) } else { 0.5 };
        (!x.is_nan()).then(|| (share * 255.0).round() as u8)
    }
}

fn quantile(values: &mut [f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((last as f64 * share).round() as usize, f64::total_cmp).1
}
