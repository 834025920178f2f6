//! The CF conventions for packed values: `_FillValue`, `missing_value`, `scale_factor`, `add_offset` and `_Unsigned`.

use fearless_simd::Level;
use half::f16;
use hyperslab_core::model::{Attribute, DataType, Element, Number, Values};
use hyperslab_core::{Error, Result, with_element};

use crate::stored::Run;

/// How an array's stored values become physical ones.
#[derive(Clone, Debug)]
pub struct Packing {
    /// The stored type, with the sign that `_Unsigned` gives it.
    pub(crate) number: Number,
    sign_differs: bool,
    /// Whether any value stands for missing data, if only NaN.
    pub(crate) has_missing: bool,
    /// The bits of those values.
    missing: Vec<u64>,
    scale: Option<Scalar>,
    offset: Option<Scalar>,
}

/// One number of an attribute.
#[derive(Clone, Copy, Debug)]
struct Scalar {
    value: f64,
    /// Exact, if the value is whole.
    whole: Option<i128>,
    number: Number,
}

impl Packing {
    /// What the attributes of an array of type `dtype` ask for. Only integers and floats are ever packed.
    pub fn new(dtype: &DataType, attributes: &[(String, Result<Attribute>)]) -> Result<Self> {
        let number = dtype.number().unwrap_or(Number::U8);
        let mut packing =
            Self { number, sign_differs: false, has_missing: false, missing: Vec::new(), scale: None, offset: None };
        if !matches!(dtype, DataType::Number(_) | DataType::Enum { .. }) || number.kind() == 'c' {
            return Ok(packing);
        }
        let find = |name: &str| {
            let found = attributes.iter().find(|(known, _)| known == name);
            found
                .map(|(_, value)| value.as_ref().map_err(|e| e.clone().at(format_args!("attribute {name}"))))
                .transpose()
        };
        let kind = match (number.kind(), find("_Unsigned")?.and_then(text).map(|text| text.to_lowercase()).as_deref()) {
            ('i', Some("true")) => 'u',
            ('u', Some("false")) => 'i',
            (kind, _) => kind,
        };
        packing.number = Number::of(kind, number.size()).unwrap_or(number);
        packing.sign_differs = packing.number != number;
        for name in ["_FillValue", "missing_value"] {
            for value in find(name)?.map(scalars).unwrap_or_default() {
                packing.add_missing(value);
            }
        }
        let one_number = |name: &str| match find(name)?.map(scalars).as_deref() {
            None => Ok(None),
            Some([value]) => Ok(Some(*value)),
            Some(_) => Err(Error::corrupt(format_args!(
                "its attribute {name} is not one number; ask for raw values to get what is stored"
            ))),
        };
        (packing.scale, packing.offset) = (one_number("scale_factor")?, one_number("add_offset")?);
        Ok(packing)
    }

    fn add_missing(&mut self, Scalar { value, whole, .. }: Scalar) {
        let bits = 8 * self.number.size() as u32;
        let (nearest, pattern) = match self.number {
            Number::F16 => (f16::from_f64(value).to_f64(), f16::from_f64(value).to_bits().into()),
            Number::F32 => (f64::from(value as f32), (value as f32).to_bits().into()),
            Number::F64 => (value, value.to_bits()),
            _ => {
                // Where `_Unsigned` turns the sign, writers give the value with either sign.
                let signed = self.number.kind() == 'i';
                let least = if signed || self.sign_differs { -1_i128 << (bits - 1) } else { 0 };
                let end = 1_i128 << (bits - u32::from(signed && !self.sign_differs));
                self.missing.extend(whole.filter(|whole| (least..end).contains(whole)).map(|whole| whole as u64));
                self.has_missing |= !value.is_nan();
                return self.missing.dedup();
            }
        };
        self.has_missing = true;
        if nearest == 0.0 {
            self.missing.extend([0, 1 << (bits - 1)]);
        } else if !value.is_nan() && nearest.is_finite() == value.is_finite() {
            self.missing.push(pattern);
        }
        self.missing.dedup();
    }

    /// The float type of physical values, as xarray chooses it, or `None` if they need no conversion to floats.
    pub fn float(&self) -> Option<Number> {
        let (kind, size) = (self.number.kind(), self.number.size());
        let single = match (self.scale.map(|scale| scale.number), self.offset.map(|offset| offset.number)) {
            (Some(Number::F32), Some(Number::F32)) => kind == 'f' || size != 4,
            (_, Some(_)) => false,
            (Some(scale), None) => matches!(scale, Number::F16 | Number::F32),
            (None, None) if self.has_missing => size <= if kind == 'f' { 4 } else { 2 },
            (None, None) => return None,
        };
        Some(if single { Number::F32 } else { Number::F64 })
    }

