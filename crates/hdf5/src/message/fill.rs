//! What a dataset holds where nothing was written.

use bytes::Bytes;
use hyperslab_core::Result;

use crate::cursor::{Cursor, Widths};

const WHAT: &str = "fill value";
const NEVER: u8 = 1;

#[derive(Default)]
pub struct Fill {
    /// A stored element. Without one, the value is all zero bytes.
    pub value: Option<Bytes>,
    /// The value is declared but not used, and h5py reads zeros.
    pub is_never_written: bool,
}

impl Fill {
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Widths::default(), WHAT);
        let (time, is_defined) = if cursor.version(1..=3)? < 3 {
            (cursor.skip(1)?.u8()?, cursor.u8()? != 0)
        } else {
            cursor.flags(0x3f).map(|flags| (flags >> 2 & 3, flags & 0x20 != 0))?
        };
        let value = if is_defined { Self::parse_old(&bytes.slice(cursor.position()..))?.value } else { None };
        Ok(Self { value, is_never_written: time == NEVER })
    }

    /// The message of HDF5 1.4, which is only a size and a value.
    pub fn parse_old(bytes: &Bytes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Widths::default(), WHAT);
        let len = usize::try_from(cursor.u32()?.cast_signed()).unwrap_or(0);
        let value = Some(bytes.slice_ref(cursor.take(len)?)).filter(|value| !value.is_empty());
        Ok(Self { value, is_never_written: false })
    }
}
