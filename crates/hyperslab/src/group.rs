//! Groups, and finding their members by path.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use futures::future::{Either, select};
use hyperslab_core::model::{self, Attributes, Dimension, Goal, GroupNode, Values};
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result, ResultExt, did_you_mean, try_join_eagerly};

use crate::open::Origin;
use crate::{Array, Index};

/// A group or an array.
#[derive(Clone, Debug)]
pub enum Node {
    /// It has members.
    Group(Group),
    /// It has elements.
    Array(Array),
}

/// Named groups and arrays, as in an HDF5 file. Cheap to clone, and safe to share between threads.
#[derive(Clone)]
pub struct Group {
    pub(crate) origin: Arc<Origin>,
    path: Arc<str>,
    pub(crate) node: Arc<dyn GroupNode>,
}

impl Node {
    pub(crate) fn new(origin: &Arc<Origin>, path: String, node: model::Node) -> Self {
        let (origin, path) = (origin.clone(), path.into());
        match node {
            model::Node::Group(node) => Self::Group(Group { origin, path, node }),
            model::Node::Array(node) => Self::Array(Array { origin, path, node }),
        }
    }

    /// Its absolute path within the source.
    pub fn path(&self) -> &str {
        match self {
            Self::Group(group) => group.path(),
            Self::Array(array) => array.path(),
        }
    }

    /// Where its source lies.
    pub fn location(&self) -> &Location {
        match self {
            Self::Group(group) => group.location(),
            Self::Array(array) => array.location(),
        }
    }

    /// Its attributes.
    pub fn attrs(&self) -> Result<Attributes> {
        match self {
            Self::Group(group) => group.attrs(),
            Self::Array(array) => array.attrs(),
        }
    }

    /// The group, or an error if this is an array.
    pub fn into_group(self) -> Result<Group> {
        match self {
            Self::Group(group) => Ok(group),
            Self::Array(array) => Err(array.blame(Error::invalid("this is an array, not a group"))),
        }
    }

    /// The array, or an error if this is a group.
    pub fn into_array(self) -> Result<Array> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Group(group) => Err(group.blame(Error::invalid("this is a group; give the path of an array in it"))),
        }
    }
}

impl Group {
    /// Its absolute path within the source.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Where its source lies.
    pub fn location(&self) -> &Location {
        &self.origin.location
    }

    /// The names of its members.
    pub fn keys(&self) -> Result<Vec<String>> {
        self.wait(self.node.names())
    }

    /// Its attributes.
    pub fn attrs(&self) -> Result<Attributes> {
        self.wait(self.node.attributes())
    }

    /// The named dimensions that it defines.
    pub fn dimensions(&self) -> Result<Vec<Dimension>> {
        self.wait(self.node.dimensions())
    }

    /// What a path leads to. A path that starts with `/` starts at the source's root.
    pub fn get(&self, path: &str) -> Result<Node> {
        self.location().context().wait(self.find(path, true))
    }

    /// Whether a path leads to a group or an array.
    pub fn contains(&self, path: &str) -> Result<bool> {
        match self.location().context().wait(self.find(path, false)) {
            Err(error) if error.kind() == ErrorKind::NoSuchKey => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The array that a path leads to.
    pub fn array(&self, path: &str) -> Result<Array> {
        self.get(path)?.into_array()
    }

    /// The arrays that many paths lead to, looked up together.
    pub fn arrays(&self, paths: &[impl AsRef<str>]) -> Result<Vec<Array>> {
        let paths: Vec<&str> = paths.iter().map(AsRef::as_ref).collect();
        let found = try_join_eagerly(paths.iter().map(|path| self.find(path, true)));
        self.location().context().wait(found)?.into_iter().map(Node::into_array).collect()
    }

    /// Reads from many arrays in one plan. An empty index selects all.
    pub fn read(&self, parts: &[(&str, &[Index])]) -> Result<Vec<Values>> {
        let arrays = self.arrays(&parts.iter().map(|(path, _)| *path).collect::<Vec<_>>())?;
        Array::read_many(&arrays.iter().zip(parts).map(|(array, (_, index))| (array, *index)).collect::<Vec<_>>())
    }

    /// Runs a look-up, with the format's scout beside it if the source is remote.
    pub(crate) async fn scouted<T>(&self, goal: Goal<'_>, look_up: impl Future<Output = Result<T>>) -> Result<T> {
        if self.location().local_path().is_some() {
            return look_up.await;
        }
        let scout = match (goal, &self.origin.root) {
            (Goal::Path(path), model::Node::Group(root)) if path.starts_with('/') => root.scout(Goal::Path(&path[1..])),
            _ => self.node.scout(goal),
        };
        match select(scout, pin!(look_up)).await {
            Either::Left((Ok(()), look_up)) => look_up.await,
            Either::Left((Err(error), _)) => Err(error.at(self.location())),
            Either::Right((found, _)) => found,
        }
    }

    async fn find(&self, path: &str, suggest: bool) -> Result<Node> {
        self.scouted(Goal::Path(path), self.follow(path, suggest)).await
    }

    /// The source's root, or that of the file which an external link led to.
    fn root(&self) -> model::Node {
        let identity = |node: &model::Node| match node {
            model::Node::Group(group) => group.identity(),
            model::Node::Array(_) => None,
        };
        let own = self.node.file_root().filter(|own| identity(own) != identity(&self.origin.root));
        own.unwrap_or_else(|| self.origin.root.clone())
    }

    async fn follow(&self, path: &str, suggest: bool) -> Result<Node> {
        let mut node = match path.chars().next() {
            None => return Err(self.blame(Error::new(ErrorKind::NoSuchKey, "the path is empty"))),
            Some('/') => Node::new(&self.origin, "/".to_owned(), self.root()),
            Some(_) => Node::Group(self.clone()),
        };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let missing = |cause: String| Error::new(ErrorKind::NoSuchKey, cause);
            let group = match node {
                Node::Group(group) => group,
                Node::Array(array) => return Err(array.blame(missing(format!("an array has no member {name:?}")))),
            };
            node = match group.member(name).await? {
                Some(member) => member,
                None => {
                    let names = if suggest { group.node.names().await.unwrap_or_default() } else { Vec::new() };
                    let hint = if names.iter().any(|known| known == name) {
                        ": the link leads to no group or array".to_owned()
                    } else {
                        did_you_mean(name, names.iter().map(String::as_str))
                    };
                    return Err(group.blame(missing(format!("no member {name:?}{hint}"))));
                }
            };
        }
        Ok(node)
    }

    pub(crate) async fn member(&self, name: &str) -> Result<Option<Node>> {
        let path = self.path_of(name);
        let member = self.node.member(name).await.at(&path).at(self.location())?;
        Ok(member.map(|node| Node::new(&self.origin, path, node)))
    }

    pub(crate) fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path.trim_end_matches('/'))
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        error.at(self.path.trim_end_matches('/')).at(self.location())
    }

    pub(crate) fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.location().context().wait(future).map_err(|error| self.blame(error))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("source", self.location()).field("path", &self.path).finish_non_exhaustive()
    }
}
