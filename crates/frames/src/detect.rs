//! From a file, a folder, a pattern or a list to the format that describes its frames.

use hyperslab_core::model::Node;
use hyperslab_core::storage::{Entry, Location, Object};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use crate::formats::{Head, blo, empad, mib, mrc, npy, seq, tvips};
use crate::listing::{expand, files_in, in_natural_order, locations, names, side_by_side};
use crate::names::{are_one_series, check_numbering, has_ending, some_of};
use crate::sequence::{Scan, Sequence};

/// Opens a header, or any member of a group. `None` if the file is in none of the detector formats.
pub fn open_file(location: &Location, object: &Object, scan: &Scan) -> Result<Option<Node>> {
    let head = location.context().wait(Head::read(object.clone()))?;
    let sequence = if mib::is_header(&head) {
        Some(mib::from_header(location, scan)?)
    } else if mib::is_data(&head) {
        Some(mib::from_member(location, scan)?)
    } else if has_ending(&location.file_name(), "tvips") {
        Some(tvips::from_member(location)?)
    } else if let Some(sequence) = location.context().wait(on_its_own(location, &head))? {
        Some(sequence)
    } else {
        empad::open(location, &head, scan)?
    };
    sequence.map(|sequence| sequence.into_node(scan)).transpose()
}

/// The frames of a file that needs no other.
async fn on_its_own(location: &Location, head: &Head) -> Result<Option<Sequence>> {
    let sequence = if npy::is_npy(head) {
        npy::open(head).await
    } else if blo::is_blo(head) {
        blo::open(head).await
    } else if seq::is_seq(head) {
        seq::open(location, head).await
    } else if mrc::is_mrc(location, head) {
        mrc::open(location, head).await
    } else {
        return Ok(None);
    };
    sequence.map(Some).at(location)
}

/// Opens the one scan in a folder. `None` if it holds no file of the detector formats.
pub fn open_folder(folder: &Location, scan: &Scan) -> Result<Option<Node>> {
    let entries = files_in(folder)?;
    if entries.iter().any(|entry| has_ending(&entry.name, "mib")) {
        return mib::from_entries(entries, scan)?.into_node(scan).map(Some);
    }
    let entries = in_natural_order(entries);
    let with = |endings: &[&str]| -> Vec<Entry> {
        entries.iter().filter(|entry| endings.iter().any(|ending| has_ending(&entry.name, ending))).cloned().collect()
    };
    if let Some(sequence) = empad::from_entries(&entries, scan)? {
        return sequence.into_node(scan).map(Some);
    }
    // Results and corrections are saved beside a scan in the later of these formats.
    let kinds = [&["tvips"][..], &["seq"], &["blo"], &mrc::ENDINGS, &["npy"]];
    let Some(mut files) = kinds.into_iter().map(with).find(|files| !files.is_empty()) else { return Ok(None) };
    if files.iter().any(|file| mrc::is_movie(&file.name)) {
        files.retain(|file| mrc::is_movie(&file.name));
    }
    if !are_one_series(&names(&files)) || (files.len() > 1 && mrc::is_movie(&files[0].name)) {
        return Err(several_scans(names(&files).into_iter()));
    }
    open_entries(files, scan).map(Some)
}

/// Opens the files that a pattern matches, in natural order.
pub fn open_pattern(pattern: &Location, scan: &Scan) -> Result<Node> {
    let entries = expand(pattern)?;
    if entries.iter().any(|entry| has_ending(&entry.name, "mib")) {
        return mib::from_matches(entries, scan)?.into_node(scan);
    }
    if let Some(sequence) = empad::from_entries(&entries, scan)? {
        return sequence.into_node(scan);
    }
    open_entries(entries, scan)
}

fn open_entries(entries: Vec<Entry>, scan: &Scan) -> Result<Node> {
    if let [Entry { location, .. }] = &entries[..] {
        let object = location.context().wait(location.open())?;
        return open_file(location, &object, scan)?.ok_or_else(|| no_frames(location));
    }
    let strays = check_numbering(&names(&entries))?;
    Sequence { strays, ..joined(&locations(entries))? }.into_node(scan)
}

/// Opens just these files, in this order.
pub fn open_files(files: &[Location], scan: &Scan) -> Result<Node> {
    joined(files)?.into_node(scan)
}

fn joined(files: &[Location]) -> Result<Sequence> {
    let first = files.first().ok_or_else(|| Error::new(ErrorKind::NotFound, "the list of files is empty"))?;
    if mib::is_data(&first.context().wait(async { Head::read(first.open().await?).await })?) {
        return mib::from_list(files);
    }
    if has_ending(&first.file_name(), "tvips") {
        return tvips::from_list(files);
    }
    let open = async |file: &Location| {
        on_its_own(file, &Head::read(file.open().await?).await?).await?.ok_or_else(|| no_frames(file))
    };
    let mut sequences = side_by_side(first, files, open)?.into_iter();
    let mut whole = sequences.next().ok_or_else(|| no_frames(first))?;
    sequences.try_for_each(|sequence| whole.append(sequence))?;
    Ok(whole)
}

pub(crate) fn several_scans<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Error {
    Error::invalid(format_args!("there are several scans here; name one of {}", some_of(names)))
}

fn no_frames(file: &Location) -> Error {
    let cause = "only MIB, TVIPS, MRC, SEQ, BLO and NPY files open as a group; for raw frames give their type and \
                 shape (open_raw, or --dtype and --sig-shape)";
    Error::new(ErrorKind::Unsupported, cause).at(file)
}
