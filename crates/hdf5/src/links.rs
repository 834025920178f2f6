//! The links of a group, in any of the three ways that groups store them.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::future::{try_join, try_join_all};
use hyperslab_core::Result;

use crate::cache::Weigh;
use crate::cursor::{little_endian, lookup3, name_text};
use crate::file::File;
use crate::message::link::{Dense, Link, Table, Target};
use crate::structure::btree1::{self, Kind};
use crate::structure::btree2::Tree;
use crate::structure::fractal_heap::FractalHeap;
use crate::structure::header::{Header, kind};
use crate::structure::local_heap::LocalHeap;
use crate::structure::search::{check_distinct, everything};
use crate::sweep;

const LEAF: &str = "symbol table node";
/// A full symbol table node, unless the file was made with other settings.
const USUAL_SYMBOLS: usize = 8;
const CACHED_TABLE: u32 = 1;
const SOFT_LINK: u32 = 2;

/// All the links of a group.
pub struct Links {
    /// In creation order if that is tracked, and else by name.
    pub all: Vec<Link>,
    /// The places in `all`, if that is in another order. Like the next, it is made when it is first needed.
    by_name: OnceLock<Vec<usize>>,
    /// The addresses of hard links with their places in `all`, sorted.
    by_address: OnceLock<Vec<(u64, usize)>>,
    pub tracks_order: bool,
}

impl Weigh for Links {
    fn weight(&self) -> usize {
        self.all.iter().map(|link| size_of::<Link>() + 40 + link.name.len()).sum()
    }
}

impl Links {
    pub async fn read(file: &File, address: u64, header: &Header) -> Result<Arc<Self>> {
        let load = async {
            let mut all: Vec<Link> = collect(file, header, None).await?;
            let tracks_order = tracks_order(file, header)?;
            sort(&mut all, tracks_order, |link| (link.creation_order, &link.name));
            Ok(Self { all, by_name: OnceLock::new(), by_address: OnceLock::new(), tracks_order })
        };
        file.cached(address, 0, load).await
    }

    pub fn named(&self, name: &str) -> Option<&Link> {
        if !self.tracks_order {
            return self.all.get(self.all.binary_search_by_key(&name, |link| &link.name).ok()?);
        }
        let by_name = self.by_name.get_or_init(|| {
            let mut places: Vec<usize> = (0..self.all.len()).collect();
            places.sort_by_key(|n| &self.all[*n].name);
            places
        });
        Some(&self.all[by_name[by_name.binary_search_by_key(&name, |n| &self.all[*n].name).ok()?]])
    }

    /// The first name of the object at `address`.
    pub fn name_of(&self, address: u64) -> Option<&str> {
        let by_address = self.by_address.get_or_init(|| {
            let hard =
                |(n, link): (usize, &Link)| if let Target::Hard(at) = link.target { Some((at, n)) } else { None };
            let mut places: Vec<_> = self.all.iter().enumerate().filter_map(hard).collect();
            places.sort_unstable();
            places
        });
        let (found, n) = by_address.get(by_address.partition_point(|link| link.0 < address))?;
        (*found == address).then(|| &*self.all[*n].name)
    }
}

/// A listing keeps whole links, or only as much of them as it needs. In a large group that halves its time.
impl From<Link> for String {
    fn from(link: Link) -> Self {
        link.name
    }
}

pub struct Member {
    pub name: String,
    creation_order: u64,
    /// Of its header, if the link is hard.
    pub address: Option<u64>,
}

impl From<Link> for Member {
    fn from(Link { name, creation_order, target, .. }: Link) -> Self {
        Self { name, creation_order, address: if let Target::Hard(address) = target { Some(address) } else { None } }
    }
}

/// The names, sorted.
pub async fn names(file: &File, header: &Header) -> Result<Vec<String>> {
    let mut names: Vec<String> = collect(file, header, None).await?;
    names.sort();
    Ok(names)
}

