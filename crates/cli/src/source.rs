//! The arguments that name what a subcommand reads.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use hyperslab::{Error, Format, Node, OpenOptions, Result};

use crate::Session;
use crate::frames::Frames;

/// A source, and a place within it.
#[derive(Args)]
pub(crate) struct Source {
    /// A file, a folder, a pattern or a URL
    source: OsString,
    /// A group or an array within the source
    path: Option<String>,
    #[command(flatten)]
    how: HowToOpen,
}

/// The options for opening, which every subcommand has.
#[derive(Args)]
#[command(next_help_heading = "Opening")]
pub(crate) struct HowToOpen {
    /// Let a file refer to data outside its own folder or prefix
    #[arg(long)]
    allow_outside: bool,
    /// Read HDF5 files that are unfinished or lack some of their sources, with fill values for what is missing
    #[arg(long)]
    allow_incomplete: bool,
    #[command(flatten)]
    frames: Frames,
}

impl HowToOpen {
    pub(crate) fn options(&self, session: &Session) -> OpenOptions {
        let Self { allow_outside, allow_incomplete, .. } = *self;
        OpenOptions { context: session.context.clone(), allow_outside, allow_incomplete, ..OpenOptions::default() }
    }

    /// Whether the flags say that the source is frame files.
    pub(crate) fn names_frames(&self) -> bool {
        self.frames.are_given()
    }

    /// Whether they also state its layout.
    pub(crate) fn names_raw_frames(&self) -> bool {
        self.frames.are_raw()
    }

    pub(crate) fn open(&self, source: &OsString, session: &Session) -> Result<Node> {
        let node = self.frames.open(&self.options(session), source)?;
        if let Node::Array(array) = &node {
            array.notes().iter().for_each(|note| session.terminal.note(note));
        }
        Ok(node)
    }
}

impl Source {
    pub(crate) fn open(&self, session: &Session) -> Result<Node> {
        member(self.how.open(&self.source, session)?, self.path.as_deref())
    }

    pub(crate) fn options(&self, session: &Session) -> OpenOptions {
        self.how.options(session)
    }

    /// Refuses an output that would take the place of the source, of a file in it, or of any file that gets read.
    pub(crate) fn protect_from(&self, output: &Path, session: &Session) -> Result<()> {
        session.terminal.will_replace(output);
        let source = self.options(session).locate(&self.source)?;
        match (source.local_path().map(fs::canonicalize), fs::canonicalize(output)) {
            (Some(Ok(source)), Ok(existing)) if existing.starts_with(&source) => {
                Err(Error::invalid("the output would replace the source or a file in it").at(output.display()))
            }
            _ => Ok(()),
        }
    }
}

/// What a path within a source leads to, or the source itself.
pub(crate) fn member(root: Node, path: Option<&str>) -> Result<Node> {
    match path {
        None | Some("/") => Ok(root),
        Some(path) => root.into_group()?.get(path),
    }
}

/// Parses `-o`, so that a wrong ending is found before any work is done.
pub(crate) fn output_path(path: PathBuf) -> Result<PathBuf> {
    Format::of(&path).map(|_| path)
}
