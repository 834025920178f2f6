//! `hyperslab read`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use hyperslab::{
    Decoding, Error, Filter, Format, Index, Node, Result, TimeMode, save_array, save_array_picture, save_table,
    save_values, shape_text,
};

use crate::Session;
use crate::frames::Colours;
use crate::source::{Source, output_path};

/// Save an array, part of one, or a table of arrays
#[derive(Args)]
#[command(after_help = "Examples:
  hyperslab read ATL03.h5 gt1l/heights/h_ph --slice 0:1000 -o heights.npy
  hyperslab read s3://bucket/sst.nc sst --slice :,350,700 -o series.csv
  hyperslab read ATL03.h5 gt1l/heights --columns delta_time,h_ph --where lat_ph=60:61 -o photons.csv")]
pub(crate) struct Read {
    /// The file to write: .npy holds stored values, .csv and .png physical ones
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(output_path))]
    output: PathBuf,
    /// A NumPy index, such as 0:10,::2 or ...,-1 or [3,9,4],:
    #[arg(long, value_name = "INDEX", allow_hyphen_values = true, value_parser = Index::parse)]
    slice: Option<std::vec::Vec<Index>>,
    /// The rows of a strax store from START up to END, in nanoseconds
    #[arg(long, num_args = 2, value_names = ["START", "END"], action = clap::ArgAction::Set, conflicts_with = "slice")]
    between: Option<Vec<i64>>,
    /// With --between: only these fields, such as time,channel
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = name, requires = "between")]
    fields: Option<Vec<String>>,
    /// With --between: fully_contained (the default), touching or skip
    #[arg(long, requires = "between")]
    mode: Option<TimeMode>,
    /// The arrays of a group that make up a table
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = name, conflicts_with_all = ["slice", "between"])]
    columns: Vec<String>,
    /// Keep the table's rows with LOW <= COLUMN < HIGH; may be repeated
    #[arg(long = "where", value_name = "COLUMN=LOW:HIGH", requires = "columns", value_parser = Filter::parse)]
    filters: Vec<Filter>,
    /// Write a table's times as dates, where their units count from one
    #[arg(long, requires = "columns", conflicts_with = "raw")]
    decode_times: bool,
    /// Write stored values in every format: apply no fill value, scale or offset
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    colours: Colours,
}

/// One of a list of names, which may have spaces after its commas.
fn name(text: &str) -> Result<String> {
    Ok(text.trim().to_owned())
}

impl Read {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        self.source.protect_from(&self.output, session)?;
        let array = match self.source.open(session)? {
            node if !self.columns.is_empty() => return self.write_table(node, session),
            Node::Array(array) => array,
            Node::Group(group) => {
                let cause = "this is a group; give the path of an array in it, or --columns for a table";
                return Err(Error::invalid(cause).at(group.path()).at(group.location()));
            }
        };
        let shape = if let Some(&[start, end]) = self.between.as_deref() {
            let rows = array.between(start..end, self.fields.as_deref(), self.mode.unwrap_or_default())?;
            save_values(array.context(), &rows, &self.output)?;
            shape_text(&rows.shape)
        } else {
            let array = array.view(self.slice.as_deref().unwrap_or_default())?;
            match Format::of(&self.output)? {
                Format::Png => save_array_picture(&array, &self.output, self.raw, &self.colours.picture()),
                _ => save_array(&array, &self.output, self.raw),
            }?;
            shape_text(array.shape().unwrap_or_default())
        };
        session.terminal.summarize(format_args!("wrote {}: shape {shape}", self.output.display()))
    }

    fn write_table(&self, node: Node, session: &Session) -> Result<()> {
        let names = self.columns.clone();
        let columns =
            node.into_group()?.table(&names, &self.filters, Decoding::from_flags(self.raw, self.decode_times)?)?;
        let rows = columns.first().map_or(0, |column| column.shape[0]);
        save_table(&session.context, &names.into_iter().zip(columns).collect::<Vec<_>>(), &self.output)?;
        session.terminal.summarize(format_args!("wrote {}: {rows} rows", self.output.display()))
    }
}
