//! `hyperslab demo`. It runs the other subcommands, so what it prints can be typed.

mod samples;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, Parser};
use hyperslab::{Error, ErrorKind, Index, OpenOptions, RechunkOptions, Result, ResultExt};
use samples::{BEAM_RADIUS, FRAME_HEADER, FRAME_SIDE, SCAN_FILES, SCAN_SIDE};

use crate::{Arguments, Session};

const STORE: &str = "000001-raw_records-demodemode";
/// The demo writes only into these two folders, and only if they are absent or it left this file beside them.
const FOLDERS: [&str; 2] = ["samples", "results"];
const MARKER: &str = ".hyperslab-demo";

/// Write small samples of each kind of source, and slice, reduce and rechunk them
#[derive(Args)]
#[command(after_help = "Example:\n  hyperslab demo tour")]
pub(crate) struct Demo {
    /// The folder for the samples and the results
    #[arg(value_name = "DIR", default_value = "hyperslab-demo")]
    folder: PathBuf,
}

impl Demo {
    pub(crate) fn run(self, session: &Session) -> Result<()> {
        let open = OpenOptions { context: session.context.clone(), ..OpenOptions::default() };
        self.write_samples(&open)?;
        let say = |text: &str| session.terminal.summarize("").and_then(|()| session.terminal.summarize(text));
        let run = |line: &str| self.run_line(line, session);

        say("# Slice an HDF5 file, and make a table of the photons between two latitudes")?;
        if !session.terminal.is_quiet() {
            run("info samples/granule.h5")?;
        }
        run("read samples/granule.h5 gt1l/heights/h_ph --slice 100:1100:2 -o results/heights.npy")?;
        run(
            "read samples/granule.h5 gt1l/heights --columns delta_time,h_ph --where lat_ph=60:61 -o results/photons.csv",
        )?;

        say(&format!(
            "# Reduce a scan in {SCAN_FILES} raw files to its summed pattern and a virtual bright-field image"
        ))?;
        let scan = format!(
            "samples/scan --dtype u1 --sig-shape {FRAME_SIDE}x{FRAME_SIDE} --nav-shape {SCAN_SIDE}x{SCAN_SIDE} \
             --frame-header {FRAME_HEADER}"
        );
        run(&format!("reduce {scan} --op sum --axis 0,1 -o results/pattern.npy"))?;
        for ending in ["npy", "png"] {
            run(&format!("reduce {scan} --op disk --radius {BEAM_RADIUS} -o results/bright_field.{ending}"))?;
        }
        let image = open.open(self.folder.join("results/bright_field.npy"))?.into_array()?;
        shaded(&image)?.iter().try_for_each(|line| session.terminal.summarize(line))?;

        say("# Split a strax store into small chunks, merge them again, and compare the rows with the source's")?;
        run(&format!("rechunk samples/{STORE} results/split --target-size 200kB --overwrite"))?;
        run(&format!("rechunk results/split/{STORE} results/merged --target-size 200MB --overwrite"))?;
        run(&format!("verify samples/{STORE} results/merged/{STORE}"))
    }

    fn write_samples(&self, open: &OpenOptions) -> Result<()> {
        let taken = FOLDERS.iter().map(|name| self.folder.join(name)).find(|path| path.symlink_metadata().is_ok());
        if let Some(taken) = taken.filter(|_| !self.folder.join(MARKER).exists()) {
            let cause = "this exists and is not the demo's own; choose another folder";
            return Err(Error::new(ErrorKind::AlreadyExists, cause).at(taken.display()));
        }
        let write = |name: &str, bytes: &[u8]| {
            let path = self.folder.join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes)).at(path.display())
        };
        write(MARKER, b"")?;
        write("samples/granule.h5", samples::GRANULE)?;
        (0..SCAN_FILES).try_for_each(|n| write(&format!("samples/scan/frames_{n}.raw"), &samples::scan_file(n)))?;
        let options = RechunkOptions { open: open.clone(), overwrite: true, ..RechunkOptions::default() };
        options.create_store(self.folder.join("samples"), STORE, &samples::records()?).map(drop)
    }

    /// Shows and runs a command line, in which paths are relative to the demo's folder.
    fn run_line(&self, line: &str, session: &Session) -> Result<()> {
        // A name that starts with a hyphen would be taken for an option.
        let is_like_option = self.folder.as_os_str().as_encoded_bytes().starts_with(b"-");
        let folder = Path::new(if is_like_option { "." } else { "" }).join(&self.folder);
        let is_path = |word: &str| word.split_once('/').is_some_and(|(first, _)| FOLDERS.contains(&first));
        let place = |word: &str| if is_path(word) { folder.join(word).into() } else { OsString::from(word) };
        let words: Vec<OsString> = ["hyperslab"].into_iter().chain(line.split(' ')).map(place).collect();
        session.terminal.summarize(format_args!("$ {}", words.join(" ".as_ref()).display()))?;
        Arguments::try_parse_from(words).map_err(Error::internal)?.command.run(session)
    }
}

/// A picture in letters, in which dark is dense.
fn shaded(image: &hyperslab::Array) -> Result<Vec<String>> {
    const SHADES: &[u8] = b"@%#*+=-:.  ";
    let every = |step| Index::Slice { start: None, stop: None, step };
    let pixels = image.read(&[every(5), every(2)])?.to_f64().unwrap_or_default();
    let [low, high] = [f64::min, f64::max].map(|pick| pixels.iter().copied().reduce(pick).unwrap_or(0.0));
    let shade =
        |value: &f64| char::from(SHADES[((value - low) / (high - low) * (SHADES.len() - 1) as f64).round() as usize]);
    Ok(pixels
        .chunks(SCAN_SIDE / 2)
        .map(|row| row.iter().map(shade).collect::<String>().trim_end().to_owned())
        .collect())
}
