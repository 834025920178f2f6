//! A name in a group, and what it stands for.

use hyperslab_core::Result;

use crate::cursor::{Cursor, Widths, name_text};

#[derive(Clone, Debug)]
pub struct Link {
    pub name: String,
    pub creation_order: u64,
    pub target: Target,
    /// A copy, which may be stale, of where the target keeps its own links.
    pub table: Option<Table>,
}

/// The addresses of an old group's B-tree and of the heap of its names.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub tree: u64,
    pub heap: u64,
}

impl Table {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        Ok(Self { tree: cursor.address()?, heap: cursor.address()? })
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    /// The address of an object header.
    Hard(u64),
    Soft(String),
    External {
        file: String,
        path: String,
    },
    /// A class of link that only its writer's code can follow.
    UserDefined(u8),
}

impl Link {
    pub fn is_hard(&self) -> bool {
        matches!(self.target, Target::Hard(_))
    }

    #[inline]
    pub fn parse(bytes: &[u8], widths: Widths) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, widths, "link");
        cursor.version(1..=1)?;
        let flags = cursor.flags(0x1f)?;
        let width_if = |flag: u8, width: usize| if flags & flag != 0 { width } else { 0 };
        let (class, creation_order) = (cursor.uint(width_if(0x08, 1))? as u8, cursor.uint(width_if(0x04, 8))?);
        let name = name_text(cursor.skip(width_if(0x10, 1))?.counted(1 << (flags & 3))?);
        let target = match class {
            0 => Target::Hard(cursor.address()?),
            1 => Target::Soft(name_text(cursor.counted(2)?)),
            // Its length is followed by a version and flags, of which there are none yet.
            64 if cursor.skip(2)?.u8()? == 0 => {
                Target::External { file: name_text(cursor.text(1)?), path: name_text(cursor.text(1)?) }
            }
            _ => Target::UserDefined(class),
        };
        Ok(Self { name, creation_order, target, table: None })
    }
}

/// The link info or attribute info message, which are alike.
pub struct Dense {
    pub tracks_order: bool,
    /// The addresses of the fractal heap and of the index of names, unless all is in the header.
    pub storage: Option<(u64, u64)>,
}

impl Dense {
    /// `order_width` is 8 for links and 2 for attributes.
    pub fn parse(bytes: &[u8], widths: Widths, order_width: usize) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, widths, "link or attribute info");
        cursor.version(0..=0)?;
        let tracks_order = cursor.flags(0x03)? & 1 != 0;
        let heap = cursor.skip(if tracks_order { order_width } else { 0 })?.optional_address()?;
        Ok(Self { tracks_order, storage: heap.map(|heap| cursor.address().map(|index| (heap, index))).transpose()? })
    }
}
