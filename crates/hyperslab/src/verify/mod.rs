//! Checks that a source is sound, or that two hold the same values.

mod compare;
mod decode;
mod equality;
mod sieve;

use std::ffi::OsStr;

use hyperslab_core::storage::Location;
use hyperslab_core::{Context, ErrorKind, Result, ResultExt};

use crate::listing::{Item, list};
use crate::{Array, Node, OpenOptions};

/// What is verified.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A group or an array.
    Node(Node),
    /// A folder, an archive or a pattern, and the strax stores that it stands for.
    Stores(Location, Vec<Array>),
}

/// How sources are verified.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// Threads, memory and progress.
    pub context: Context,
    /// Paths below the first source that are left out.
    pub drop: Vec<String>,
}

/// What was found to be sound, or the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verified {
    /// The number of arrays.
    pub arrays: u64,
    /// Their size, decoded.
    pub bytes: u64,
}

/// [`VerifyOptions::verify`] with the default options.
pub fn verify(source: &Node, other: Option<&Node>) -> Result<Verified> {
    let subject = |node: &Node| Subject::Node(node.clone());
    VerifyOptions::default().verify(&subject(source), other.map(subject).as_ref())
}

impl OpenOptions {
    /// The strax stores that a path or URL stands for, or else what `open` makes of it.
    pub fn subject(&self, source: &OsStr, open: impl FnOnce() -> Result<Node>) -> Result<Subject> {
        let location = self.locate(source)?;
        match self.stores_in(&location) {
            Ok(Some(stores)) => {
                let stores = stores.into_iter().map(|store| self.open_location(store)?.into_array());
                Ok(Subject::Stores(location, stores.collect::<Result<_>>()?))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => open().map(Subject::Node),
        }
    }

    /// Whether a path or URL names a Zarr store.
    pub fn is_zarr(&self, source: &OsStr) -> Result<bool> {
        let location = self.locate(source)?;
        self.context.wait(async { Ok(hyperslab_zarr::is_store(&location).await) })
    }
}

impl VerifyOptions {
    /// Decodes every chunk of `source` and checks its metadata, in bounded memory.
    ///
    /// With `other`, both must have the same arrays, with the same types and values. Chunks, compressors and
    /// attributes may differ, and NaN equals NaN. The first difference is an error of kind [`ErrorKind::Mismatch`].
    pub fn verify(&self, source: &Subject, other: Option<&Subject>) -> Result<Verified> {
        // A cache of its own keeps chunks that were decoded earlier from vouching for the files.
        let context = &self.context.clone().with_memory(self.context.memory() / 2);
        let ours = source.beside(other).items(&self.drop)?;
        let arrays: Vec<&Array> = ours.iter().filter_map(Item::array).collect();
        let bytes = arrays.iter().copied().map(size).fold(0, u64::saturating_add);
        source.check_metadata(&ours)?;
        let undecoded = arrays.iter().copied().filter(|array| array.store().is_none());
        match other {
            Some(other) => {
                let theirs = other.beside(Some(source)).items(&[])?;
                other.check_metadata(&theirs)?;
                compare::all(context, [source.location(), other.location()], [&ours, &theirs], &self.drop)?;
            }
            None => decode::all(context, &undecoded.collect::<Vec<_>>())?,
        }
        Ok(Verified { arrays: arrays.len() as u64, bytes })
    }
}

impl Subject {
    fn location(&self) -> &Location {
        match self {
            Self::Node(node) => node.location(),
            Self::Stores(location, _) => location,
        }
    }

    /// Beside one store, a folder stands for its store of that name, as it does in `rechunk`.
    fn beside(&self, other: Option<&Self>) -> Self {
        match (self, other) {
            (Self::Stores(_, stores), Some(Self::Node(one)))
                if let Some(twin) = stores.iter().find(|s| s.location().file_name() == one.location().file_name()) =>
            {
                Self::Node(Node::Array(twin.clone()))
            }
            _ => self.clone(),
        }
    }

    fn items(&self, drop: &[String]) -> Result<Vec<Item>> {
        let item = |store: &Array| Item::new(vec![store.location().file_name()], Node::Array(store.clone()));
        match self {
            Self::Node(node) => list(node, drop),
            Self::Stores(_, stores) => {
                Ok(stores.iter().map(item).filter(|item| !drop.contains(&item.names[0])).collect())
            }
        }
    }

    /// A strax store's metadata speaks of its rows, so checking it decodes them.
    fn check_metadata(&self, items: &[Item]) -> Result<()> {
        let location = self.location();
        if matches!(self, Self::Node(Node::Group(group)) if group.is_zarr()) {
            location.context().wait(hyperslab_zarr::check_metadata(location)).at(location)?;
        }
        for item in items {
            for (name, value) in item.attributes() {
                if let Some(error) = value.as_ref().err().filter(|error| error.kind() != ErrorKind::Unsupported) {
                    let place = item.node.path().trim_end_matches('/');
                    return Err(error.clone().at(format_args!("attribute {name:?}")).at(place).at(location));
                }
            }
            item.array().and_then(Array::store).map_or(Ok(()), |store| store.verify())?;
        }
        Ok(())
    }
}

/// The shape, in which HDF5's null dataspace counts as empty.
fn shape(array: &Array) -> &[u64] {
    array.shape().unwrap_or(&[0])
}

fn size(array: &Array) -> u64 {
    shape(array)
        .iter()
        .fold(array.dtype().map_or(0, |dtype| dtype.size() as u64), |size, len| size.saturating_mul(*len))
}
