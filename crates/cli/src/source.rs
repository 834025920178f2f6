//! The arguments that name what a subcommand reads.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use hyperslab::{Error, Format, Location, Node, OpenOptions, Result};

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
    #[command(flatten)]
    frames: Frames,
}

impl HowToOpen {
    pub(crate) fn options(&self, session: &Session) -> OpenOptions {
        OpenOptions { context: session.context.clone(), allow_outside: self.allow_outside, ..OpenOptions::default() }
    }

    /// Whether the flags say that the source is frame files.
    pub(crate) fn names_frames(&self) -> bool {
        self.frames.are_given()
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

    /// Refuses an output that would take the place of the source.
    pub(crate) fn protect_from(&self, output: &Path) -> Result<()> {
        let members = if output.exists() { OpenOptions::default().matches(&self.source) } else { Vec::new() };
        members.iter().try_for_each(|member| protect(member.as_ref(), output))?;
        protect(&self.source, output)
    }
}

/// What a path within a source leads to, or the source itself.
pub(crate) fn member(root: Node, path: Option<&str>) -> Result<Node> {
    match path {
        None | Some("/") => Ok(root),
        Some(path) => root.into_group()?.get(path),
    }
}

/// Refuses an output that would take the place of an input.
pub(crate) fn protect(input: &OsStr, output: &Path) -> Result<()> {
    let input = OpenOptions::default().locate(input).ok();
    match (input.as_ref().and_then(Location::local_path).map(fs::canonicalize), fs::canonicalize(output)) {
        (Some(Ok(source)), Ok(existing)) if existing.starts_with(&source) => {
            Err(Error::invalid("the output would replace the source or a file in it").at(output.display()))
        }
        _ => Ok(()),
    }
}

/// Parses `-o`, so that a wrong ending is found before any work is done.
pub(crate) fn output_path(path: PathBuf) -> Result<PathBuf> {
    Format::of(&path).map(|_| path)
}
