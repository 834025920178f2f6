//! MRC stacks and maps, with the scan that Direct Electron's software describes beside them.

use hyperslab_core::model::{ByteOrder, Number};
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result};

use super::{Head, setting, settings};
use crate::listing::text_of;
use crate::names::has_ending;
use crate::sequence::{Record, Sequence};

pub(crate) const ENDINGS: [&str; 7] = ["mrc", "mrcs", "map", "st", "ali", "rec", "ccp4"];
const MOVIE: &str = "_movie.mrc";
/// Marks the header fields that IMOD and SerialEM add.
const IMOD_STAMP: i32 = 1_146_047_817;

/// Old files have no mark, so their name must say it.
pub(crate) fn is_mrc(location: &Location, head: &Head) -> bool {
    let name = location.file_name();
    head.field(208).is_ok_and(|mark| mark == *b"MAP ") || ENDINGS.iter().any(|ending| has_ending(&name, ending))
}

/// Whether this is how Direct Electron's software names the frames, among the other images that it saves.
pub(crate) fn is_movie(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(MOVIE)
}

pub(crate) async fn open(location: &Location, head: &Head) -> Result<Sequence> {
    // Without a stamp, a mode or a width that is huge in one order is the sign of the other.
    let big = match head.field(212)? {
        [0x11] => true,
        [0x44] => false,
        _ => head.u32(12)? > 0xFFFF || (head.u32(12)? == 0 && head.u16(0)? == 0 && head.u16(4)? == 0),
    };
    let number = |at| head.field(at).map(if big { i32::from_be_bytes } else { i32::from_le_bytes });
    let len = |at| {
        let len = number(at)?;
        u64::try_from(len).map_err(|_| Error::corrupt(format_args!("its MRC header gives a length of {len}")))
    };
    let pixel = match number(12)? {
        0 if number(152)? == IMOD_STAMP && number(156)? & 1 == 0 => Number::U8,
        0 => Number::I8,
        1 => Number::I16,
        2 => Number::F32,
        4 => Number::C64,
        6 => Number::U16,
        12 => Number::F16,
        mode => return Err(Error::unsupported(format_args!("MRC mode {mode}"))),
    };
    let record = Record::new(pixel, if big { ByteOrder::Big } else { ByteOrder::Little }, &[len(4)?, len(0)?])?;
    if record.pixels == 0 {
        return Err(Error::corrupt("its MRC header gives frames with no pixels"));
    }
    let member = record.take(head.object.clone(), 1024 + len(92)?, len(8)?)?;
    let attributes = movie_settings(location).await?;
    let nav_shape = raster(&attributes).filter(|[rows, columns]| rows.checked_mul(*columns) == Some(member.count));
    Ok(Sequence { nav_shape: nav_shape.map(Vec::from), attributes, ..Sequence::new(record, vec![member]) })
}

/// What `X_info.txt` says, if this is `X_movie.mrc`.
async fn movie_settings(location: &Location) -> Result<Vec<(String, String)>> {
    let name = location.file_name();
    let Some(folder) = location.parent().filter(|_| is_movie(&name)) else { return Ok(Vec::new()) };
    match text_of(&folder.child(&format!("{}_info.txt", &name[..name.len() - MOVIE.len()]))?).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(Vec::new()),
        text => Ok(settings(&text?, '=')),
    }
}

fn raster(settings: &[(String, String)]) -> Option<[u64; 2]> {
    let value = |key: &str| setting(settings, &format!("Scan - {key}"));
    let region = if value("ROI Enable") == Some("Enable") { "ROI " } else { "" };
    let is_raster = |key: &str| value(key).is_none_or(|kind| kind == "Raster");
    let size = |axis: &str| value(&format!("{region}Size {axis}"))?.parse().ok();
    (value("Enable")? == "Enable" && is_raster("Type") && is_raster(&format!("{region}Type")))
        .then_some([size("Y")?, size("X")?])
}
