//! All of a source as one flat list, for the jobs that take it whole: writing it as Zarr, and comparing it.
//!
//! Arrays appear as netCDF-C shows them, because that is what xarray reads. What it would hide is listed as well.

use std::collections::{HashMap, HashSet};

use futures::future::{join_all, try_join_all};
use hyperslab_core::model::{Attribute, Attributes, DataType, NetcdfView, Number, Variable};
use hyperslab_core::{Error, ErrorKind, Result, did_you_mean};
use hyperslab_zarr::is_zarr_group;

use crate::{Array, Group, Node};

/// The attributes that tie an HDF5 dataset to its dimension scales, which dimension names replace.
const TIES: [&str; 2] = ["DIMENSION_LIST", "REFERENCE_LIST"];
/// Those that make it a scale.
const OF_SCALES: [&str; 2] = ["CLASS", "NAME"];
/// netCDF-C puts this before the name of a variable that is named like a dimension without being its coordinate.
const NOT_COORDINATE: &str = "_nc4_non_coord_";

/// A group or an array.
pub(crate) struct Item {
    /// The names that lead to it from the top of the listing.
    pub names: Vec<String>,
    pub node: Node,
    pub dims: Option<Vec<String>>,
    /// As netCDF-C shows them.
    shown: Attributes,
    stored: Attributes,
    dropped: Vec<String>,
}

impl Item {
    pub fn new(names: Vec<String>, node: Node) -> Self {
        Self {
            names,
            node,
            dims: None,
            shown: Attributes::default(),
            stored: Attributes::default(),
            dropped: Vec::new(),
        }
    }

    pub fn array(&self) -> Option<&Array> {
        if let Node::Array(array) = &self.node { Some(array) } else { None }
    }

    pub fn attributes(&self) -> Vec<&(String, Result<Attribute>)> {
        let is_scale = self.stored.iter().any(|attribute| {
            matches!(attribute, (name, Ok(Attribute::Values(class)))
                if name == "CLASS" && class.text().is_some_and(|class| class == "DIMENSION_SCALE"))
        });
        let mut seen: HashSet<&str> = self.dropped.iter().map(String::as_str).chain(TIES).collect();
        seen.extend(OF_SCALES.iter().filter(|_| is_scale));
        self.shown.iter().chain(&*self.stored).filter(|(name, _)| seen.insert(name)).collect()
    }

    /// Fetches its attributes, and its dimension names if it has none yet.
    async fn complete(&mut self, is_in_netcdf_view: bool) -> Result<()> {
        let array = match &self.node {
            Node::Array(array) => array,
            Node::Group(group) => {
                self.stored = group.node.attributes().await.map_err(|error| group.blame(error))?;
                return Ok(());
            }
        };
        self.stored = array.node.attributes().await.map_err(|error| array.blame(error))?;
        if self.dims.is_none() {
            let rank = array.shape().map_or(1, <[u64]>::len);
            let dims = array.node.dims().await.map_err(|error| array.blame(error))?.filter(|dims| dims.len() == rank);
            // xarray opens no group in which an axis has no name.
            let made_up = self.names.last().filter(|_| is_in_netcdf_view || rank == 0);
            self.dims = dims.or_else(|| made_up.map(|name| (0..rank).map(|k| format!("{name}_dim_{k}")).collect()));
        }
        Ok(())
    }
}

