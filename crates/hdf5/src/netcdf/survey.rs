//! What netCDF-C learns from the members of one group: its dimensions, and what each variable says of its axes.

use std::sync::Arc;

use futures::future::try_join;
use hyperslab_core::model::Attribute;
use hyperslab_core::{Error, ErrorKind, Result, try_join_eagerly};

use super::types::{is_user_defined, is_variable_type, knows_its_types};
use super::{NO_VARIABLE, NOT_COORDINATE};
use crate::attributes::StoredAttributes;
use crate::cache::Weigh;
use crate::cursor::{before_nul, damaged};
use crate::element::{Dialect, addresses};
use crate::entity::Entity;
use crate::faults::unless_unreadable;
use crate::message::datatype::Datatype;
use crate::message::link::Link;

#[derive(Default)]
pub struct Survey {
    /// The dimension scales, and then the phony dimensions.
    pub dimensions: Vec<Dimension>,
    pub variables: Vec<Variable>,
    /// The names of the members that are groups.
    pub groups: Vec<String>,
    /// The named types, and the user-defined types of the variables.
    pub types: Vec<Datatype>,
    /// The members that cannot be opened, by name.
    pub unreadable: Vec<(String, Error)>,
}

pub struct Dimension {
    /// `None` for a phony dimension.
    pub scale: Option<Scale>,
    pub len: u64,
    pub unlimited: bool,
}

pub struct Scale {
    pub name: String,
    pub identity: (u64, u64),
    pub id: Option<i64>,
}

pub struct Variable {
    pub link: String,
    pub shape: Vec<u64>,
    pub axes: Vec<Axis>,
}

/// How an axis names its dimension.
#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    /// By its place in the same survey.
    Own(usize),
    Id(i64),
    /// By the identity of its scale.
    Scale((u64, u64)),
    Unknown,
}

/// What a dataset's attributes say about dimensions.
#[derive(Default)]
pub struct Ties {
    pub is_scale: bool,
    is_only_dimension: bool,
    id: Option<i64>,
    /// The dimension id of each axis.
    pub ids: Option<Vec<i64>>,
    /// The address of each axis' scale. Of several, netCDF-C takes the last.
    pub scales: Option<Vec<Option<u64>>>,
}

struct Member {
    identity: (u64, u64),
    shape: Vec<u64>,
    unlimited: Vec<bool>,
    /// `None` if it cannot be read, which shows when the elements are asked for.
    datatype: Option<Datatype>,
    knows_its_types: bool,
    ties: Ties,
}

enum Kind {
    Group,
    Dataset(Member),
    Type(Datatype),
    Unreadable(Error),
    Other,
}

impl Weigh for Survey {
    fn weight(&self) -> usize {
        200 * (self.dimensions.len()
            + self.variables.len()
            + self.groups.len()
            + self.unreadable.len()
            + 4 * self.types.len())
    }
}

impl Variable {
    pub fn name(&self) -> &str {
        self.link.strip_prefix(NOT_COORDINATE).filter(|name| !name.is_empty()).unwrap_or(&self.link)
    }
}

impl Ties {
    pub async fn read(dataset: &Entity, rank: usize) -> Result<Self> {
        let all = StoredAttributes::read(dataset).await?;
        let integers = async |name: &str| {
            let Some(attribute) = all.get(name) else { return Ok(None) };
            let Attribute::Values(values) = attribute.value(dataset, Dialect::H5py).await? else { return Ok(None) };
            Ok(values.to_f64().map(|ids| ids.into_iter().map(|id| id as i64).collect::<Vec<_>>()))
        };
        let scales = async {
            let Some(list) = all.get("DIMENSION_LIST") else { return Ok(None) };
            let scales = addresses(&dataset.file, &list.datatype(&dataset.file).await?, &list.data, rank).await?;
            Ok(scales.map(|scales| scales.into_iter().map(|attached| attached.last().copied()).collect::<Vec<_>>()))
        };
        let is_scale = rank > 0 && all.get("CLASS").is_some_and(|class| before_nul(&class.data) == b"DIMENSION_SCALE");
        let id = unless_unreadable(integers("_Netcdf4Dimid").await)?.flatten();
        Ok(Self {
            is_scale,
            is_only_dimension: is_scale && all.get("NAME").is_some_and(|name| name.data.starts_with(NO_VARIABLE)),
            id: id.and_then(|id| id.first().copied()).filter(|id| *id >= 0),
            ids: unless_unreadable(integers("_Netcdf4Coordinates").await)?.flatten().filter(|ids| ids.len() == rank),
            scales: unless_unreadable(scales.await)?.flatten().filter(|scales| scales.len() == rank),
        })
    }
}

impl Survey {
    /// The place of the dimension that stands for the one at `place`: of links to one scale with an id, the last.
    pub fn canonical(&self, place: usize) -> usize {
        let key = |dimension: &Dimension| dimension.scale.as_ref().and_then(|scale| Some((scale.identity, scale.id?)));
        let own = key(&self.dimensions[place]);
        own.and_then(|_| self.dimensions.iter().rposition(|other| key(other) == own)).unwrap_or(place)
    }

    pub async fn read(group: &Entity) -> Result<Arc<Self>> {
        group.file.cached(group.address, 0, Self::load(group)).await
    }

