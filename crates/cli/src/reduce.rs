//! `hyperslab reduce`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use hyperslab::{
    Array, Error, Format, Index, ReduceOptions, Reduction, Result, Statistic, Values, disk, ring, save_picture,
    save_values, shape_text,
};

use crate::Session;
use crate::frames::Colours;
use crate::source::{Source, output_path};

/// Sum or average an array, or form an image of a scan with a virtual detector
#[derive(Args)]
#[command(after_help = "Examples:
  hyperslab reduce scan.hdr --op disk --radius 40 -o bright_field.png
  hyperslab reduce scan.hdr --op sum --axis 0,1 --log -o pattern.png
  hyperslab reduce 'scan/frame_*.raw' --dtype '<u2' --sig-shape 256,256 --nav-shape 128,128 --op com -o com.npy
  hyperslab reduce sst.nc sst --op mean --axis 1,2 -o series.csv")]
pub(crate) struct Reduce {
    /// What to compute
    #[arg(long)]
    op: Operation,
    /// The file to write: .npy, .csv or .png
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(output_path))]
    output: PathBuf,
    /// The axes that sum, mean, min, max and std remove, such as 0,1 or -2,-1 [default: all]
    #[arg(long, value_name = "AXES", value_delimiter = ',', allow_hyphen_values = true)]
    axis: Option<Vec<i64>>,
    /// A file of masks: their number first, then the shape of a frame. For com, one mask
    #[arg(long, alias = "mask", value_name = "FILE", required_if_eq("op", "masks"), conflicts_with = "radius")]
    masks: Option<OsString>,
    /// The radius in pixels of the disk, of the ring's outer edge, or of the part that com looks at
    #[arg(long, visible_alias = "outer", value_name = "R", required_if_eq_any([("op", "disk"), ("op", "ring")]))]
    radius: Option<f64>,
    /// The radius of the ring's inner edge
    #[arg(long, value_name = "R", required_if_eq("op", "ring"), requires = "radius")]
    inner: Option<f64>,
    /// The row and column of the centre [default: half of each side, rounded down]
    #[arg(long, value_name = "Y,X", requires = "radius", allow_hyphen_values = true, value_parser = pair)]
    center: Option<[f64; 2]>,
    /// A file of booleans over the leading axes. Other frames are not read
    #[arg(long = "where", value_name = "FILE")]
    region: Option<OsString>,
    /// A file with a frame to subtract from each frame
    #[arg(long, value_name = "FILE")]
    dark: Option<OsString>,
    /// A file with a frame by which to multiply each frame after that
    #[arg(long, value_name = "FILE")]
    gain: Option<OsString>,
    /// Reduce only this part, given as a NumPy index such as :,1:
    #[arg(long, value_name = "INDEX", allow_hyphen_values = true, value_parser = Index::parse)]
    slice: Option<std::vec::Vec<Index>>,
    /// Take stored values: apply no fill value, scale or offset
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    colours: Colours,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Operation {
    Sum,
    Mean,
    Min,
    Max,
    Std,
    /// The sum of each frame times each mask
    Masks,
    /// The sum of each frame within a disk: bright field
    Disk,
    /// The sum of each frame within a ring: dark field
    Ring,
    /// The centre of mass of each frame: row, then column
    Com,
}

fn pair(text: &str) -> Result<[f64; 2]> {
    let parsed = text.split_once(',').and_then(|(y, x)| Some([y.trim().parse().ok()?, x.trim().parse().ok()?]));
    parsed.ok_or_else(|| Error::invalid("give a row and a column, such as 127.5,130"))
}

impl Reduce {
    /// An argument that the operation would pass over.
    pub(crate) fn misplaced(&self) -> Option<&'static str> {
        use Operation::{Com, Disk, Masks, Ring};
        let uses = [
            ("--axis", self.axis.is_some(), !matches!(self.op, Masks | Disk | Ring | Com)),
            ("--masks", self.masks.is_some(), matches!(self.op, Masks | Com)),
            ("--radius", self.radius.is_some(), matches!(self.op, Disk | Ring | Com)),
            ("--inner", self.inner.is_some(), matches!(self.op, Ring | Com)),
        ];
        uses.iter().find(|(_, is_given, is_used)| *is_given && !is_used).map(|(name, ..)| *name)
    }

    pub(crate) fn run(self, session: &Session) -> Result<()> {
        self.source.protect_from(&self.output, session)?;
        let array = self.source.open(session)?.into_array()?.view(self.slice.as_deref().unwrap_or_default())?;
        let frame = |file| Ok::<_, Error>(self.load(file, session)?.map(without_stack_axis));
        let (region, dark, gain) = (self.load(&self.region, session)?, frame(&self.dark)?, frame(&self.gain)?);
        let options = ReduceOptions { region, dark, gain, raw: self.raw, ..ReduceOptions::default() };
        let (reduction, is_one_image) = self.reduction(&array, session)?;
        let mut result = array.reduce(&[reduction], &options)?.remove(0);
        result.shape.truncate(result.shape.len() - usize::from(is_one_image));
        match Format::of(&self.output)? {
            Format::Png => save_picture(&result, &self.output, &self.colours.picture()),
            _ => save_values(&session.context, &result, &self.output),
        }?;
        session.terminal.summarize(format_args!("wrote {}: shape {}", self.output.display(), shape_text(&result.shape)))
    }

    /// What to compute, and whether it is a single mask, whose result needs no axis for the masks.
    fn reduction(&self, array: &Array, session: &Session) -> Result<(Reduction, bool)> {
        let statistic = match self.op {
            Operation::Sum => Statistic::Sum,
            Operation::Mean => Statistic::Mean,
            Operation::Min => Statistic::Min,
            Operation::Max => Statistic::Max,
            Operation::Std => Statistic::Std { ddof: 0.0 },
            Operation::Com => return Ok((Reduction::CenterOfMass(self.mask(array, session)?), false)),
            Operation::Masks | Operation::Disk | Operation::Ring => {
                let mut masks = self.mask(array, session)?.ok_or_else(|| Error::internal("no mask is given"))?;
                let is_one = masks.shape.len() == 2 && array.shape().is_some_and(|shape| shape.ends_with(&masks.shape));
                masks.shape.splice(..0, is_one.then_some(1));
                return Ok((Reduction::Masks(masks), is_one));
            }
        };
        Ok((Reduction::Statistic(statistic, self.axis.clone()), false))
    }

    fn mask(&self, array: &Array, session: &Session) -> Result<Option<Values>> {
        let Some(radius) = self.radius else { return self.load(&self.masks, session) };
        let no_frames =
            || Error::invalid("a disk or a ring needs frames, and so two axes or more").at(array.location());
        let frame = *array.shape().and_then(<[u64]>::last_chunk).ok_or_else(no_frames)?;
        let center = self.center.unwrap_or(frame.map(|side| (side / 2) as f64));
        self.inner.map_or_else(|| disk(frame, center, radius), |inner| ring(frame, center, inner, radius)).map(Some)
    }

    fn load(&self, file: &Option<OsString>, session: &Session) -> Result<Option<Values>> {
        let Some(file) = file else { return Ok(None) };
        self.source.options(session).open(file)?.into_array()?.read(&[]).map(Some)
    }
}

/// Detector formats hold a single frame as a stack of one.
fn without_stack_axis(mut frame: Values) -> Values {
    while frame.shape.len() > 2 && frame.shape[0] == 1 {
        frame.shape.remove(0);
    }
    frame
}
