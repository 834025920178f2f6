//! From a path or URL to a group or an array. This is the one place that knows every format.

use std::ffi::OsStr;
use std::sync::Arc;

use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Context, Error, ErrorKind, Result, ResultExt, did_you_mean, model};

use hyperslab_remote::Locator;
use hyperslab_strax::{Archive, Store, is_store_name};

use crate::frames::open_absent;
use crate::{Node, Scan, StorageOptions};

const UNKNOWN_FOLDER: &str = "this folder is no store and no scan that hyperslab knows; for raw frames give their type \
                              and shape (open_raw, or --dtype and --sig-shape)";

/// How a source is opened.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// Threads, memory and progress.
    pub context: Context,
    /// How to reach data on S3 or behind HTTP.
    pub storage: StorageOptions,
    /// Whether a file may refer to data outside its own folder or prefix.
    pub allow_outside: bool,
    /// Whether to read HDF5 files that are unfinished or lack some of their sources, with fill values for what is missing.
    pub allow_incomplete: bool,
}

/// What the groups and arrays of one source share.
pub(crate) struct Origin {
    pub location: Location,
    pub root: model::Node,
}

/// Opens a path or a URL with the default options. The format is found from the content.
pub fn open(source: impl AsRef<OsStr>) -> Result<Node> {
    OpenOptions::default().open(source)
}

impl OpenOptions {
    /// Opens a path, or a `file://`, `s3://`, `http://` or `https://` URL. The format is found from the content.
    pub fn open(&self, source: impl AsRef<OsStr>) -> Result<Node> {
        self.open_location(self.locate(source)?)
    }

    /// The place that a path or a URL names. Nothing is read.
    pub fn locate(&self, source: impl AsRef<OsStr>) -> Result<Location> {
        self.locate_through(&mut Locator::new(&self.storage, &self.context), source.as_ref())
    }

    /// The places that many paths or URLs name. Those on one server share their credentials and connections.
    pub(crate) fn locate_all(&self, sources: &[impl AsRef<OsStr>]) -> Result<Vec<Location>> {
        let mut remote = Locator::new(&self.storage, &self.context);
        sources.iter().map(|source| self.locate_through(&mut remote, source.as_ref())).collect()
    }

    fn locate_through(&self, remote: &mut Locator<'_>, source: &OsStr) -> Result<Location> {
        let is_scheme = |text: &str| text.len() > 1 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        let url = source.to_str().and_then(|text| text.split_once("://")).filter(|(scheme, _)| is_scheme(scheme));
        match url.map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
            // Such a path would be shown whole, with whatever password or signature it holds.
            None if is_mangled_url(source) => Err(Error::new(
                ErrorKind::NotFound,
                "this is no file, and seems to be a URL with a space, a prefix or a lost slash; give it as plain text",
            )),
            None => Location::local(source, &self.context),
            Some((scheme, rest)) if scheme == "file" => Location::local(file_url_path(rest), &self.context),
            Some(_) => remote.locate(&source.to_string_lossy()),
        }
    }

    /// Opens what lies at a location.
    pub fn open_location(&self, location: Location) -> Result<Node> {
        let location = crate::zarr::store_of(location);
        let root = self.context.wait(self.detect(&location)).at(&location)?;
        Ok(Node::root(location, root))
    }

    async fn detect(&self, location: &Location) -> Result<model::Node> {
        // A web server may answer for a folder with a page, so a store's name is believed first.
        if is_store_name(&location.file_name())
            && let Some(root) = open_store(location).await?
        {
            return Ok(root);
        }
        let (opened, store) = crate::zarr::detect(location).await;
        if let Some(root) = store? {
            return Ok(root);
        }
        match opened {
            Ok(Some(object)) => self.detect_file(location, &object).await,
            found
                if found.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
                    && let Some(root) = open_store(location).await? =>
            {
                Ok(root)
            }
            Ok(None) => {
                hyperslab_frames::open_folder(location, &Scan::default())?.ok_or_else(|| Error::invalid(UNKNOWN_FOLDER))
            }
            Err(error) => match open_absent(location, &error, &Scan::default())? {
                Some(root) => Ok(root),
                None if error.kind() == ErrorKind::NotFound => Err(with_suggestion(error, location).await),
                None => Err(error),
            },
        }
    }

    async fn detect_file(&self, location: &Location, object: &Object) -> Result<model::Node> {
        if object.is_empty() {
            return Err(Error::corrupt("the file is empty"));
        }
        if let Some(root) = hyperslab_netcdf3::open(object).await? {
            return Ok(root);
        }
        let options =
            hyperslab_hdf5::Options { allow_outside: self.allow_outside, allow_incomplete: self.allow_incomplete };
        if let Some(root) = hyperslab_hdf5::open(location, object, &options).await? {
            return Ok(root);
        }
        if let Some(archive) = Archive::open(location, object).await? {
            return Ok(model::Node::Group(Arc::new(archive)));
        }
        if let Some(root) = hyperslab_frames::open_file(location, object, &Scan::default())? {
            return Ok(root);
        }
        Err(unknown_format(&object.read_up_to(0, 64).await?))
    }
}