/// In the order of [`Links::all`].
pub async fn members(file: &File, header: &Header) -> Result<Vec<Member>> {
    let (mut members, tracks_order) = (collect::<Member>(file, header, None).await?, tracks_order(file, header)?);
    sort(&mut members, tracks_order, |member| (member.creation_order, &member.name));
    Ok(members)
}

fn sort<T>(links: &mut [T], tracks_order: bool, order_and_name: impl Fn(&T) -> (u64, &str)) {
    if tracks_order {
        links.sort_by_key(|link| order_and_name(link).0);
    } else {
        links.sort_by(|a, b| order_and_name(a).1.cmp(order_and_name(b).1));
    }
}

pub fn tracks_order(file: &File, header: &Header) -> Result<bool> {
    Ok(info(file, header)?.is_some_and(|info| info.tracks_order))
}

/// Looks for one link through the group's index, without listing the others.
pub async fn search(file: &File, header: &Header, name: &str) -> Result<Option<Link>> {
    Ok(collect::<Link>(file, header, Some(name.as_bytes())).await?.into_iter().find(|link| link.name == name))
}

fn info(file: &File, header: &Header) -> Result<Option<Dense>> {
    header.find(kind::LINK_INFO).map(|message| Dense::parse(&message.body, file.widths(), 8)).transpose()
}

/// All the links, or some among which is the one `wanted`.
pub async fn collect<T: From<Link> + Send>(file: &File, header: &Header, wanted: Option<&[u8]>) -> Result<Vec<T>> {
    match (info(file, header)?, header.find(kind::SYMBOL_TABLE)) {
        (Some(Dense { storage: Some((heap, index)), .. }), _) => dense(file, heap, index, wanted).await,
        (None, Some(table)) => {
            symbol_table(file, Table::parse(&mut file.cursor(&table.body, "symbol table"))?, wanted).await
        }
        _ => header.all(kind::LINK).map(|message| Link::parse(&message.body, file.widths()).map(T::from)).collect(),
    }
}

async fn dense<T: From<Link> + Send>(file: &File, heap: u64, index: u64, wanted: Option<&[u8]>) -> Result<Vec<T>> {
    let hash = wanted.map(|name| u64::from(lookup3(name)));
    let by_hash = |record: &[u8]| match hash {
        Some(hash) => little_endian(&record[..record.len().min(4)]).cmp(&hash),
        None => everything(record),
    };
    let (heap, records) = indexed(file, heap, index, by_hash).await?;
    let mut links = Vec::with_capacity(records.iter().len());
    let keep = |link: &[u8]| Link::parse(link, file.widths()).map(|link| links.push(link.into()));
    heap.for_each_object(file, records.iter().map(id_in), keep).await?;
    Ok(links)
}

/// The heap id that follows the hash of a name.
fn id_in(record: &[u8]) -> &[u8] {
    record.get(4..).unwrap_or_default()
}

/// Records of one length, one after another.
pub struct Records {
    bytes: Vec<u8>,
    len: usize,
}

impl Records {
    pub fn iter(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.len)
    }
}

/// A heap, and the records of its index that `place` wants. They are read side by side.
pub async fn indexed(
    file: &File,
    heap: u64,
    index: u64,
    place: impl Fn(&[u8]) -> std::cmp::Ordering + Sync,
) -> Result<(Arc<FractalHeap>, Records)> {
    let heap = async {
        let heap = FractalHeap::open(file, heap).await?;
        heap.read_ahead(file).await.map(|()| heap)
    };
    let records = async {
        let (tree, mut bytes) = (Tree::open(file, index).await?, Vec::new());
        let keep = |record: &[u8]| {
            bytes.extend_from_slice(record);
            Ok(())
        };
        tree.search(file, &place, keep).await?;
        Ok(Records { bytes, len: tree.record_len })
    };
    try_join(heap, records).await
}