/// `top` and all below it, parents first, without the paths in `drop`. `PATH@NAME` there leaves out an attribute.
pub(crate) fn list(top: &Node, drop: &[String]) -> Result<Vec<Item>> {
    let drop: Vec<&str> = drop.iter().map(|path| path.trim_matches('/')).collect();
    let is_dropped = |names: &[String]| (1..=names.len()).any(|len| drop.contains(&&*names[..len].join("/")));
    let (mut items, mut known) = (vec![Item::new(Vec::new(), top.clone())], Vec::new());
    let mut has_netcdf_view = false;
    if let Node::Group(group) = top {
        for (names, node) in walk(group)? {
            known.push(names.join("/"));
            if !is_dropped(&names) {
                let advice =
                    |error: Error| Error::new(error.kind(), format_args!("{error}; drop it to go on without it"));
                items.push(Item::new(names, node.map_err(advice)?));
            }
        }
        has_netcdf_view = !is_zarr_group(&*group.node);
        if has_netcdf_view {
            items = as_netcdf(group, items)?;
            known.extend(items.iter().map(|item| item.names.join("/")));
            items.retain(|item| !is_dropped(&item.names));
        }
    }
    let completed = try_join_all(items.iter_mut().map(|item| item.complete(has_netcdf_view)));
    top.location().context().wait(completed)?;
    for wanted in drop.iter().filter(|wanted| !known.iter().any(|path| path == **wanted)) {
        let owner = wanted.rsplit_once('@').and_then(|(path, name)| {
            let item = items.iter_mut().find(|item| item.names.join("/") == path)?;
            item.stored.iter().any(|(known, _)| known == name).then_some((item, name))
        });
        let Some((item, name)) = owner else {
            let hint = did_you_mean(wanted, known.iter().map(String::as_str));
            return Err(
                Error::new(ErrorKind::NoSuchKey, format!("there is no {wanted:?} to drop{hint}")).at(top.location())
            );
        };
        item.dropped.push(name.to_owned());
    }
    Ok(items)
}

/// [`Group::walk`] with names for paths. A damaged file can have a slash in a name, so paths are not simply split.
fn walk(top: &Group) -> Result<Vec<(Vec<String>, Result<Node>)>> {
    let (mut open, mut all) = (vec![(top.path_of(""), Vec::new())], Vec::new());
    for (path, node) in top.walk()? {
        while open.pop_if(|(prefix, _)| !path.starts_with(&*prefix)).is_some() {}
        let (prefix, above) = open.last().ok_or_else(|| Error::internal("a walk has left its group"))?;
        let names = [above, &[path[prefix.len()..].to_owned()][..]].concat();
        if let Ok(Node::Group(group)) = &node {
            open.push((group.path_of(""), names.clone()));
        }
        all.push((names, node));
    }
    Ok(all)
}

/// Puts netCDF-C's variables in the place of the arrays that they stand for.
fn as_netcdf(top: &Group, mut items: Vec<Item>) -> Result<Vec<Item>> {
    let view = async |item: &Item| match &item.node {
        Node::Group(group) => Some(group.node.netcdf_view().await.map_err(|error| group.blame(error))),
        Node::Array(_) => None,
    };
    let views = top.location().context().wait(async { Ok(join_all(items.iter().map(view)).await) })?;
    let (mut variables, mut dimensions) = (HashMap::new(), HashSet::new());
    for (item, view) in items.iter_mut().zip(views) {
        let Some(NetcdfView { variables: own, dimensions: named, attributes }) = view.transpose()? else { continue };
        item.shown = attributes;
        dimensions.extend(named.into_iter().map(|dimension| [&item.names, &[dimension.name][..]].concat()));
        variables
            .extend(own.into_iter().map(|variable| ([&item.names, &[variable.name.clone()][..]].concat(), variable)));
    }
    // A dimension without a variable is still a dataset in HDF5, and must not take the place of one with its name.
    let is_renamed = |names: &[String]| names.last().is_some_and(|name| name.starts_with(NOT_COORDINATE));
    items.sort_by_key(|item| !is_renamed(&item.names) || item.array().is_none());
    items.retain_mut(|item| {
        let (Node::Array(array), Some((name, above))) = (&item.node, item.names.split_last()) else { return true };
        let names = [above, &[name.strip_prefix(NOT_COORDINATE).unwrap_or(name).to_owned()][..]].concat();
        let Some(Variable { array: node, dims, attributes, .. }) = variables.remove(&names) else {
            return !dimensions.contains(&item.names);
        };
        // Outside NetCDF's own variables, h5py's enum is a boolean and its pair of floats is a complex number.
        let is_h5pys = matches!(array.dtype(), Ok(DataType::Bool | DataType::Number(Number::C64 | Number::C128)));
        let node =
            if is_h5pys && dims.iter().all(|dim| dim.starts_with("phony_dim_")) { array.node.clone() } else { node };
        (item.node, item.names, item.dims, item.shown) =
            (Node::Array(array.with_node(node)), names, Some(dims), attributes);
        true
    });
    items.sort_by_key(|item| item.names.len());
    Ok(items)
}
