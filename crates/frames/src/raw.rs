//! Files whose layout the user states.

use hyperslab_core::model::{ByteOrder, DataType, Node};
use hyperslab_core::storage::{Entry, Location, Object, Series};
use hyperslab_core::{Error, ErrorKind, Result};

use crate::listing::{expand, files_in, in_natural_order, is_pattern, locations, names};
use crate::names::check_numbering;
use crate::sequence::{Record, Scan, Sequence};

/// The layout of raw files. Lengths are in bytes, and may be any number.
#[derive(Clone, Debug)]
pub struct RawLayout {
    /// The type of a pixel.
    pub dtype: DataType,
    /// The order of a pixel's bytes.
    pub order: ByteOrder,
    /// The shape of a frame.
    pub sig_shape: Vec<u64>,
    /// At the start of each file.
    pub file_header: u64,
    /// Before each frame.
    pub frame_header: u64,
    /// After each frame.
    pub frame_footer: u64,
    /// At the end of each file.
    pub file_footer: u64,
}

impl RawLayout {
    /// Frames back to back, of a type given by NumPy's code or name, such as `<u2`.
    pub fn new(dtype: &str, sig_shape: &[u64]) -> Result<Self> {
        let ((dtype, order), sig_shape) = (DataType::from_code(dtype)?, sig_shape.to_vec());
        Ok(Self { dtype, order, sig_shape, file_header: 0, frame_header: 0, frame_footer: 0, file_footer: 0 })
    }
}

/// The files of a group.
#[derive(Clone, Copy, Debug)]
pub enum Files<'a> {
    /// One file, or those of a folder or a pattern in natural order.
    At(&'a Location),
    /// These files, in this order.
    Listed(&'a [Location]),
}

/// Opens raw files as one array of shape `nav_shape + sig_shape`.
pub fn open_raw(files: Files<'_>, layout: &RawLayout, scan: &Scan) -> Result<Node> {
    if !matches!(layout.dtype, DataType::Number(_)) {
        return Err(Error::invalid(format_args!(
            "pixels are integers, floats or complex numbers, not {}",
            layout.dtype
        )));
    }
    let record = Record::new(layout.dtype.clone(), layout.order, &layout.sig_shape)?;
    let record = Record { header: layout.frame_header, footer: layout.frame_footer, ..record };
    let (files, strays) = match files {
        Files::Listed(files) => (files.to_vec(), None),
        Files::At(location) => match location.context().wait(location.open_unless_folder()) {
            Ok(Some(object)) => return sequence(record, layout, vec![object])?.into_node(scan),
            other => {
                let entries = members(location, other.err())?;
                let strays = check_numbering(&names(&entries))?;
                (locations(entries), strays)
            }
        },
    };
    let series = if (layout.file_header, layout.file_footer) == (0, 0) { Series::open(&files)? } else { None };
    let objects = match series.filter(|series| series.lens().all(|len| len.is_multiple_of(record.len()))) {
        Some(series) => vec![series.into_object()],
        None => Location::open_all(&files)?,
    };
    Sequence { strays, ..sequence(record, layout, objects)? }.into_node(scan)
}

fn sequence(record: Record, layout: &RawLayout, objects: Vec<Object>) -> Result<Sequence> {
    if objects.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "there are no files to take frames from"));
    }
    let members = objects.into_iter().map(|object| record.fill(object, layout.file_header, layout.file_footer));
    let members = members.collect::<Result<_>>()?;
    Ok(Sequence::new(record, members))
}

/// The files of a folder, or of what could not be opened as a file.
fn members(location: &Location, failure: Option<Error>) -> Result<Vec<Entry>> {
    match failure {
        None => files_in(location).map(in_natural_order),
        Some(_) if is_pattern(location) => expand(location),
        // An object store has no folders, only keys that start alike.
        Some(error) if error.kind() == ErrorKind::NotFound => {
            files_in(location).map(in_natural_order).map_err(|_| error)
        }
        Some(error) => Err(error),
    }
}
