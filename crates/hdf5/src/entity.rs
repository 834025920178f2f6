//! An object in a file with the path that led to it, and the following of links.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::{Error, Result};

use crate::file::File;
use crate::limits;
use crate::links::{self, Links};
use crate::message::link::{Link, Target};
use crate::neighbours::Role;
use crate::structure::header::{Header, kind};

/// A group, a dataset or a named type. Cheap to clone.
#[derive(Clone)]
pub struct Entity(Arc<Inner>);

pub struct Inner {
    pub file: File,
    pub address: u64,
    pub header: Arc<Header>,
    /// The name of the hard link in `parent`. Soft links leave no trace here.
    pub name: String,
    pub parent: Option<Entity>,
    depth: u64,
    /// Kept beside the cache, which a walk through a large group would push them out of.
    links: OnceLock<Arc<Links>>,
}

impl Deref for Entity {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Entity {
    pub async fn root(file: &File) -> Result<Self> {
        Self::open(file, file.superblock.root, String::new(), None).await
    }

    /// The object that a hard link in this group leads to.
    pub async fn child(&self, name: &str, address: u64) -> Result<Self> {
        Self::open(&self.file, address, name.to_owned(), Some(self.clone())).await
    }

    async fn open(file: &File, address: u64, name: String, parent: Option<Self>) -> Result<Self> {
        let depth = parent.as_ref().map_or(0, |parent| parent.depth + 1);
        limits::check("levels of nested groups", depth, limits::GROUP_DEPTH)?;
        let header = Header::read(file, address).await?;
        Ok(Self(Arc::new(Inner { file: file.clone(), address, header, name, parent, depth, links: OnceLock::new() })))
    }

    pub fn is_group(&self) -> bool {
        [kind::SYMBOL_TABLE, kind::LINK_INFO, kind::LINK].iter().any(|kind| self.header.find(*kind).is_some())
    }

    pub fn is_dataset(&self) -> bool {
        !self.is_group() && self.header.find(kind::DATASPACE).or_else(|| self.header.find(kind::LAYOUT)).is_some()
    }

    /// Equal for two paths to one object.
    pub fn identity(&self) -> (u64, u64) {
        (self.file.identity, self.address)
    }

    /// This, its parent, and so on up to the root of its file.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |entity| entity.parent.as_ref())
    }

    pub fn file_root(&self) -> &Self {
        self.lineage().last().unwrap_or(self)
    }

    /// The absolute path in its file, which is empty for the root.
    pub fn path(&self) -> String {
        let mut names: Vec<&str> = self.lineage().map(|entity| &*entity.name).collect();
        names.reverse();
        names.join("/")
    }

    pub async fn links(&self) -> Result<&Links> {
        if let Some(links) = self.links.get() {
            return Ok(links);
        }
        let links = Links::read(&self.file, self.address, &self.header).await?;
        Ok(self.links.get_or_init(|| links))
    }

    pub async fn link(&self, name: &str) -> Result<Option<Link>> {
        // The indexes know only stored names, and not the escapes that stand for those that are no UTF-8.
        let is_listed = self.links.get().is_some() || self.file.if_cached::<Links>(self.address).is_some();
        if is_listed || name.contains("\\x") || self.header.find(kind::LINK).is_some() {
            return Ok(self.links().await?.named(name).cloned());
        }
        Box::pin(links::search(&self.file, &self.header, name)).await
    }

    /// What a link in this group leads to, or `None` if it dangles.
    pub async fn follow(&self, link: &Link) -> Result<Option<Self>> {
        self.follow_counting(link, &mut 0).await
    }

    /// What the link of that name in this group leads to.
    pub async fn at_member(&self, name: &str) -> Result<Option<Self>> {
        let Some(link) = self.link(name).await? else { return Ok(None) };
        self.follow(&link).await
    }

    /// What lies at a path from this group, or from the root if it is absolute.
    pub async fn at_path(&self, path: &str) -> Result<Option<Self>> {
        self.at_path_counting(path, &mut 0).await
    }

    async fn follow_counting(&self, link: &Link, followed: &mut u64) -> Result<Option<Self>> {
        let mut count = || {
            *followed += 1;
            limits::check("links in a chain or a circle", *followed, limits::LINKS)
        };
        match &link.target {
            Target::Hard(address) => self.child(&link.name, *address).await.map(Some),
            Target::Soft(path) => {
                count()?;
                self.at_path_counting(path, followed).await
            }
            Target::External { file: name, path } => {
                count()?;
                let file = self.file.neighbour(name, Role::Link).boxed().await?;
                let root = Self::root(&file.ok_or_else(|| Role::Link.missing(name))?).await?;
                root.at_path_counting(path, followed).await
            }
            Target::UserDefined(class) => Err(Error::unsupported(format_args!("user-defined link of class {class}"))),
        }
    }

    fn at_path_counting<'a>(&'a self, path: &'a str, followed: &'a mut u64) -> BoxFuture<'a, Result<Option<Self>>> {
        async move {
            let mut entity = if path.starts_with('/') { self.file_root() } else { self }.clone();
            for name in path.split('/') {
                if matches!(name, "" | ".") {
                    continue;
                }
                let Some(link) = entity.link(name).await? else { return Ok(None) };
                let Some(next) = entity.follow_counting(&link, followed).await? else { return Ok(None) };
                entity = next;
            }
            Ok(Some(entity))
        }
        .boxed()
    }
}