impl Node {
    pub(crate) fn root(location: Location, root: model::Node) -> Self {
        Self::new(&Arc::new(Origin { location, root: root.clone() }), "/".to_owned(), root)
    }
}

fn is_mangled_url(source: &OsStr) -> bool {
    let text = source.to_string_lossy().to_ascii_lowercase();
    ["http:/", "https:/", "s3:/"].iter().any(|start| text.contains(start)) && !std::path::Path::new(source).exists()
}

/// `file://` is followed by a percent-encoded path in a true URL, and by a plain one as fsspec and h5coro write it.
fn file_url_path(rest: &str) -> String {
    let path = rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest);
    let path = path.strip_prefix('/').filter(|path| cfg!(windows) && path.get(1..2) == Some(":")).unwrap_or(path);
    if std::path::Path::new(path).exists() {
        return path.to_owned();
    }
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
}

async fn open_store(location: &Location) -> Result<Option<model::Node>> {
    Ok(Store::open(location).await?.map(|store| model::Node::Array(Arc::new(store))))
}

async fn with_suggestion(error: Error, location: &Location) -> Error {
    if location.local_path().is_some_and(hyperslab_core::commit::is_set_aside) {
        return Error::new(ErrorKind::NotFound, "an interrupted rechunk has moved it aside; run that again to finish");
    }
    let Some(folder) = location.parent().filter(|folder| folder.local_path().is_some()) else { return error };
    let entries = folder.list().await.unwrap_or_default();
    let suggestion = did_you_mean(&location.file_name(), entries.iter().map(|entry| entry.name.as_str()));
    Error::new(ErrorKind::NotFound, format_args!("no such file or folder{suggestion}"))
}

/// Names the things that a failed download or a wrong file most often turns out to be.
fn unknown_format(head: &[u8]) -> Error {
    let head = head.trim_ascii_start().to_ascii_lowercase();
    let known: [(&[u8], &str); 7] = [
        (b"<!doctype html", "a web page, perhaps a login page that was saved in place of the data"),
        (b"<html", "a web page, perhaps a login page that was saved in place of the data"),
        (b"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
        (b"\x1f\x8b", "compressed with gzip; unpack it first"),
        (b"pk\x03\x04", "a zip archive; unpack it first"),
        (b"\x0e\x03\x13\x01", "HDF4, which hyperslab does not read"),
        (b"grib", "GRIB, which hyperslab does not read"),
    ];
    match known.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, what)) => Error::new(ErrorKind::Unsupported, format_args!("this file is {what}")),
        None => Error::new(
            ErrorKind::Unsupported,
            "this is no format that hyperslab knows; for raw frames give their type and shape \
             (open_raw, or --dtype and --sig-shape)",
        ),
    }
}