    /// The physical values of stored ones, with NaN for those that are missing.
    ///
    /// Integers that no float holds, such as identifiers and nanoseconds, stay integers. If some of those are missing,
    /// they become `marker`, and without one that is an error.
    pub fn apply_exactly(&self, mut stored: Values, marker: Option<i64>) -> Result<Values> {
        if !matches!(self.number, Number::I64 | Number::U64) || self.line().is_some() || !self.has_missing {
            return self.apply(stored);
        }
        let is_signed = self.number == Number::I64;
        let is_large = |word: &u64| (if is_signed { (*word as i64).unsigned_abs() } else { *word }) > 1 << 53;
        let words: &mut [u64] = bytemuck::cast_slice_mut(&mut stored.bytes);
        if !words.iter().any(|word| is_large(word) && !self.missing.contains(word)) {
            return self.apply(stored);
        }
        for word in words.iter_mut().filter(|word| self.missing.contains(word)) {
            *word = marker.filter(|_| is_signed).ok_or_else(|| {
                Error::invalid(
                    "some values are missing, and others are too large for a float with NaN; ask for raw values",
                )
            })? as u64;
        }
        Ok(Values { dtype: self.number.into(), ..stored })
    }

    /// The physical values of stored ones as floats, with NaN for those that are missing.
    pub fn apply(&self, stored: Values) -> Result<Values> {
        const STEP: usize = 2048;
        let Some(float) = self.float() else {
            return Ok(if self.sign_differs { Values { dtype: self.number.into(), ..stored } } else { stored });
        };
        if stored.dtype.number().map(Number::size) != Some(self.number.size()) {
            return Err(Error::invalid(format_args!("expected {}, found {}", self.number.name(), stored.dtype)));
        }
        let mut physical = Values::zeroed(float.into(), stored.shape.clone())?;
        let ((scale, offset), mut unscaled) = (self.line().unwrap_or((1.0, -0.0)), [0.0; STEP]);
        let outputs = physical.bytes.chunks_mut(STEP * float.size());
        for (bytes, output) in stored.bytes.chunks(STEP * self.number.size()).zip(outputs) {
            let unscaled = &mut unscaled[..output.len() / float.size()];
            self.load_unscaled(Level::new(), bytes, false, unscaled);
            if float == Number::F32 {
                let pairs = bytemuck::cast_slice_mut::<_, f32>(output).iter_mut().zip(unscaled);
                pairs.for_each(|(y, x)| *y = *x as f32 * scale as f32 + offset as f32);
            } else {
                let pairs = bytemuck::cast_slice_mut::<_, f64>(output).iter_mut().zip(unscaled);
                pairs.for_each(|(y, x)| *y = *x * scale + offset);
            }
        }
        Ok(physical)
    }

    /// The scale and the offset, if either is given.
    pub(crate) fn line(&self) -> Option<(f64, f64)> {
        let value = |scalar: Option<Scalar>, default| scalar.map_or(default, |scalar| scalar.value);
        self.scale.or(self.offset).map(|_| (value(self.scale, 1.0), value(self.offset, -0.0)))
    }

    /// Converts stored elements, with NaN for those that are missing.
    pub(crate) fn load_unscaled(&self, level: Level, bytes: &[u8], swapped: bool, output: &mut [f64]) {
        let run = Run { bytes, number: self.number, swapped };
        run.to_f64(level, output);
        self.missing.iter().for_each(|bits| run.mark(level, *bits, output));
    }
}

fn text(attribute: &Attribute) -> Option<String> {
    match attribute {
        Attribute::Values(values) => values.text(),
        Attribute::Json(json) => Some(json.trim_matches('"').to_owned()),
        Attribute::Empty(_) => None,
    }
}

/// The numbers in an attribute, also where they are written as text.
fn scalars(attribute: &Attribute) -> Vec<Scalar> {
    let parse = |text: &str, number| {
        let value: f64 = text.parse().ok()?;
        let whole = text.parse().ok().or((value.fract() == 0.0).then_some(value as i128));
        Some(Scalar { value, whole, number })
    };
    if let Attribute::Values(values) = attribute
        && let Some(number) = values.dtype.number()
    {
        // Text carries a 64-bit integer exactly, and so does the shortest text of a double.
        let exact = |x: f64, whole: String| if number.kind() == 'f' { format!("{x:?}") } else { whole };
        return with_element!(number,
            T => {
                let elements = values.as_slice::<T>().unwrap_or_default().iter();
                elements.filter_map(|x| parse(&exact(Element::to_f64(*x), x.to_string()), number)).collect()
            },
            complex => Vec::new());
    }
    let text = text(attribute).unwrap_or_default();
    text.trim_matches(['[', ']'])
        .split(',')
        .map(|part| parse(part.trim(), Number::F64))
        .collect::<Option<_>>()
        .unwrap_or_default()
}
