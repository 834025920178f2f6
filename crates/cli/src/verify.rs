//! `hyperslab verify`.

use std::ffi::OsString;

use clap::Args;
use hyperslab::{Error, Format, Result, Subject, Verified, VerifyOptions, parse_size};
use indicatif::DecimalBytes;

use crate::Session;
use crate::source::{HowToOpen, member};
use crate::text::counted;

/// Decode every chunk and check the metadata, or compare two sources by value
#[derive(Args)]
#[command(after_help = "Examples:
  hyperslab verify s3://bucket/ATL03.h5
  hyperslab verify strax_data
  hyperslab verify sst.nc sst.zarr")]
pub(crate) struct Verify {
    /// A file, a folder, a pattern or a URL
    source: OsString,
    /// A source that must hold the same values, in any format and with any chunks
    other: Option<OsString>,
    /// Take only this group or array of SOURCE
    #[arg(long, value_name = "PATH")]
    path: Option<String>,
    /// Take only this group or array of OTHER
    #[arg(long, value_name = "PATH", requires = "other")]
    other_path: Option<String>,
    /// Leave out a group or an array of SOURCE. May be repeated
    #[arg(long, value_name = "PATH")]
    drop: Vec<String>,
    /// The memory budget of the whole job
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "1GiB")]
    max_memory: u64,
    #[command(flatten)]
    how: HowToOpen,
}

impl Verify {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        let context = session.context.clone().with_memory(self.max_memory);
        let session = &session.with_context(context.clone());
        let source = self.subject(&self.source, self.path.as_deref(), session)?;
        let other = self.other.as_ref().map(|other| self.subject(other, self.other_path.as_deref(), session));
        let Verified { arrays, bytes } =
            VerifyOptions { context, drop: self.drop }.verify(&source, other.transpose()?.as_ref())?;
        let finding = if self.other.is_some() { "the values are the same" } else { "every chunk decodes" };
        session.terminal.summarize(format_args!("ok: {}, {}; {finding}", counted(arrays), DecimalBytes(bytes)))
    }

    fn subject(&self, source: &OsString, path: Option<&str>, session: &Session) -> Result<Subject> {
        let options = self.how.options(session);
        // The flags for frames are meant for the other source if this one is of a kind that copies are made in.
        let is_npy = self.how.names_raw_frames() && matches!(Format::of(source.as_ref()), Ok(Format::Npy));
        let is_copy = || Ok::<_, Error>(self.other.is_some() && (path.is_some() || is_npy || options.is_zarr(source)?));
        let open = || member(if is_copy()? { options.open(source)? } else { self.how.open(source, session)? }, path);
        if path.is_some() { open().map(Subject::Node) } else { options.subject(source, open) }
    }
}
