//! A group as the netCDF-C library shows it, in which every axis has a name.

use std::sync::Arc;

use futures::future::{try_join, try_join_all, try_join3};

use super::{ArrayNode, Attributes, Dimension, GroupNode, Node};
use crate::Result;

/// What [`GroupNode::netcdf_view`] gives.
pub struct NetcdfView<A = Arc<dyn ArrayNode>> {
    /// In netCDF-C's order.
    pub variables: Vec<Variable<A>>,
    /// Those that the group itself defines. Its variables may also use those of the groups above.
    pub dimensions: Vec<Dimension>,
    /// The group's attributes, without bookkeeping.
    pub attributes: Attributes,
}

/// An array in a [`NetcdfView`].
pub struct Variable<A = Arc<dyn ArrayNode>> {
    /// Its name in NetCDF, which need not be that of a member.
    pub name: String,
    /// Its elements, in the shape that netCDF-C reports: fill values make it as long as its unlimited dimensions.
    pub array: A,
    /// The name of each axis.
    pub dims: Vec<String>,
    /// Its attributes, without bookkeeping.
    pub attributes: Attributes,
}

impl NetcdfView {
    /// The view of a group that has nothing to hide. Axes without names share a `phony_dim_N` where their lengths agree.
    pub async fn of_members(group: &(impl GroupNode + ?Sized)) -> Result<Self> {
        let (names, mut dimensions, attributes) =
            try_join3(group.names(), group.dimensions(), group.attributes()).await?;
        let members = try_join_all(names.iter().map(|name| group.member(name))).await?;
        let arrays = names.into_iter().zip(members).filter_map(|(name, member)| match member {
            Some(Node::Array(array)) if array.info().shape.is_some() => Some((name, array)),
            _ => None,
        });
        let arrays: Vec<_> = arrays.collect();
        let details = try_join_all(arrays.iter().map(|(_, array)| try_join(array.dims(), array.attributes()))).await?;
        let mut phony = Vec::new();
        let variables = arrays.into_iter().zip(details).map(|((name, array), (dims, attributes))| {
            let dims =
                dims.unwrap_or_else(|| phony_names(array.info().shape.as_deref().unwrap_or_default(), &mut phony));
            Variable { name, array, dims, attributes }
        });
        let variables = variables.collect();
        dimensions.extend(phony.into_iter().enumerate().map(|(n, len)| Dimension {
            name: phony_name(n),
            len,
            unlimited: false,
        }));
        Ok(Self { variables, dimensions, attributes })
    }
}

/// What netCDF-C calls a dimension that it has made up.
pub fn phony_name(number: usize) -> String {
    format!("phony_dim_{number}")
}

/// `known` holds the length of each phony dimension so far. No array takes one twice.
fn phony_names(shape: &[u64], known: &mut Vec<u64>) -> Vec<String> {
    let mut taken = Vec::new();
    for len in shape {
        let number = (0..known.len()).find(|n| known[*n] == *len && !taken.contains(n)).unwrap_or(known.len());
        if number == known.len() {
            known.push(*len);
        }
        taken.push(number);
    }
    taken.into_iter().map(phony_name).collect()
}
