//! The frames of some files as one sequence, and how that is laid over a scan.

use std::sync::Arc;

use hyperslab_core::codec::Chain;
use hyperslab_core::model::{Attribute, ByteOrder, DataType, MAX_RANK, Node, Values, byte_len, c_strides, shape_text};
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result, ResultExt};

use crate::array::FrameArray;

/// More positions without a frame than this are taken for a mistake: it is a whole scan of 4096 x 4096.
const MOST_BLANKS: u64 = 1 << 24;

/// Where frames lie in the scan. It overrides what the files say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scan {
    /// The shape of the scan.
    pub nav_shape: Option<Vec<u64>>,
    /// Position `i` of the scan, in C order, shows stored frame `i + sync_offset`.
    pub sync_offset: i64,
}

/// How each frame is stored.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub dtype: DataType,
    pub order: ByteOrder,
    pub shape: Vec<u64>,
    /// Bytes between neighbouring pixels along each axis, once decoded.
    pub strides: Vec<u64>,
    /// Bytes before, of and after the pixels.
    pub header: u64,
    pub pixels: u64,
    pub footer: u64,
    /// For packed pixels. It takes the bytes from the pixels of one frame to the end of those of a later one.
    pub codec: Option<Chain>,
}

/// The frames of one file.
pub(crate) struct Member {
    pub object: Object,
    /// The byte at which its first record starts.
    pub start: u64,
    pub count: u64,
}

pub(crate) struct Sequence {
    pub record: Record,
    pub members: Vec<Member>,
    /// What the files say of the scan.
    pub nav_shape: Option<Vec<u64>>,
    pub attributes: Vec<(String, String)>,
    /// Says which of the files are not named like the others, if any.
    pub strays: Option<String>,
    pub notes: Vec<String>,
}

impl Record {
    /// Plain pixels in C order, with nothing around them.
    pub(crate) fn new(dtype: impl Into<DataType>, order: ByteOrder, shape: &[u64]) -> Result<Self> {
        let dtype = dtype.into();
        let pixels = byte_len(shape, dtype.size()).map_err(|error| Error::invalid(error.cause()))?;
        let strides = c_strides(shape, dtype.size() as u64);
        Ok(Self { dtype, order, shape: shape.to_vec(), strides, header: 0, pixels, footer: 0, codec: None })
    }

    pub(crate) fn len(&self) -> u64 {
        self.header.saturating_add(self.pixels).saturating_add(self.footer)
    }

    /// The frames of a file that is whole records between a header and a footer of these lengths.
    pub(crate) fn fill(&self, object: Object, header: u64, footer: u64) -> Result<Member> {
        let (len, record) = (object.len(), self.len());
        if self.pixels == 0 {
            return Err(Error::invalid(format_args!("frames of shape {} have no pixels", shape_text(&self.shape))));
        }
        let body = len.saturating_sub(header).saturating_sub(footer);
        if body > 0 && body.is_multiple_of(record) {
            return Ok(Member { object, start: header, count: body / record });
        }
        let parts = [(self.header, "frame header"), (self.pixels, "pixels"), (self.footer, "frame footer")];
        let parts: Vec<_> =
            parts.iter().filter(|part| part.0 > 0).map(|(len, what)| format!("{len} of {what}")).collect();
        let around = if header == 0 && footer == 0 {
            String::new()
        } else {
            format!(", after a file header of {header} and a file footer of {footer},")
        };
        let cause = match len {
            0 => format!("the file is empty (0 bytes), but each frame takes {record} bytes"),
            _ => format!(
                "its {len} bytes{around} are {} frames of {record} bytes ({}) and {} bytes more; \
                 the file is cut short, or it has another layout",
                body / record,
                parts.join(", "),
                body % record
            ),
        };
        Err(Error::corrupt(cause).at(object))
    }

    /// The frames of a file that says how many it has.
    pub(crate) fn take(&self, object: Object, start: u64, count: u64) -> Result<Member> {
        object.check_range(&(start..start.saturating_add(count.saturating_mul(self.len()))))?;
        Ok(Member { object, start, count })
    }

    fn describe(&self) -> String {
        let order = if self.order == ByteOrder::Big && self.dtype.size() > 1 { "big-endian " } else { "" };
        format!("{order}{} frames of shape {} in {} bytes", self.dtype, shape_text(&self.shape), self.len())
    }
}

