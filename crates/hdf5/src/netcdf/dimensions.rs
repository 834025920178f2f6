//! The names and lengths of dimensions, which can depend on other groups.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future::{BoxFuture, FutureExt, try_join_all};
use hyperslab_core::model::{Dimension, phony_name};
use hyperslab_core::{ErrorKind, Result};

use super::survey::{Axis, Survey, Ties, Variable};
use crate::cache::Weigh;
use crate::entity::Entity;
use crate::group::Group;
use crate::{limits, paths};

/// netCDF-C's dimension ids. It gives them to all the scales of the file, parents first, and then to the phony
/// dimensions, children first.
#[derive(Default)]
struct Numbering {
    scales: HashMap<i64, (u64, u64)>,
    /// By the [`Group::key`] of their group.
    first_phony: HashMap<u64, usize>,
    next: i64,
}

/// The present length of each dimension of a group.
struct Lengths(Vec<u64>);

/// A group, and all below it.
struct Tree {
    group: Group,
    survey: Arc<Survey>,
    children: Vec<Tree>,
}

impl Weigh for Numbering {
    fn weight(&self) -> usize {
        48 * (self.scales.len() + self.first_phony.len())
    }
}

impl Weigh for Lengths {
    fn weight(&self) -> usize {
        size_of_val(&*self.0)
    }
}

impl Tree {
    fn read<'a>(group: Group, count: &'a AtomicU64) -> BoxFuture<'a, Result<Self>> {
        async move {
            limits::check("groups in NetCDF's view", count.fetch_add(1, Relaxed), limits::NETCDF_GROUPS)?;
            let survey = Survey::read(&group.entity).await?;
            let children = try_join_all(survey.groups.iter().map(|name| async {
                let child = group.entity.at_member(name).await?;
                match child.filter(|child| group.lineage().all(|above| above.entity.identity() != child.identity())) {
                    Some(child) => Self::read(group.below(name, child)?, count).await.map(Some),
                    None => Ok(None),
                }
            }));
            let children = children.await?.into_iter().flatten().collect();
            Ok(Self { group, survey, children })
        }
        .boxed()
    }

    fn parents_first<'a>(&'a self, all: &mut Vec<&'a Self>) {
        all.push(self);
        self.children.iter().for_each(|child| child.parents_first(all));
    }

    fn number_scales(&self, numbering: &mut Numbering) {
        for scale in self.survey.dimensions.iter().filter_map(|dimension| dimension.scale.as_ref()) {
            let id = scale.id.unwrap_or(numbering.next);
            numbering.scales.entry(id).or_insert(scale.identity);
            numbering.next = numbering.next.max(id.saturating_add(1));
        }
        self.children.iter().for_each(|child| child.number_scales(numbering));
    }

    fn number_phony(&self, numbering: &mut Numbering) {
        self.children.iter().for_each(|child| child.number_phony(numbering));
        numbering.first_phony.insert(self.group.key(), numbering.next as usize);
        let count = self.survey.dimensions.iter().filter(|dimension| dimension.scale.is_none()).count();
        numbering.next = numbering.next.saturating_add(count as i64);
    }
}

impl Group {
    /// Tells apart the paths to one group, because netCDF-C takes each for a group of its own.
    fn key(&self) -> u64 {
        let names: Vec<&str> = self.lineage().map(|group| &*group.name).collect();
        BuildHasherDefault::<DefaultHasher>::new().hash_one(names)
    }

    /// This walks the whole file, once.
    async fn numbering(&self) -> Result<Arc<Numbering>> {
        let root = self.lineage().last().unwrap_or(self);
        let load = async {
            let (tree, mut numbering) = (Tree::read(root.clone(), &AtomicU64::new(0)).await?, Numbering::default());
            tree.number_scales(&mut numbering);
            tree.number_phony(&mut numbering);
            Ok(numbering)
        };
        root.entity.file.cached(root.entity.address, 0, load).await
    }

    /// The group that defines the dimension of an axis in this group, and the dimension's place in its survey.
    async fn locate(&self, axis: Axis) -> Result<Option<(&Self, usize)>> {
        match axis {
            Axis::Own(place) => Ok(Some((self, Survey::read(&self.entity).await?.canonical(place)))),
            Axis::Unknown => Ok(None),
            Axis::Scale(_) => self.search(axis).await,
            Axis::Id(id) => match self.search(axis).await? {
                Some(found) => Ok(Some(found)),
                // Old files state ids only where they differ from the order of the scales.
                None => match self.numbering().await?.scales.get(&id) {
                    Some(identity) => self.search(Axis::Scale(*identity)).await,
                    None => Ok(None),
                },
            },
        }
    }

    async fn search(&self, axis: Axis) -> Result<Option<(&Self, usize)>> {
        let lineage: Vec<_> = self.lineage().collect();
        // Most dimensions are in the group itself. If not, all the groups above are read together.
        for groups in [&lineage[..1], &lineage[1..]] {
            let surveys = try_join_all(groups.iter().map(|group| Survey::read(&group.entity))).await?;
            for (group, survey) in groups.iter().zip(surveys) {
                let mut scales = survey.dimensions.iter().map_while(|dimension| dimension.scale.as_ref());
                if let Some(place) =
                    scales.position(|s| axis == Axis::Scale(s.identity) || Some(axis) == s.id.map(Axis::Id))
                {
                    return Ok(Some((group, survey.canonical(place))));
                }
            }
        }
        Ok(None)
    }

