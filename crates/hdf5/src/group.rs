//! A group as a node.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::Result;
use hyperslab_core::model::{Attributes, GroupNode, Node};

use crate::dataset::Dataset;
use crate::entity::Entity;
use crate::netcdf;

pub struct Group(pub Entity);

/// `None` for a named type.
pub async fn node_of(entity: Entity) -> Result<Option<Node>> {
    if entity.is_dataset() {
        let dialect = netcdf::dialect(&entity).await?;
        return Ok(Some(Node::Array(Arc::new(Dataset::open(entity, dialect).await?))));
    }
    Ok(entity.is_group().then(|| Node::Group(Arc::new(Group(entity)))))
}

impl GroupNode for Group {
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        netcdf::shown_names(&self.0).boxed()
    }

    fn member<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Node>>> {
        async move {
            match netcdf::shown_member(&self.0, name).await? {
                Some(entity) => node_of(entity).await,
                None => Ok(None),
            }
        }
        .boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        netcdf::shown_attributes(&self.0).boxed()
    }

    fn identity(&self) -> Option<(u64, u64)> {
        Some(self.0.identity())
    }
}
