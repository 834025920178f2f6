//! NetCDF-4's conventions on top of HDF5: what is bookkeeping, and what it means.

mod dimensions;
mod resized;
mod survey;
mod types;
mod unreadable;
mod view;

use futures::future::TryFutureExt;
use hyperslab_core::model::Attributes;
use hyperslab_core::{Result, try_join_eagerly};

pub use dimensions::axis_names;
pub use view::view;

use crate::attributes::StoredAttributes;
use crate::element::Dialect;
use crate::entity::Entity;
use crate::faults::unless_unreadable;
use crate::file::File;
use crate::links::Member;
use crate::message::datatype::{Class, Datatype};
use crate::message::layout::{Chunking, Layout};
use crate::message::link::Dense;
use crate::structure::header::{Header, Message, kind};
use crate::{links, sweep};

/// Attributes that only NetCDF's libraries write.
const MARKS: [&str; 4] = ["_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates"];
/// The attributes that tie datasets to their dimension scales.
const TIES: [&str; 2] = ["DIMENSION_LIST", "REFERENCE_LIST"];
/// How the `NAME` of a dataset begins that only stands for a dimension.
const NO_VARIABLE: &[u8] = b"This is a netCDF dimension but not a netCDF variable";
/// Put before the name of a variable that is named like a dimension without being its coordinate.
const NOT_COORDINATE: &str = "_nc4_non_coord_";
const MEMBERS_PER_TASK: usize = 128;
/// The first block of a dataset's header is seldom longer.
const USUAL_HEADER_LEN: u64 = 512;

fn is_marked(attributes: &StoredAttributes) -> bool {
    MARKS.iter().any(|name| attributes.get(name).is_some())
}

/// Whether an object is known to be NetCDF's. Files from before netCDF-C 4.4.1 may bear no mark.
async fn is_netcdf(entity: &Entity) -> Result<bool> {
    for entity in [entity, entity.file_root()] {
        if unless_unreadable(StoredAttributes::read(entity).await)?.is_some_and(|attributes| is_marked(&attributes)) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn dialect(dataset: &Entity) -> Result<Dialect> {
    if !matches!(dataset.datatype().await, Ok(Datatype { size: 1, class: Class::Text(_) })) {
        return Ok(Dialect::H5py);
    }
    // Unmarked NetCDF files still track creation order, which few others do.
    let is_character = dataset.header.tracks_order || Box::pin(is_netcdf(dataset)).await?;
    Ok(if is_character { Dialect::Characters } else { Dialect::H5py })
}

pub async fn shown_attributes(entity: &Entity) -> Result<Attributes> {
    let stored = StoredAttributes::read(entity).await?;
    let hides_ties = TIES.iter().any(|name| stored.get(name).is_some()) && is_netcdf(entity).await?;
    let is_hidden = |name: &str| MARKS.contains(&name) || (hides_ties && TIES.contains(&name));
    stored.values(entity, |one| !is_hidden(&one.name), |one| one.value(entity, Dialect::H5py).map_ok(Some)).await
}

async fn is_only_dimension(entity: &Entity) -> Result<bool> {
    if !entity.is_dataset() {
        return Ok(false);
    }
    // Such a dataset is never written, so attributes outside the header are seldom worth fetching.
    if !matches!(StoredAttributes::dense_storage(entity), Ok(None)) {
        let layout = entity.layout().await;
        if !matches!(
            layout,
            Ok(Layout::Contiguous { address: None, .. } | Layout::Chunked(Chunking { address: None, .. }))
        ) {
            return Ok(false);
        }
    }
    let attributes = unless_unreadable(StoredAttributes::read(entity).await)?;
    Ok(attributes.is_some_and(|all| all.get("NAME").is_some_and(|name| name.data.starts_with(NO_VARIABLE))))
}

/// What the messages of a header show.
#[derive(Default)]
struct Signs {
    is_dataset: bool,
    may_be_dimension: bool,
}

impl Signs {
    fn note(&mut self, file: &File, message: &Message<impl AsRef<[u8]>>) {
        let body = message.body.as_ref();
        self.is_dataset |= message.kind == kind::LAYOUT;
        self.may_be_dimension |= match message.kind {
            kind::CONTINUATION => true,
            kind::ATTRIBUTE => message.is_shared || body.windows(4).any(|text| text == b"NAME"),
            kind::ATTRIBUTE_INFO => !Dense::parse(body, file.widths(), 2).is_ok_and(|dense| dense.storage.is_none()),
            _ => false,
        };
    }

    fn show_data(&self) -> bool {
        self.is_dataset && !self.may_be_dimension
    }
}

/// Whether the start of a header shows a dataset that stands for no dimension. A damaged one is listed in any case, so
/// its checksum has no say.
fn starts_as_data(file: &File, start: &[u8]) -> bool {
    let mut signs = Signs::default();
    Header::skim(file, start, |message| signs.note(file, &message)).is_ok() && signs.show_data()
}

async fn is_surely_data(file: &File, address: u64) -> bool {
    let (mut signs, header) = (Signs::default(), Header::load(file, address).await);
    header.iter().flat_map(Header::messages).for_each(|message| signs.note(file, message));
    signs.show_data()
}

/// The names in a group. Only where NetCDF's bookkeeping can be among them are the members opened to leave it out.
pub async fn shown_names(group: &Entity) -> Result<Vec<String>> {
    if !links::tracks_order(&group.file, &group.header)? && !is_netcdf(group.file_root()).await? {
        return links::names(&group.file, &group.header).await;
    }
    let members = links::members(&group.file, &group.header).await?;
    let (file, is_large) = (&group.file, sweep::pays(&group.file, members.len()));
    let is_hidden = async |link: &Member| {
        let Some(address) = link.address else { return Ok(false) };
        if is_large && is_surely_data(file, address).await {
            return Ok(false);
        }
        let Some(member) = unless_unreadable(group.child(&link.name, address).await)? else { return Ok(false) };
        Ok::<_, hyperslab_core::Error>(!(member.is_group() || member.is_dataset()) || is_only_dimension(&member).await?)
    };
    let shown = if is_large {
        let addresses = members.iter().map(|link| link.address.unwrap_or(u64::MAX));
        let mut shown = sweep::sweep(file, addresses, USUAL_HEADER_LEN, |_, start| starts_as_data(file, start))?;
        let doubtful: Vec<usize> = (0..shown.len()).filter(|n| !shown[*n]).collect();
        let context = file.object.context();
        let settle = |some: &&[usize]| context.wait(try_join_eagerly(some.iter().map(|n| is_hidden(&members[*n]))));
        let hidden = context.map_parallel(&doubtful.chunks(MEMBERS_PER_TASK).collect::<Vec<_>>(), settle)?;
        doubtful.iter().zip(hidden.concat()).for_each(|(n, hidden)| shown[*n] = !hidden);
        shown
    } else {
        try_join_eagerly(members.iter().map(|link| is_hidden(link).map_ok(|hidden| !hidden))).await?
    };
    Ok(members.into_iter().zip(shown).filter(|(_, shown)| *shown).map(|(member, _)| member.name).collect())
}

/// The member of that name. A dimension gives way to the variable that shares its name.
pub async fn shown_member(group: &Entity, name: &str) -> Result<Option<Entity>> {
    match group.at_member(name).await? {
        Some(member) if is_only_dimension(&member).await? => group.at_member(&format!("{NOT_COORDINATE}{name}")).await,
        member => Ok(member),
    }
}