pub async fn symbol_table<T: From<Link> + Send>(
    file: &File,
    Table { tree, heap }: Table,
    wanted: Option<&[u8]>,
) -> Result<Vec<T>> {
    let (widths, mut leaves) = (file.widths(), Vec::new());
    let keys = (Kind::Group, widths.length);
    let names = if let Some(wanted) = wanted {
        // The root is asked for now, so that a server sends it along with the names.
        let (names, _) = try_join(LocalHeap::for_search(file, heap), file.read_up_to(tree, 1)).await?;
        let failure = OnceLock::new();
        let by_name = |key: &[u8]| {
            names.text(little_endian(key)).map_err(|error| failure.set(error)).unwrap_or_default().cmp(wanted)
        };
        btree1::search(file, tree, keys, &by_name, keep_in(&mut leaves)).await?;
        failure.into_inner().map_or(Ok(()), Err)?;
        check_distinct(leaves.iter().copied())?;
        names
    } else {
        // A server sends the leaves along with the names.
        let tree = async {
            btree1::search(file, tree, keys, &everything, keep_in(&mut leaves)).await?;
            check_distinct(leaves.iter().copied())?;
            try_join_all(leaves.iter().filter(|_| file.object.link().is_some()).map(|leaf| leaf_start(file, *leaf)))
                .await
        };
        try_join(LocalHeap::read(file, heap), tree).await?.0
    };
    let parse = |leaf: &[u8]| -> Result<Vec<T>> {
        let entries = file.cursor(leaf, LEAF).take(leaf_len(file, leaf)?)?[8..].chunks(entry_len(file));
        let mut links = Vec::with_capacity(entries.len());
        for entry in entries {
            links.push(symbol(file, entry, &names)?.into());
        }
        Ok(links)
    };
    let mut swept = Vec::new().into_iter();
    if sweep::pays(file, leaves.len()) {
        swept =
            sweep::sweep(file, leaves.iter().copied(), usual_leaf_len(file), |_, leaf| parse(leaf).ok())?.into_iter();
    }
    let mut links = Vec::new();
    for leaf in leaves {
        if let Some(parsed) = swept.next().flatten() {
            links.extend(parsed);
            continue;
        }
        let start = leaf_start(file, leaf).await?;
        links.extend(parse(&file.complete(leaf, &start, leaf_len(file, &start)? as u64).await?)?);
    }
    Ok(links)
}

fn leaf_len(file: &File, start: &[u8]) -> Result<usize> {
    Ok(8 + file.cursor(start, LEAF).signature(b"SNOD\x01")?.skip(1)?.size(2)? * entry_len(file))
}

fn usual_leaf_len(file: &File) -> u64 {
    (8 + USUAL_SYMBOLS * entry_len(file)) as u64
}

fn keep_in(leaves: &mut Vec<u64>) -> impl FnMut(&[u8], u64) -> Result<()> {
    |_, leaf| {
        leaves.push(leaf);
        Ok(())
    }
}

fn entry_len(file: &File) -> usize {
    file.widths().length + file.widths().address + 24
}

async fn leaf_start(file: &File, address: u64) -> Result<Bytes> {
    file.read_up_to(address, usual_leaf_len(file)).await
}

fn symbol(file: &File, entry: &[u8], names: &LocalHeap) -> Result<Link> {
    let mut cursor = file.cursor(entry, LEAF);
    let (name, mut address) = (name_text(names.text(cursor.length()?)?), cursor.clone());
    let cached = cursor.skip(file.widths().address)?.u32()?;
    let target = match cached {
        SOFT_LINK => Target::Soft(name_text(names.text(cursor.skip(4)?.uint(4)?)?)),
        _ => Target::Hard(address.address()?),
    };
    let table = if cached == CACHED_TABLE { Table::parse(cursor.skip(4)?).ok() } else { None };
    Ok(Link { name, creation_order: 0, target, table })
}
