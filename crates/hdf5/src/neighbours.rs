//! Finds the files that a file names, and keeps them within the folder of the file that the user opened.

use std::path::{Component, Path, PathBuf};

use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Error, ErrorKind, Result};

use crate::Options;

/// Why one file names another.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Link,
    Storage,
    Source,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Link => "the external link's file",
            Self::Storage => "the external storage",
            Self::Source => "the virtual dataset's source",
        }
    }

    pub fn missing(self, name: &str) -> Error {
        Error::new(ErrorKind::NotFound, format_args!("{} {name:?} does not exist", self.name()))
    }
}

pub struct Neighbourhood {
    first: Location,
    allow_outside: bool,
}

impl Neighbourhood {
    pub fn new(first: &Location, options: &Options) -> Self {
        Self { first: first.clone(), allow_outside: options.allow_outside }
    }

    /// Opens what the file at `from` calls `name`, or gives `None` if that does not exist.
    pub async fn open(&self, from: &Location, name: &str, role: Role) -> Result<Option<(Location, Object)>> {
        let (candidates, mut refused) = (candidates(from, name)?, false);
        if candidates.is_empty() {
            return Err(Error::unsupported(format_args!("{} {name:?}, for want of a folder to look in", role.name())));
        }
        for location in candidates {
            if !self.allow_outside && !self.holds(&location, name) {
                // An absolute name that leads nowhere is what moving a set of files leaves behind. But libhdf5 would
                // take a file that is there, so a namesake further down the list must not stand in for it.
                refused = !Path::new(name).is_absolute() || location.local_path().is_some_and(Path::exists);
                if refused {
                    break;
                }
                continue;
            }
            match location.open_referred().await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                object => return Ok(Some((location, object?))),
            }
        }
        if refused {
            let cause = format!(
                "{} {name:?} is outside this file's folder; if you trust the file, \
                 pass allow_outside=True (--allow-outside on the command line)",
                role.name()
            );
            return Err(Error::new(ErrorKind::PermissionDenied, cause));
        }
        Ok(None)
    }

    fn holds(&self, location: &Location, name: &str) -> bool {
        if let (Some(first), Some(path)) = (self.first.local_path(), location.local_path()) {
            return real_path(path).is_some_and(|path| folders_of(first).iter().any(|home| path.starts_with(home)));
        }
        // A server has no symbolic links, and the file that gives the name is itself within the prefix.
        if !name.contains("..") {
            return true;
        }
        let home = self.first.parent().map(|folder| folder.to_string());
        std::iter::successors(location.parent(), Location::parent).any(|folder| Some(folder.to_string()) == home)
    }
}

/// Where libhdf5 looks, in its order, less the current folder. An absolute name that leads nowhere stands for its
/// last part, which keeps a set of files whole when it is moved.
fn candidates(from: &Location, name: &str) -> Result<Vec<Location>> {
    let is_absolute = name.starts_with(['/', '\\']) || name.get(1..3).is_some_and(|s| matches!(s, ":\\" | ":/"));
    let relative = if is_absolute { name.rsplit(['/', '\\']).next().unwrap_or(name) } else { name };
    let Some(path) = from.local_path() else {
        let step = |folder: Option<Location>, part| match part {
            ".." => Ok(folder.and_then(|folder| folder.parent())),
            _ => folder.map(|folder| folder.child(part)).transpose(),
        };
        return Ok(relative.split('/').try_fold(from.parent(), step)?.into_iter().collect());
    };
    let absolute = Path::new(name).is_absolute().then(|| PathBuf::from(name));
    let paths = absolute.into_iter().chain(folders_of(path).into_iter().map(|folder| folder.join(relative)));
    paths.map(|path| Location::local(path, from.context())).collect()
}

/// The folder that a file was found in and, if it is a symbolic link, the one that it really lies in.
fn folders_of(file: &Path) -> Vec<PathBuf> {
    let given = file.parent().and_then(|folder| folder.canonicalize().ok());
    let real = file.canonicalize().ok().and_then(|file| Some(file.parent()?.to_owned()));
    let mut folders: Vec<PathBuf> = given.into_iter().chain(real).collect();
    folders.dedup();
    folders
}

/// The path with no symbolic link or `..` in the part that exists. `None` if the rest goes upwards.
fn real_path(path: &Path) -> Option<PathBuf> {
    let (existing, real) = path.ancestors().find_map(|part| Some((part, part.canonicalize().ok()?)))?;
    let rest = path.strip_prefix(existing).ok()?;
    rest.components().all(|part| part != Component::ParentDir).then(|| real.join(rest))
}
