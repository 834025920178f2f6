//! `hyperslab read`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use hyperslab::{Index, Result, TimeMode, save_array, save_values, shape_text};

use crate::Session;
use crate::source::{Source, output_path};

/// Save an array, or part of one
#[derive(Args)]
#[command(after_help = "Examples:
  hyperslab read ATL03.h5 gt1l/heights/h_ph --slice 0:1000 -o heights.npy
  hyperslab read s3://bucket/sst.nc sst --slice :,350,700 -o series.csv")]
pub(crate) struct Read {
    /// The file to write: .npy holds stored values, .csv physical ones
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(output_path))]
    output: PathBuf,
    /// A NumPy index, such as 0:10,::2 or ...,-1 or [3,9,4],:
    #[arg(long, value_name = "INDEX", allow_hyphen_values = true, value_parser = Index::parse)]
    slice: Option<std::vec::Vec<Index>>,
    /// The rows of a strax store from START up to END, in nanoseconds
    #[arg(long, num_args = 2, value_names = ["START", "END"], action = clap::ArgAction::Set, conflicts_with = "slice")]
    between: Option<Vec<i64>>,
    /// With --between: only these fields, such as time,channel
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "between")]
    fields: Option<Vec<String>>,
    /// With --between: fully_contained (the default), touching or skip
    #[arg(long, requires = "between")]
    mode: Option<TimeMode>,
    /// Write stored values in every format: apply no fill value, scale or offset
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    source: Source,
}

impl Read {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        self.source.protect_from(&self.output)?;
        let array = self.source.open(session)?.into_array()?;
        let shape = if let Some(&[start, end]) = self.between.as_deref() {
            let rows = array.between(start..end, self.fields.as_deref(), self.mode.unwrap_or_default())?;
            save_values(array.context(), &rows, &self.output)?;
            shape_text(&rows.shape)
        } else {
            let array = array.view(self.slice.as_deref().unwrap_or_default())?;
            save_array(&array, &self.output, self.raw)?;
            shape_text(array.shape().unwrap_or_default())
        };
        session.terminal.summarize(format_args!("wrote {}: shape {shape}", self.output.display()))
    }
}
