//! The invented data that the demo works on.

use std::f64::consts::TAU;

use hyperslab::{DataType, Field, Number, Result, Values};

/// Written by `tools/make_demo_granule.py`.
pub(super) const GRANULE: &[u8] = include_bytes!("granule.h5");

pub(super) const SCAN_SIDE: usize = 128;
pub(super) const FRAME_SIDE: usize = 24;
pub(super) const FRAME_HEADER: usize = 13;
pub(super) const SCAN_FILES: usize = 8;
/// The radius of the direct beam on the detector, in pixels.
pub(super) const BEAM_RADIUS: f64 = 6.0;

const RECORDS: usize = 20_000;
const SAMPLES: usize = 50;

/// Repeatable noise between 0 and 1.
fn noise(n: usize) -> f64 {
    let mixed = (n as u64 ^ (n as u64) >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64 / f64::from(1 << 24)
}

/// How much of the beam is scattered at a scan position: three crystal grains, each with its own lattice.
fn scattering(y: f64, x: f64) -> f64 {
    let grains: [(f64, f64, f64, f64); 3] = [(44.0, 42.0, 34.0, 0.2), (50.0, 98.0, 22.0, 0.9), (98.0, 78.0, 25.0, 0.5)];
    let of_grain = |(center_y, center_x, radius, turn): (f64, f64, f64, f64)| {
        let (y, x) = (y - center_y, x - center_x);
        let thickness = (1.0 - (y * y + x * x) / (radius * radius)).max(0.0).sqrt();
        let planes =
            [0.0, TAU / 6.0, TAU / 3.0].map(|angle| (y * (angle + turn).sin() + x * (angle + turn).cos()).cos());
        thickness * (0.4 + 0.15 * planes.iter().sum::<f64>())
    };
    grains.map(of_grain).iter().sum()
}

/// One file of a 4D-STEM scan: frames of one byte a pixel, each behind a header.
pub(super) fn scan_file(number: usize) -> Vec<u8> {
    let (frames, pixels) = (SCAN_SIDE * SCAN_SIDE / SCAN_FILES, FRAME_SIDE * FRAME_SIDE);
    let mut bytes = Vec::with_capacity(frames * (FRAME_HEADER + pixels));
    for frame in number * frames..(number + 1) * frames {
        let scattered = scattering((frame / SCAN_SIDE) as f64, (frame % SCAN_SIDE) as f64);
        bytes.extend(format!("{frame:FRAME_HEADER$}").bytes());
        bytes.extend((0..pixels).map(|pixel| {
            let [y, x] = [pixel / FRAME_SIDE, pixel % FRAME_SIDE].map(|at| at as f64 - (FRAME_SIDE / 2) as f64);
            let mean =
                if y * y + x * x <= BEAM_RADIUS * BEAM_RADIUS { 60.0 * (1.0 - scattered) } else { 15.0 * scattered };
            (mean * (0.7 + 0.6 * noise(frame * pixels + pixel))) as u8
        }));
    }
    bytes
}

/// Photomultiplier pulses, in bursts with gaps between them.
pub(super) fn records() -> Result<Values> {
    let data = DataType::Array { base: DataType::from(Number::I16).into(), shape: [SAMPLES as u64].into() };
    let members =
        [("time", Number::I64.into()), ("length", Number::I32.into()), ("dt", Number::I16.into()), ("data", data)];
    let mut size = 0;
    let fields = members.map(|(name, dtype): (&str, DataType)| {
        size += dtype.size();
        Field { name: name.to_owned(), title: None, offset: size - dtype.size(), dtype }
    });
    let (mut bytes, mut time) = (Vec::with_capacity(RECORDS * size), 1_600_000_000_000_000_000_i64);
    for record in 0..RECORDS {
        time += if noise(record) < 0.1 { 20_000 } else { 200 };
        bytes.extend([&time.to_ne_bytes()[..], &(SAMPLES as i32).to_ne_bytes(), &10_i16.to_ne_bytes()].concat());
        for sample in 0..SAMPLES {
            let pulse = 90.0 * noise(record + 1) * (-(sample as f64 - 20.0).abs() / 3.0).exp();
            bytes.extend(((16_000.0 + 4.0 * noise(record * SAMPLES + sample) - pulse) as i16).to_ne_bytes());
        }
    }
    Values::from_bytes(DataType::Compound { size, fields: fields.into() }, vec![RECORDS as u64], &bytes)
}
