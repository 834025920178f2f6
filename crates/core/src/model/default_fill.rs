//! What NetCDF, classic or not, writes where a variable without `_FillValue` was given no value.

use super::Number;

impl Number {
    /// The element in native byte order, if NetCDF has this type.
    pub fn netcdf_fill(self) -> Option<Vec<u8>> {
        const FLOAT: f32 = 9.969_21e36;
        Some(match self {
            Self::I8 => (i8::MIN + 1).to_ne_bytes().into(),
            Self::I16 => (i16::MIN + 1).to_ne_bytes().into(),
            Self::I32 => (i32::MIN + 1).to_ne_bytes().into(),
            Self::I64 => (i64::MIN + 2).to_ne_bytes().into(),
            Self::U8 | Self::U16 | Self::U32 => vec![u8::MAX; self.size()],
            Self::U64 => (u64::MAX - 1).to_ne_bytes().into(),
            Self::F32 => FLOAT.to_ne_bytes().into(),
            Self::F64 => f64::from(FLOAT).to_ne_bytes().into(),
            Self::F16 | Self::C64 | Self::C128 => return None,
        })
    }
}