    /// An unlimited dimension is as long as the longest variable that has it, here or in a group below.
    async fn lengths(&self, survey: &Survey) -> Result<Arc<Lengths>> {
        let load = async {
            let mut lens: Vec<u64> = survey.dimensions.iter().map(|d| if d.unlimited { 0 } else { d.len }).collect();
            let (tree, mut all) = (Tree::read(self.clone(), &AtomicU64::new(0)).await?, Vec::new());
            tree.parents_first(&mut all);
            for Tree { group, survey: below, .. } in all {
                for Variable { axes, shape, .. } in &below.variables {
                    for k in 0..axes.len() {
                        if let Some((owner, place)) = group.locate(axes[k]).await?
                            && owner.is(self)
                            && survey.dimensions[place].unlimited
                        {
                            lens[place] = lens[place].max(shape[k]);
                        }
                    }
                }
            }
            Ok(Lengths(lens))
        };
        self.entity.file.cached(self.entity.address, self.key(), load).await
    }

    pub(super) async fn dimension(&self, survey: &Survey, place: usize) -> Result<Dimension> {
        let dimension = &survey.dimensions[place];
        let (mut len, unlimited) = (dimension.len, dimension.unlimited);
        let name = if let Some(scale) = &dimension.scale {
            if unlimited {
                len = self.lengths(survey).await?.0[place];
            }
            scale.name.clone()
        } else {
            let (numbering, scales) =
                (self.numbering().await?, survey.dimensions.partition_point(|d| d.scale.is_some()));
            // A path that goes round in a circle is not in the numbering.
            let first = numbering.first_phony.get(&self.key()).copied().unwrap_or(numbering.next as usize);
            phony_name(first + place - scales)
        };
        Ok(Dimension { name, len, unlimited })
    }

    /// The dimensions that this group's scales define.
    pub async fn scale_dimensions(&self) -> Result<Vec<Dimension>> {
        let survey = Survey::read(&self.entity).await?;
        // A damaged member may be a scale, or the longest variable of one.
        if let Some((name, cause)) = survey.unreadable.iter().find(|(_, cause)| cause.kind() == ErrorKind::Corrupt) {
            return Err(cause.clone().at(name));
        }
        let count = survey.dimensions.partition_point(|dimension| dimension.scale.is_some());
        try_join_all((0..count).map(|place| self.dimension(&survey, place))).await
    }

    /// The dimension of one axis of a variable in this group.
    pub(super) async fn dimension_of(&self, variable: &Variable, k: usize) -> Result<Dimension> {
        let len = variable.shape[k];
        let name = match (self.locate(variable.axes[k]).await?, variable.axes[k]) {
            (Some((owner, place)), _) => {
                let dimension = owner.dimension(&*Survey::read(&owner.entity).await?, place).await?;
                if dimension.len == len || dimension.unlimited && dimension.len > len {
                    return Ok(dimension);
                }
                None
            }
            (None, Axis::Scale((file, at))) if file == self.entity.file.identity => {
                scale_name(&self.entity, at).await?
            }
            (None, _) => None,
        };
        // netCDF-C cuts the values to fit a scale that is too short, and fails on the rest: a scale that is too long,
        // in no group above, or missing.
        Ok(Dimension { name: name.unwrap_or_else(|| made_up(variable.name(), k)), len, unlimited: false })
    }
}

async fn scale_name(near: &Entity, address: u64) -> Result<Option<String>> {
    Ok(paths::try_find(near, address).await?.and_then(|path| Some(path.rsplit_once('/')?.1.to_owned())))
}

fn made_up(variable: &str, k: usize) -> String {
    format!("{variable}_dim_{k}")
}

/// The names of a dataset's axes, if any has a scale. An axis without one gets a name that is the dataset's alone.
pub async fn axis_names(dataset: &Entity, rank: usize) -> Result<Option<Vec<String>>> {
    let ties = Ties::read(dataset, rank).await?;
    let name_of = async |k: usize| -> Result<Option<String>> {
        if let Some(address) = ties.scales.as_ref().and_then(|scales| scales[k]) {
            return scale_name(dataset, address).await;
        }
        match (&ties.ids, &dataset.parent) {
            (Some(ids), Some(parent)) if !ties.is_scale || rank > 1 => {
                let group = Group::holding(parent)?;
                let Some((owner, place)) = group.locate(Axis::Id(ids[k])).await? else { return Ok(None) };
                Ok(Survey::read(&owner.entity).await?.dimensions[place].scale.as_ref().map(|scale| scale.name.clone()))
            }
            _ => Ok((ties.is_scale && k == 0).then(|| dataset.name.clone())),
        }
    };
    let names = try_join_all((0..rank).map(&name_of)).await?;
    if rank == 0 && super::is_netcdf(dataset).await? {
        return Ok(Some(Vec::new()));
    }
    let has_names = names.iter().any(Option::is_some);
    let names = names.into_iter().enumerate().map(|(k, name)| name.unwrap_or_else(|| made_up(&dataset.name, k)));
    Ok(has_names.then(|| names.collect()))
}
