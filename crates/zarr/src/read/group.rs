//! Groups, and opening a store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::{BoxFuture, FutureExt, join_all, ready};
use hyperslab_core::context::lock;
use hyperslab_core::model::{Attributes, GroupNode, NetcdfView, Node};
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result};

use super::{ZarrArray, documents};
use crate::format::metadata::{Consolidated, Document};
use crate::format::{Version, attributes, key};

struct Store {
    root: Location,
    version: Version,
    consolidated: Option<Consolidated>,
    /// What a server has sent, by path.
    fetched: Mutex<HashMap<String, Document>>,
}

struct ZarrGroup {
    store: Arc<Store>,
    path: String,
    attributes: Attributes,
}

/// The group or array in a folder, or `None` if the folder is not Zarr.
///
/// Consolidated metadata can be out of date, so it is used only where it saves requests to a server.
pub async fn open(folder: &Location) -> Result<Option<Node>> {
    let Some((root, consolidated)) = documents::read_root(folder, folder.local_path().is_none()).await? else {
        return Ok(None);
    };
    let store = Store { root: folder.clone(), version: root.version, consolidated, fetched: Mutex::default() };
    Arc::new(store).node(String::new(), &root).map(Some)
}

/// Whether a group is one that [`open`] gave, or lies below one.
pub fn is_zarr_group(group: &dyn GroupNode) -> bool {
    (group as &dyn std::any::Any).is::<ZarrGroup>()
}

impl Store {
    fn node(self: &Arc<Self>, path: String, document: &Document) -> Result<Node> {
        if document.is_array {
            return Ok(Node::Array(Arc::new(ZarrArray::new(self.root.child(&path)?, document)?)));
        }
        let attributes = attributes::from_json(&document.attributes, None);
        Ok(Node::Group(Arc::new(ZarrGroup { store: self.clone(), path, attributes })))
    }

    async fn document(&self, path: &str) -> Result<Option<Document>> {
        if let Some(copies) = &self.consolidated {
            return copies.get(path).cloned().transpose();
        }
        let known = lock(&self.fetched).get(path).cloned();
        if known.is_some() {
            return Ok(known);
        }
        let document = documents::read(&self.root.child(path)?, self.version).await?;
        if let Some(document) = document.as_ref().filter(|_| self.root.local_path().is_none()) {
            lock(&self.fetched).insert(path.to_owned(), document.clone());
        }
        Ok(document)
    }
}

impl ZarrGroup {
    async fn list(&self) -> Result<Vec<String>> {
        if let Some(copies) = &self.store.consolidated {
            let prefix = key(&self.path, "");
            let below = copies.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
            return Ok(below.filter(|name| is_name(name)).map(str::to_owned).collect());
        }
        let entries = self.store.root.child(&self.path)?.list().await.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => Error::unsupported("listing a store over HTTP without consolidated metadata"),
            _ => error,
        })?;
        let folders = entries.into_iter().filter(|entry| entry.is_folder && is_name(&entry.name));
        // A member whose metadata is broken is listed, and fails when it is opened.
        let if_member = async |name: String| {
            let document = self.store.document(&key(&self.path, &name)).await;
            document.transpose().map(|_| name)
        };
        let mut names: Vec<_> =
            join_all(folders.map(|entry| entry.name).map(if_member)).await.into_iter().flatten().collect();
        names.sort();
        Ok(names)
    }
}

pub(super) fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}

impl GroupNode for ZarrGroup {
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        self.list().boxed()
    }

    fn member<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Node>>> {
        async move {
            let path = key(&self.path, name);
            let document = if is_name(name) { self.store.document(&path).await? } else { None };
            document.map(|document| self.store.node(path, &document)).transpose()
        }
        .boxed()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        ready(Ok(self.attributes.clone())).boxed()
    }

    /// xarray hides its own bookkeeping and that of netCDF-C.
    fn netcdf_view(&self) -> BoxFuture<'_, Result<NetcdfView>> {
        async move {
            let mut view = NetcdfView::of_members(self).await?;
            view.attributes = attributes::without_bookkeeping(&view.attributes);
            for variable in view.variables.iter_mut().filter(|_| self.store.version == Version::V2) {
                variable.attributes = attributes::without_bookkeeping(&variable.attributes);
            }
            Ok(view)
        }
        .boxed()
    }

    /// Only symbolic links can make a cycle.
    fn identity(&self) -> Option<(u64, u64)> {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let folder = self.store.root.local_path()?.join(&self.path).canonicalize().ok()?;
        Some((0, BuildHasherDefault::<DefaultHasher>::new().hash_one(folder)))
    }
}
