//! One input as a tree of files in memory.
//!
//! The input is the path to open, and then for each file [`SEPARATOR`], its path, a newline and its content. A path to
//! open that starts with `@` puts the tree on a pretended server, which brings scouts and read-ahead into play.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready};
use hyperslab_core::storage::{Backend, Disk, Entry, Fetch, Link, Location, Object, Place, Server};
use hyperslab_core::{Context, Error, ErrorKind, Result};
use memchr::memmem;

const SEPARATOR: &[u8] = b"\n--file ";

#[derive(Clone)]
pub struct Folder {
    files: Arc<BTreeMap<String, Bytes>>,
    is_remote: bool,
    /// Empty for the root, and otherwise with a `/` before each name.
    path: String,
}

impl Folder {
    /// The place that the input asks to open.
    pub fn unpack(input: &[u8], context: &Context) -> Option<Location> {
        let mut ends = memmem::find_iter(input, SEPARATOR).chain([input.len()]);
        let mut start = ends.next()?;
        let (opened, mut files) = (str::from_utf8(&input[..start]).ok()?, BTreeMap::new());
        for end in ends {
            let file = &input[start + SEPARATOR.len()..end];
            let (name, content) = file.split_at(memchr::memchr(b'\n', file)?);
            files.insert(format!("/{}", str::from_utf8(name).ok()?), Bytes::copy_from_slice(&content[1..]));
            start = end;
        }
        let root = Self { files: Arc::new(files), is_remote: opened.starts_with('@'), path: String::new() };
        Location::new(Arc::new(root), context).child(opened.trim_start_matches('@')).ok()
    }

    fn at(&self, path: &str) -> Arc<dyn Place> {
        Arc::new(Self { path: path.to_owned(), ..self.clone() })
    }

    /// Each member's name, and whether it is a folder.
    fn members(&self) -> Result<BTreeSet<(&str, bool)>> {
        let below = self.files.keys().filter_map(|path| path.strip_prefix(&self.path)?.strip_prefix('/'));
        let members = below.map(|path| path.split_once('/').map_or((path, false), |(name, _)| (name, true)));
        let members: BTreeSet<_> = members.filter(|(name, _)| !matches!(*name, "" | "." | "..")).collect();
        if members.is_empty() { Err(Error::new(ErrorKind::NotFound, "no such file or folder")) } else { Ok(members) }
    }
}

impl Place for Folder {
    fn child(&self, name: &str) -> Arc<dyn Place> {
        assert!(name != ".." && !name.contains('/'), "{name:?} leads outside its folder");
        self.at(&format!("{}/{name}", self.path))
    }

    fn parent(&self) -> Option<Arc<dyn Place>> {
        Some(self.at(self.path.rsplit_once('/')?.0))
    }

    fn file_name(&self) -> String {
        self.path.rsplit('/').next().unwrap_or_default().to_owned()
    }

    fn open<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Object>>> {
        ready(match self.files.get(&self.path) {
            Some(content) => Ok(Some(object(&self.path, content.clone(), self.is_remote, context))),
            None => self.members().map(|_| None),
        })
        .boxed()
    }

    fn list<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Vec<Entry>>> {
        let entry = |(name, is_folder): (&str, bool)| Entry {
            name: name.to_owned(),
            is_folder,
            location: Location::new(self.child(name), context),
        };
        ready(self.members().map(|members| members.into_iter().map(entry).collect())).boxed()
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "memory:{}", self.path)
    }
}

/// Bytes as a file on a disk or on a server.
pub fn object(name: &str, content: Bytes, is_remote: bool, context: &Context) -> Object {
    let (len, content) = (content.len() as u64, Box::new(Content(content)));
    Object::new(
        name.to_owned(),
        len,
        if is_remote { Backend::Server(content) } else { Backend::Disk(content) },
        context,
    )
}

struct Content(Bytes);

impl Disk for Content {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }
}

impl Server for Content {
    fn fetch(&self, range: Range<u64>) -> Fetch {
        ready(Ok(self.0.slice(range.start as usize..range.end as usize))).boxed()
    }

    fn link(&self) -> Link {
        Link::to_cloud(4)
    }
}
