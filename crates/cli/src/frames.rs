//! The arguments for detector frames and for pictures, which several subcommands have.

use std::ffi::OsString;

use clap::Args;
use hyperslab::{Colormap, Node, OpenOptions, Picture, RawLayout, Result, Scan, Sources, parse_shape};

#[derive(Args)]
#[command(next_help_heading = "Raw frames")]
pub(crate) struct Frames {
    /// Take the source as raw frames of this type, such as '<u2', '>f4' or uint8
    #[arg(long, requires = "sig_shape", value_parser = |code: &str| RawLayout::new(code, &[]))]
    dtype: Option<RawLayout>,
    /// The shape of a frame, such as 256,256 or 256x256
    #[arg(long, value_name = "SHAPE", value_parser = parse_shape::<u64>, requires = "dtype")]
    sig_shape: Option<std::vec::Vec<u64>>,
    /// The shape of the scan, also for detector formats [default: what the files say, or one axis]
    #[arg(long, value_name = "SHAPE", value_parser = parse_shape::<u64>)]
    nav_shape: Option<std::vec::Vec<u64>>,
    /// Bytes at the start of each file
    #[arg(long, value_name = "N", default_value_t, requires = "dtype", hide_default_value = true)]
    file_header: u64,
    /// Bytes before each frame
    #[arg(long, value_name = "N", default_value_t, requires = "dtype", hide_default_value = true)]
    frame_header: u64,
    /// Bytes after each frame
    #[arg(long, value_name = "N", default_value_t, requires = "dtype", hide_default_value = true)]
    frame_footer: u64,
    /// Bytes at the end of each file
    #[arg(long, value_name = "N", default_value_t, requires = "dtype", hide_default_value = true)]
    file_footer: u64,
    /// Drop this many frames at the start or, if negative, leave as many positions blank; also for detector formats
    #[arg(long, value_name = "N", default_value_t, allow_negative_numbers = true, hide_default_value = true)]
    sync_offset: i64,
}

impl Frames {
    /// Whether any of these arguments is given.
    pub(crate) fn are_given(&self) -> bool {
        self.are_raw() || self.nav_shape.is_some() || self.sync_offset != 0
    }

    pub(crate) fn are_raw(&self) -> bool {
        self.dtype.is_some()
    }

    /// Opens the source as these arguments describe it, or by its content if there are none.
    pub(crate) fn open(&self, options: &OpenOptions, source: &OsString) -> Result<Node> {
        let scan = Scan { nav_shape: self.nav_shape.clone(), sync_offset: self.sync_offset };
        let (sources, sig_shape) = (Sources::One(source.clone()), self.sig_shape.clone().unwrap_or_default());
        let Self { file_header, frame_header, frame_footer, file_footer, .. } = *self;
        match self.dtype.clone() {
            Some(typed) => {
                let layout = RawLayout { sig_shape, file_header, frame_header, frame_footer, file_footer, ..typed };
                options.open_raw(sources, &layout, &scan).map(Node::Array)
            }
            None if scan == Scan::default() => options.open(source),
            None => options.open_scan(sources, &scan).map(Node::Array),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Pictures")]
pub(crate) struct Colours {
    /// Use a logarithmic scale, which suits diffraction patterns
    #[arg(long)]
    log: bool,
    /// gray, viridis, inferno, magma, cividis or turbo
    #[arg(long, visible_alias = "cmap", value_name = "NAME", default_value = "gray")]
    colormap: Colormap,
}

impl Colours {
    pub(crate) fn picture(&self) -> Picture {
        Picture { log: self.log, colormap: self.colormap }
    }
}