impl Sequence {
    pub(crate) fn new(record: Record, members: Vec<Member>) -> Self {
        Self { record, members, nav_shape: None, attributes: Vec::new(), strays: None, notes: Vec::new() }
    }

    pub(crate) fn count(&self) -> u64 {
        self.members.iter().fold(0, |sum, member| sum.saturating_add(member.count))
    }

    /// Puts the frames of another file after these. Scans are joined along their first axis if the others agree.
    pub(crate) fn append(&mut self, mut other: Self) -> Result<()> {
        let (ours, theirs) = (&self.record, &other.record);
        let layout = |r: &Record| (r.dtype.clone(), r.order, r.shape.clone(), r.strides.clone(), r.header, r.footer);
        if layout(ours) != layout(theirs) {
            let (first, ours, theirs) = (&self.members[0].object, ours.describe(), theirs.describe());
            let cause = format_args!("it holds {theirs}, but {first} holds {ours}, or lays them out in another way");
            return Err(Error::invalid(cause).at(&other.members[0].object));
        }
        self.nav_shape = match (self.nav_shape.as_deref(), other.nav_shape.as_deref()) {
            (Some([a, rest @ ..]), Some([b, other_rest @ ..])) if rest == other_rest => {
                Some([&[a.saturating_add(*b)], rest].concat())
            }
            _ => None,
        };
        self.members.append(&mut other.members);
        self.notes.append(&mut other.notes);
        Ok(())
    }

    /// Lays the frames over the scan.
    pub(crate) fn into_node(mut self, scan: &Scan) -> Result<Node> {
        let (count, offset) = (self.count(), scan.sync_offset);
        let nav_shape = scan.nav_shape.clone().or(self.nav_shape.take()).unwrap_or_else(|| vec![count]);
        let shape = [&nav_shape[..], &self.record.shape].concat();
        if shape.len() > MAX_RANK {
            return Err(Error::unsupported(format_args!("more than {MAX_RANK} dimensions")));
        }
        if scan.nav_shape.as_ref().is_some_and(|given| given.contains(&0)) {
            return Err(Error::invalid(format_args!("a scan of shape {} has no positions", shape_text(&nav_shape))));
        }
        if offset != 0 && offset.unsigned_abs() >= count {
            return Err(Error::invalid(format_args!("a sync offset of {offset} is too large for {count} frames")));
        }
        let sizes = byte_len(&shape, self.record.dtype.size()).and_then(|_| byte_len(&nav_shape, 1));
        let positions = sizes.map_err(|error| Error::invalid(error.cause()))?;
        let (dropped, leading) = (offset.max(0) as u64, offset.min(0).unsigned_abs().min(positions));
        let shown = (count - dropped).min(positions - leading);
        let (blank, unused, nav_text) = (positions - shown, count - shown, shape_text(&nav_shape));
        if blank > MOST_BLANKS {
            let cause = format_args!("a scan of shape {nav_text} is far too large for {count} frames; check nav_shape");
            return Err(Error::invalid(cause));
        }
        let found = match offset {
            0 => format!("there are {count} frames"),
            _ => format!("there are {count} frames and the sync offset is {offset}"),
        };
        if let Some(strays) = self.strays.take() {
            if unused > dropped {
                return Err(Error::invalid(format_args!(
                    "{found}, which is too many for a scan {nav_text}, and {strays}; give a narrower pattern, or a list"
                )));
            }
            self.notes.push(strays);
        }
        if blank > 0 {
            let note =
                format!("{blank} of the {positions} positions of the scan {nav_text} are blank and read as zeros");
            self.notes.push(format!("{note}: {found}"));
        }
        if unused > 0 {
            self.notes
                .push(format!("{unused} frames are unused: {found}, for a scan {nav_text} of {positions} positions"));
        }
        let attribute = |(name, text): (String, String)| {
            let value = Values::from_text(text).map(Attribute::Values).at(&name);
            (name, value)
        };
        let attributes = std::mem::take(&mut self.attributes).into_iter().map(attribute).collect();
        Ok(Node::Array(Arc::new(FrameArray::new(self, nav_shape, leading..leading + shown, dropped, attributes))))
    }
}
