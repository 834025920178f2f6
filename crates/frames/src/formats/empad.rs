//! EMPAD: an `.xml` file that describes a `.raw` file.

use hyperslab_core::model::{ByteOrder, Number, shape_text};
use hyperslab_core::storage::{Entry, Location};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};
use roxmltree::{Document, Node};

use super::Head;
use crate::detect::several_scans;
use crate::listing::{files_beside, read_text};
use crate::names::{has_ending, split_ending};
use crate::sequence::{Record, Scan, Sequence};

/// What an `.xml` file says.
struct Description {
    raw_name: String,
    /// Shapes of the scan, the most trusted first. Files exist in which each of them is wrong.
    claims: Vec<Vec<u64>>,
    attributes: Vec<(String, String)>,
}

/// Opens the `.xml` or the `.raw` file. `None` if this is neither.
pub(crate) fn open(location: &Location, head: &Head, scan: &Scan) -> Result<Option<Sequence>> {
    let name = location.file_name();
    if has_ending(&name, "raw") {
        let entries = files_beside(location, [])?;
        let described = described_in(&entries).find(|(_, found)| found.raw_name.eq_ignore_ascii_case(&name));
        let fits =
            |shape: &Vec<u64>| record().is_ok_and(|r| positions(shape).checked_mul(r.len()) == Some(head.object.len()));
        let by_name = || {
            let claims = vec![claim_of_name(&name).filter(fits)?];
            Some(Description { raw_name: name.clone(), claims, attributes: Vec::new() })
        };
        return described.map(|(_, found)| found).or_else(by_name).map(|found| found.open(location, scan)).transpose();
    }
    if !has_ending(&name, "xml") && !head.bytes.trim_ascii_start().starts_with(b"<root") {
        return Ok(None);
    }
    describe(location)?.map(|description| description.open_beside(location, scan)).transpose()
}

/// Opens the one scan among some files. `None` if there is none.
pub(crate) fn from_entries(entries: &[Entry], scan: &Scan) -> Result<Option<Sequence>> {
    let mut found: Vec<_> = described_in(entries).collect();
    if found.len() > 1 {
        return Err(several_scans(found.iter().map(|(entry, _)| entry.name.as_str())));
    }
    found.pop().map(|(entry, description)| description.open_beside(&entry.location, scan)).transpose()
}

/// Other programs leave `.xml` files too, so one that cannot be read is passed over.
fn described_in(entries: &[Entry]) -> impl Iterator<Item = (&Entry, Description)> {
    let candidates = entries.iter().filter(|entry| has_ending(&entry.name, "xml"));
    candidates.filter_map(|entry| Some((entry, describe(&entry.location).ok()??)))
}

fn describe(xml: &Location) -> Result<Option<Description>> {
    let text = read_text(xml)?;
    let document = Document::parse(text.trim()).map_err(|error| Error::corrupt(format_args!("bad XML: {error}")))?;
    let root = document.root_element();
    let Some(path) = child(root, "raw_file").and_then(|file| file.attribute("filename")) else { return Ok(None) };
    // The path is that of the machine which recorded the scan.
    let raw_name = path.rsplit(['/', '\\']).next().unwrap_or(path).trim().to_owned();
    let shape = |node: Option<Node<'_, '_>>, names: &[&str]| -> Option<Vec<u64>> {
        names.iter().map(|name| child(node?, name)?.text()?.trim().parse().ok()).collect()
    };
    let scan = |mode| root.children().find(|n| n.has_tag_name("scan_parameters") && n.attribute("mode") == Some(mode));
    let resolution = ["scan_resolution_y", "scan_resolution_x"];
    let claims = if child(root, "type").and_then(|kind| kind.text()).map(str::trim) == Some("series") {
        vec![shape(Some(root), &["count"]), shape(child(root, "scan_parameters"), &["series_count"])]
    } else {
        let (acquire, search) = (shape(scan("acquire"), &resolution), shape(scan("search"), &resolution));
        vec![claim_of_name(&raw_name), shape(Some(root), &["pix_y", "pix_x"]), acquire, search]
    };
    let mut attributes = Vec::new();
    for node in root.children().filter(Node::is_element) {
        let (name, text) = (node.tag_name().name().to_owned(), node.text().unwrap_or_default().trim());
        if !text.is_empty() && attributes.iter().all(|(known, _)| *known != name) && attributes.len() < 1000 {
            attributes.push((name, text.to_owned()));
        }
    }
    Ok(Some(Description { raw_name, claims: claims.into_iter().flatten().collect(), attributes }))
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.has_tag_name(name))
}

/// The rows and columns in a name such as `scan_x32_y64.raw`.
fn claim_of_name(name: &str) -> Option<Vec<u64>> {
    let stem = split_ending(name).0.to_ascii_lowercase();
    let (rest, rows) = stem.rsplit_once("_y")?;
    Some(vec![rows.parse().ok()?, rest.rsplit_once("_x")?.1.parse().ok()?])
}

fn positions(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |count, len| count.saturating_mul(*len))
}

/// Two rows that hold no pixels follow each frame.
fn record() -> Result<Record> {
    Ok(Record { footer: 2 * 128 * 4, ..Record::new(Number::F32, ByteOrder::Little, &[128, 128])? })
}

impl Description {
    fn open_beside(self, xml: &Location, scan: &Scan) -> Result<Sequence> {
        let entries = files_beside(xml, [self.raw_name.clone()])?;
        let exact = entries.iter().find(|entry| entry.name == self.raw_name);
        let Some(raw) = exact.or_else(|| entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(&self.raw_name)))
        else {
            let cause = format_args!("its frames are in {}, which is not beside it", self.raw_name);
            return Err(Error::new(ErrorKind::NotFound, cause).at(xml));
        };
        self.open(&raw.location, scan)
    }

    fn open(self, raw: &Location, scan: &Scan) -> Result<Sequence> {
        let record = record()?;
        let member = record.fill(raw.context().wait(raw.open())?, 0, 0)?;
        let nav_shape = self.claims.iter().find(|claim| positions(claim) == member.count).cloned();
        if nav_shape.is_none() && scan.nav_shape.is_none() && !self.claims.is_empty() {
            let mut claims: Vec<String> = self.claims.iter().map(|claim| shape_text(claim)).collect();
            claims.dedup();
            let (count, claims) = (member.count, claims.join(" or "));
            let cause = format!(
                "it holds {count} frames, but the scan is said to be {claims}; if it was aborted, give nav_shape"
            );
            return Err(Error::corrupt(cause)).at(raw);
        }
        Ok(Sequence { nav_shape, attributes: self.attributes, ..Sequence::new(record, vec![member]) })
    }
}
