//! One error type: a kind to match on, the place where it happened, and the cause in words.

use std::{fmt, io};

use crate::text::printable;

/// The result of anything in hyperslab that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as a program needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, folder or object does not exist.
    NotFound,
    /// Access was refused.
    PermissionDenied,
    /// The destination is taken.
    AlreadyExists,
    /// A group has no member of that name.
    NoSuchKey,
    /// An index does not fit the array.
    BadIndex,
    /// An argument makes no sense.
    InvalidArgument,
    /// Stored data breaks its format's rules.
    Corrupt,
    /// Stored data uses a feature that hyperslab does not read, or is past a stated limit.
    Unsupported,
    /// Two sources that were compared do not hold the same values.
    Mismatch,
    /// A buffer could not be allocated.
    OutOfMemory,
    /// The disk or the network failed.
    Io,
    /// The user stopped the call.
    Interrupted,
    /// A fault in hyperslab.
    Internal,
}

/// A failure, shown as `file: array: cause`, on one line and with control characters escaped.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// Innermost first.
    places: Vec<String>,
    cause: String,
}

impl Error {
    /// An error that has no place yet.
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, places: Vec::new(), cause: printable(&cause.to_string()) }))
    }

    /// See [`ErrorKind::InvalidArgument`].
    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, cause)
    }

    /// See [`ErrorKind::Corrupt`].
    pub fn corrupt(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, cause)
    }

    /// Refuses a feature by name.
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format_args!("not supported: {feature}"))
    }

    /// See [`ErrorKind::Internal`].
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format_args!("internal error, please report it: {cause}"))
    }

    /// See [`ErrorKind::Interrupted`].
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// Adds an enclosing place (a file, an array, a chunk), or moves it outermost if it is already named.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        let place = printable(&place.to_string());
        self.0.places.retain(|known| *known != place);
        if !place.is_empty() {
            self.0.places.push(place);
        }
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause without the places.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.places.iter().rev().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.0.cause)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| {
            let kind = match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound,
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => ErrorKind::PermissionDenied,
                io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
                io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
                _ => ErrorKind::Io,
            };
            Self::new(kind, error)
        })
    }
}

/// Lets an error pass through `Read` and `Write` and come out as it went in.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// [`Error::at`] for results.
pub trait ResultExt<T> {
    /// Adds an enclosing place to the error. The place is formatted only on failure.
    fn at(self, place: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn at(self, place: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }
}

/// `; did you mean "x"?` for the candidate nearest to a mistyped name, or nothing if none is near.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .filter(|name| name.len().abs_diff(typed.len()) <= 8 && name.len() <= 256)
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map_or_else(String::new, |(_, name)| format!("; did you mean {name:?}?"))
}