    async fn load(group: &Entity) -> Result<Self> {
        let Some(links) = unless_unreadable(group.links().await)? else { return Ok(Self::default()) };
        let kinds = try_join_eagerly(links.all.iter().map(|link| kind_of(group, link))).await?;
        let (mut survey, mut datasets) = (Self::default(), Vec::new());
        for (link, kind) in links.all.iter().zip(kinds) {
            match kind {
                Kind::Group => survey.groups.push(link.name.clone()),
                Kind::Dataset(member) => {
                    let own = survey.add_scale(&link.name, &member);
                    if !member.ties.is_only_dimension && survey.accept_type(&member) {
                        datasets.push((link.name.clone(), own, member));
                    }
                }
                Kind::Type(datatype) => survey.types.push(datatype),
                Kind::Unreadable(cause) => survey.unreadable.push((link.name.clone(), cause)),
                Kind::Other => {}
            }
        }
        for (link, own, member) in datasets {
            let axes = survey.axes_of(&member, own);
            survey.variables.push(Variable { link, shape: member.shape, axes });
        }
        Ok(survey)
    }

    fn accept_type(&mut self, member: &Member) -> bool {
        let Some(datatype) = &member.datatype else { return true };
        let is_accepted = is_variable_type(datatype, &|inner| member.knows_its_types || self.types.contains(inner));
        if is_accepted && is_user_defined(datatype) && !self.types.contains(datatype) {
            self.types.push(datatype.clone());
        }
        is_accepted
    }

    /// The place of the dimension that a dataset stands for, if it is a scale.
    fn add_scale(&mut self, name: &str, member: &Member) -> Option<usize> {
        member.ties.is_scale.then(|| {
            let scale = Scale { name: name.to_owned(), identity: member.identity, id: member.ties.id };
            let len = if member.ties.is_only_dimension && member.unlimited[0] { 0 } else { member.shape[0] };
            self.add(Some(scale), len, member.unlimited[0])
        })
    }

    fn add(&mut self, scale: Option<Scale>, len: u64, unlimited: bool) -> usize {
        // To netCDF-C a length of zero means unlimited.
        self.dimensions.push(Dimension { scale, len, unlimited: unlimited || len == 0 });
        self.dimensions.len() - 1
    }

    fn axes_of(&mut self, member: &Member, own: Option<usize>) -> Vec<Axis> {
        let rank = member.shape.len();
        match (own, &member.ties.ids, &member.ties.scales) {
            (Some(own), ..) if rank == 1 => vec![Axis::Own(own)],
            (_, Some(ids), _) => ids.iter().copied().map(Axis::Id).collect(),
            (Some(own), ..) => (0..rank).map(|k| if k == 0 { Axis::Own(own) } else { Axis::Unknown }).collect(),
            (.., Some(scales)) if scales.first().is_some_and(Option::is_some) => scales
                .iter()
                .map(|scale| scale.map_or(Axis::Unknown, |at| Axis::Scale((member.identity.0, at))))
                .collect(),
            // An axis takes the first dimension of this group that fits it and that its array does not have yet.
            _ => member.shape.iter().zip(&member.unlimited).fold(Vec::new(), |mut axes, (&len, &unlimited)| {
                let fits = |n: &usize| (self.dimensions[*n].len, self.dimensions[*n].unlimited) == (len, unlimited);
                let known = (0..self.dimensions.len()).filter(fits).find(|n| !axes.contains(&Axis::Own(*n)));
                axes.push(Axis::Own(known.unwrap_or_else(|| self.add(None, len, unlimited))));
                axes
            }),
        }
    }
}

/// What cannot be opened is set aside, so that it does not hide the rest of its group.
async fn kind_of(group: &Entity, link: &Link) -> Result<Kind> {
    let inspect = async {
        if !group.links().await?.named(&link.name).is_some_and(|found| std::ptr::eq(found, link)) {
            return Err(damaged("group", "two of its members have this name"));
        }
        let Some(entity) = group.follow(link).await? else { return Ok(Kind::Other) };
        if entity.is_group() {
            return Ok(Kind::Group);
        }
        if !entity.is_dataset() {
            return Ok(unless_unreadable(entity.datatype().await)?.map_or(Kind::Other, Kind::Type));
        }
        let dataspace = entity.current_dataspace().await?;
        let Some(shape) = dataspace.shape else { return Ok(Kind::Other) };
        let datatype = async { unless_unreadable(entity.datatype().await) };
        let (ties, datatype) = try_join(Ties::read(&entity, shape.len()), datatype).await?;
        let unlimited = dataspace.max_shape.iter().map(Option::is_none).collect();
        let (identity, knows_its_types) = (entity.identity(), knows_its_types(&entity));
        Ok(Kind::Dataset(Member { identity, shape, unlimited, datatype, knows_its_types, ties }))
    };
    inspect.await.or_else(|error: Error| match error.kind() {
        ErrorKind::Corrupt | ErrorKind::Unsupported => Ok(Kind::Unreadable(error)),
        ErrorKind::NotFound | ErrorKind::PermissionDenied if !link.is_hard() => Ok(Kind::Unreadable(error)),
        _ => Err(error),
    })
}
