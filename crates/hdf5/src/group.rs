//! A group as a node.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use hyperslab_core::Result;
use hyperslab_core::model::{Attributes, Dimension, Goal, GroupNode, NetcdfView, Node};

use crate::dataset::Dataset;
use crate::entity::Entity;
use crate::{limits, netcdf};

/// Cheap to clone.
#[derive(Clone)]
pub struct Group(Arc<Inner>);

pub struct Inner {
    pub entity: Entity,
    /// These follow the path as it was typed, with any kind of link as one step.
    pub name: String,
    parent: Option<Group>,
    /// Whether its names were asked for. Whoever then asks for a member usually goes on to the others.
    is_listed: AtomicBool,
}

impl Deref for Group {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Group {
    pub fn root(entity: Entity) -> Self {
        Self(Arc::new(Inner { entity, name: String::new(), parent: None, is_listed: false.into() }))
    }

    /// The group at an entity's own path in its file.
    pub fn holding(entity: &Entity) -> Result<Self> {
        match &entity.parent {
            Some(parent) => Self::holding(parent)?.below(&entity.name, entity.clone()),
            None => Ok(Self::root(entity.clone())),
        }
    }

    pub fn below(&self, name: &str, entity: Entity) -> Result<Self> {
        limits::check("levels of nested groups", self.lineage().count() as u64, limits::GROUP_DEPTH)?;
        Ok(Self(Arc::new(Inner { entity, name: name.to_owned(), parent: Some(self.clone()), is_listed: false.into() })))
    }

    /// This, its parent, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |group| group.parent.as_ref())
    }

    /// Whether both are clones of one value.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl GroupNode for Group {
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        netcdf::shown_names(&self.entity).inspect_ok(|_| self.is_listed.store(true, Relaxed)).boxed()
    }

    fn member<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Node>>> {
        async move {
            if self.is_listed.load(Relaxed) {
                self.entity.links().await?;
            }
            Ok(match netcdf::shown_member(&self.entity, name).await? {
                Some(entity) if entity.is_group() => Some(Node::Group(Arc::new(self.below(name, entity)?))),
                Some(entity) if entity.is_dataset() => {
                    let dialect = netcdf::dialect(&entity).await?;
                    Some(Node::Array(Arc::new(Dataset::open(entity, dialect).await?)))
                }
                _ => None,
            })
        }
        .boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        netcdf::shown_attributes(&self.entity).boxed()
    }

    fn dimensions(&self) -> BoxFuture<'_, Result<Vec<Dimension>>> {
        self.scale_dimensions().boxed()
    }

    fn netcdf_view(&self) -> BoxFuture<'_, Result<NetcdfView>> {
        netcdf::view(self).boxed()
    }

    fn scout<'a>(&'a self, goal: Goal<'a>) -> BoxFuture<'a, Result<()>> {
        crate::scout::scout(&self.entity, goal).boxed()
    }

    fn file_root(&self) -> Option<Node> {
        Some(Node::Group(Arc::new(Self::root(self.entity.file_root().clone()))))
    }

    fn identity(&self) -> Option<(u64, u64)> {
        Some(self.entity.identity())
    }
}
