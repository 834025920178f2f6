//! Quantum Detectors Merlin: `STEM.hdr`, with its frames in `STEM.mib` or in `STEM1.mib`, `STEM2.mib` and so on.

mod frame_header;
mod group;
mod unpack;

use std::collections::BTreeMap;

use hyperslab_core::storage::{Entry, Location};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use super::{Head, setting, settings};
use crate::detect::several_scans;
use crate::listing::{files_beside, locations, read_text};
use crate::names::{has_ending, split_ending, without_number};
use crate::sequence::{Scan, Sequence};
use group::Group;

/// The files of one acquisition.
#[derive(Default)]
struct Acquisition {
    header: Option<Location>,
    parts: Vec<Entry>,
}

pub(crate) fn is_header(head: &Head) -> bool {
    head.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head.bytes).trim_ascii_start().starts_with(b"HDR,")
}

pub(crate) fn is_data(head: &Head) -> bool {
    head.bytes.starts_with(b"MQ1,")
}

fn stem(name: &str) -> String {
    split_ending(name).0.to_lowercase()
}

/// Sorts files into acquisitions, by stem. A `.mib` file belongs to the longest stem of a `.hdr` file that it extends by
/// digits only, so neither `scanRAW.mib` nor the `scan2.mib` of `scan2.hdr` is taken for a part of `scan`.
fn acquisitions(entries: Vec<Entry>) -> BTreeMap<String, Acquisition> {
    let headers = entries.iter().filter(|entry| has_ending(&entry.name, "hdr"));
    let headers: BTreeMap<_, _> = headers.map(|entry| (stem(&entry.name), entry.location.clone())).collect();
    let mut all = BTreeMap::<String, Acquisition>::new();
    for entry in entries.into_iter().filter(|entry| has_ending(&entry.name, "mib")) {
        let mut stem = stem(&entry.name);
        let shortest = without_number(&stem).len();
        stem.truncate((shortest..=stem.len()).rfind(|len| headers.contains_key(&stem[..*len])).unwrap_or(shortest));
        let new = |stem: &String| Acquisition { header: headers.get(stem).cloned(), parts: Vec::new() };
        all.entry(stem).or_insert_with_key(new).parts.push(entry);
    }
    all.values_mut().for_each(|acquisition| acquisition.parts.sort_by_cached_key(number));
    all
}

/// The number at the end of a file's stem.
fn number(file: &Entry) -> Option<u64> {
    let stem = split_ending(&file.name).0;
    stem[without_number(stem).len()..].parse().ok()
}

pub(crate) fn from_header(location: &Location, scan: &Scan) -> Result<Sequence> {
    let name = location.file_name();
    let start = split_ending(&name).0;
    let mut entries = files_beside(location, [format!("{start}.mib")])?;
    if entries.len() == 1 {
        entries = files_beside(location, (1..).map(|number| format!("{start}{number}.mib")))?;
    }
    let Some(acquisition) = acquisitions(entries).remove(&stem(&name)) else {
        let cause = format_args!("its frames are missing: neither {start}.mib nor {start}1.mib lies beside it");
        return Err(Error::new(ErrorKind::NotFound, cause));
    };
    Acquisition { header: Some(location.clone()), ..acquisition }.open(scan)
}

pub(crate) fn from_member(location: &Location, scan: &Scan) -> Result<Sequence> {
    let name = location.file_name();
    let own_stem = split_ending(&name).0;
    let entries = files_beside(location, [format!("{own_stem}.hdr")])?;
    if entries.len() == 1
        && let [header, _] = &files_beside(location, [format!("{}.hdr", without_number(own_stem))])?[..]
    {
        return from_header(&header.location, scan);
    }
    let has_it = |acquisition: &Acquisition| acquisition.parts.iter().any(|part| part.name.eq_ignore_ascii_case(&name));
    match acquisitions(entries).into_values().find(has_it) {
        Some(acquisition @ Acquisition { header: Some(_), .. }) => acquisition.open(scan),
        // With no header to tie them together, files that each start at frame 1 are acquisitions of their own.
        Some(Acquisition { parts, .. }) if !group::start_anew(location, &parts)? => {
            Acquisition { header: None, parts }.open(scan)
        }
        _ => from_list(std::slice::from_ref(location)),
    }
}

