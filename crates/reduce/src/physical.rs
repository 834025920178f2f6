//! From stored elements to physical values: unpacking, then dark and gain correction.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use fearless_simd::{Level, dispatch};
use hyperslab_core::context::lock;
use hyperslab_core::model::{Indices, Number, Values, shape_text};
use hyperslab_core::{Error, Result};

use crate::pass::Revisited;
use crate::stored::{Line, Run};
use crate::tile::{Place, Tile};
use crate::{Packing, ReduceOptions, simd};

pub(crate) struct Physical {
    pub packing: Packing,
    pub level: Level,
    /// The shape of the last axes, which dark and gain span.
    frame: Vec<u64>,
    whole: Option<Correction>,
    parts: PerPlace<Correction>,
}

/// Dark and gain for some pixels.
pub(crate) struct Correction {
    dark: Vec<f64>,
    gain: Vec<f64>,
}

/// Something that is made once for each part of a frame that blocks come in, as chunks cut it.
pub(crate) struct PerPlace<T>(Mutex<HashMap<Place, Slot<T>>>);

type Slot<T> = Arc<OnceLock<Result<Arc<T>>>>;

impl<T> PerPlace<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn get(&self, pixels: &[Indices], make: impl FnOnce(&Place) -> Result<T>) -> Result<Arc<T>> {
        let place = Place(pixels.to_vec());
        let slot = lock(&self.0).entry(place.clone()).or_default().clone();
        slot.get_or_init(|| make(&place).map(Arc::new)).clone()
    }
}

impl Physical {
    pub(crate) fn new(packing: Packing, shape: &[u64], options: &ReduceOptions) -> Result<Self> {
        let given = [("dark", &options.dark), ("gain", &options.gain)];
        let rank = given.iter().filter_map(|(_, values)| Some(values.as_ref()?.shape.len())).max();
        let frame = shape[shape.len().saturating_sub(rank.unwrap_or(0))..].to_vec();
        let spread = |(name, values): (&str, &Option<Values>), default: f64| {
            let pixels = frame.iter().product::<u64>() as usize;
            let Some(values) = values else { return Ok(vec![default; pixels]) };
            let numbers = values.to_f64().filter(|_| shape.ends_with(&values.shape)).ok_or_else(|| {
                Error::invalid(format_args!(
                    "{name} must be real numbers in the shape of the last axes of {}, but it is {} of shape {}",
                    shape_text(shape),
                    values.dtype,
                    shape_text(&values.shape)
                ))
            })?;
            Ok::<_, Error>(numbers.into_iter().cycle().take(pixels).collect())
        };
        let whole = match rank {
            Some(_) => Some(Correction { dark: spread(given[0], 0.0)?, gain: spread(given[1], 1.0)? }),
            None => None,
        };
        Ok(Self { packing, level: simd::level(options.simd.as_deref())?, frame, whole, parts: PerPlace::new() })
    }

    /// The stored type, if stored values are the physical ones.
    pub(crate) fn plain(&self) -> Option<Number> {
        (self.packing.float().is_none() && self.whole.is_none()).then_some(self.packing.number)
    }

    /// The number of last axes that dark and gain span.
    pub(crate) fn correction_rank(&self) -> usize {
        self.frame.len()
    }

    pub(crate) fn revisited(&self) -> Revisited {
        let pixels = self.whole.as_ref().map_or(0, |whole| whole.dark.len() as u64);
        Revisited { pixels, bytes: 2 * pixels * size_of::<f64>() as u64 }
    }

    /// Dark and gain for some pixels in C order. They are given along at least the axes that dark and gain span.
    pub(crate) fn correction(&self, pixels: &[Indices]) -> Result<Option<Arc<Correction>>> {
        let Some(whole) = &self.whole else { return Ok(None) };
        let cut = |place: &Place| {
            let spanned = Place(pixels[pixels.len() - self.frame.len()..].to_vec());
            let (mut dark, mut gain) = (Vec::new(), Vec::new());
            spanned.for_each_run(&self.frame, |start, len| {
                dark.extend_from_slice(&whole.dark[start..start + len]);
                gain.extend_from_slice(&whole.gain[start..start + len]);
            })?;
            let repeats = place.count() / spanned.count();
            Ok(Correction { dark: dark.repeat(repeats), gain: gain.repeat(repeats) })
        };
        self.parts.get(pixels, cut).map(Some)
    }

    /// Unpacks as many elements as `output` holds.
    pub(crate) fn unpack(&self, Run { bytes, swapped, .. }: Run<'_>, output: &mut [f64]) {
        self.packing.load_unscaled(self.level, bytes, swapped, output);
        if let Some((scale, offset)) = self.packing.line() {
            dispatch!(self.level, _ => for x in output {
                *x = *x * scale + offset;
            });
        }
    }

    /// The elements of a tile from byte `start` on.
    pub(crate) fn run<'a>(&self, tile: &Tile<'a>, start: usize) -> Run<'a> {
        Run { bytes: &tile.bytes[start..], number: self.packing.number, swapped: tile.swapped }
    }

    /// The physical values of a tile.
    pub(crate) fn stage<'a>(&self, tile: &Tile<'_>, scratch: &'a mut Vec<Line>) -> Result<Tile<'a>> {
        let values = Line::scratch::<f64>(scratch, tile.count(&|_| true) as usize);
        let walk = tile.walk(&|_| true);
        let len = walk.run.len;
        walk.runs().for_each(|(from, to)| self.unpack(self.run(tile, from), &mut values[to..to + len]));
        if let Some(correction) = self.correction(&tile.to[tile.to.len() - self.frame.len()..])? {
            values.chunks_mut(correction.dark.len()).for_each(|frame| correction.apply(self.level, 0, frame));
        }
        Ok(Tile::dense(bytemuck::cast_slice(values), size_of::<f64>(), tile.to.clone()))
    }
}

impl Correction {
    /// Corrects the values of the pixels from `start` on.
    pub(crate) fn apply(&self, level: Level, start: usize, values: &mut [f64]) {
        dispatch!(level, _ => for ((x, dark), gain) in values.iter_mut().zip(&self.dark[start..]).zip(&self.gain[start..]) {
            *x = (*x - dark) * gain;
        });
    }
}