/// Opens the one acquisition among the files of a folder.
pub(crate) fn from_entries(entries: Vec<Entry>, scan: &Scan) -> Result<Sequence> {
    only(acquisitions(entries))?.open(scan)
}

/// Opens the files that a pattern matches. If they are a whole acquisition, its header gives the scan.
pub(crate) fn from_matches(mut matches: Vec<Entry>, scan: &Scan) -> Result<Sequence> {
    matches.retain(|entry| has_ending(&entry.name, "mib"));
    let names: Vec<String> = matches.iter().map(|entry| entry.location.file_name()).collect();
    let mut beside = acquisitions(files_beside(&matches[0].location, [])?);
    beside.retain(|_, acquisition| acquisition.parts.iter().any(|part| part.name == names[0]));
    let is_whole = |acquisition: &Acquisition| acquisition.parts.iter().map(|part| &part.name).eq(&names);
    let header = beside.into_values().find(is_whole).and_then(|acquisition| acquisition.header);
    Acquisition { header, parts: matches }.open(scan)
}

/// Takes the files as they are given: with no header, and whatever their frames are numbered.
pub(crate) fn from_list(files: &[Location]) -> Result<Sequence> {
    let group = Group::open(files)?;
    group.first_numbers()?;
    Ok(Sequence::new(group.record, group.members))
}

fn only(mut all: BTreeMap<String, Acquisition>) -> Result<Acquisition> {
    let name = |found: &Acquisition| found.header.as_ref().map_or(found.parts[0].name.clone(), Location::file_name);
    let names: Vec<String> = all.values().map(name).collect();
    let first = all.pop_first().filter(|_| all.is_empty());
    first.map(|(_, acquisition)| acquisition).ok_or_else(|| several_scans(names.iter().map(String::as_str)))
}

impl Acquisition {
    fn open(self, scan: &Scan) -> Result<Sequence> {
        let files = locations(self.parts);
        let (group, first_number, first_file) = if let Some((group, first_number)) = Group::open_series(&files)? {
            (group, first_number, files[0].to_string())
        } else {
            let mut group = Group::open(&files)?;
            let (first_number, first_file) = (group.put_in_order()?, group.members[0].object.to_string());
            (group, first_number, first_file)
        };
        let (mut attributes, mut nav_shape) = (Vec::new(), None);
        if let Some(header) = &self.header {
            attributes = settings(&read_text(header)?, ':');
            if scan.nav_shape.is_none() {
                nav_shape = scan_shape(&attributes).at(header)?;
            }
            if first_number > 1 && scan.sync_offset == 0 {
                return Err(Error::corrupt(format_args!(
                    "it starts with frame {first_number}, so the frames before it are missing; \
                     to leave their positions blank, give a sync offset of -{}",
                    first_number - 1
                ))
                .at(first_file));
            }
        }
        Ok(Sequence { nav_shape, attributes, ..Sequence::new(group.record, group.members) })
    }
}

fn scan_shape(settings: &[(String, String)]) -> Result<Option<Vec<u64>>> {
    let number = |key: &str| match setting(settings, key) {
        None | Some("") => Ok(0),
        Some(text) => text.parse::<u64>().map_err(|_| Error::corrupt(format_args!("{key} is {text:?}, not a count"))),
    };
    let (rows, columns) = (number("ScanY")?, number("ScanX")?);
    if rows > 0 && columns > 0 {
        return Ok(Some(vec![rows, columns]));
    }
    Ok(match (number("Frames in Acquisition (Number)")?, number("Frames per Trigger (Number)")?) {
        (0, _) => None,
        (frames, per_trigger) if frames.is_multiple_of(per_trigger) => Some(vec![frames / per_trigger, per_trigger]),
        (frames, _) => Some(vec![frames]),
    })
}
