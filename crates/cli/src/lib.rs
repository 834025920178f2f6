//! The `hyperslab` command, as a function that both the binary and the Python package call.

mod completions;
mod demo;
mod frames;
mod info;
mod read;
mod rechunk;
mod rechunker_flags;
mod reduce;
mod source;
mod store_report;
mod terminal;
mod text;
mod verify;
mod zarr;

use std::ffi::OsString;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use hyperslab::{Context, ErrorKind, Result, catch_panic};

use terminal::Terminal;

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Slice, reduce and rechunk instrument data where it lies.
///
/// A SOURCE is an HDF5 or NetCDF file, a Zarr or strax store, or detector frame files: a path, or an s3://, http:// or
/// https:// address. S3 settings come from the usual AWS_* variables and files.
#[derive(Parser)]
#[command(name = "hyperslab", bin_name = "hyperslab", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
struct Common {
    /// Use at most this many threads [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Show no progress and no summary
    #[arg(long, short, global = true)]
    quiet: bool,
    /// Print requests, bytes and the time of each stage on standard error
    #[arg(long, global = true)]
    stats: bool,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Info(info::Info),
    Read(read::Read),
    Rechunk(rechunk::Rechunk),
    Verify(verify::Verify),
    Reduce(Box<reduce::Reduce>),
    Completions(completions::Completions),
}

/// What a subcommand works with.
struct Session {
    context: Context,
    terminal: Arc<Terminal>,
}

impl Session {
    fn with_context(&self, context: Context) -> Self {
        Self { context, terminal: self.terminal.clone() }
    }
}

/// Runs the command. `arguments` start with the program's name. Returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, common } = match Arguments::try_parse_from(arguments).and_then(Arguments::checked) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { WRONG_USAGE } else { 0 };
        }
    };
    let terminal = Arc::new(Terminal::new(common.quiet));
    let mut context = Context::default().with_monitor(terminal.clone());
    if let Some(threads) = common.threads {
        context = context.with_threads(threads.into());
    }
    let session = Session { context, terminal };
    let result = catch_panic(|| command.run(&session));
    if common.stats {
        session.terminal.print_stats(session.context.stats());
    }
    match result {
        Ok(()) => 0,
        Err(error) => {
            session.terminal.print_error(&error);
            if error.kind() == ErrorKind::Interrupted { INTERRUPTED } else { FAILED }
        }
    }
}

impl Arguments {
    /// Finds the wrong usage that the parser cannot.
    fn checked(self) -> Result<Self, clap::Error> {
        match &self.command {
            Command::Rechunk(rechunk) if let Err(cause) = rechunk.places() => {
                Err(clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, format!("{cause}\n")))
            }
            Command::Reduce(reduce) if let Some(name) = reduce.misplaced() => Err(clap::Error::raw(
                clap::error::ErrorKind::ArgumentConflict,
                format!("{name} has no meaning for this --op\n"),
            )),
            _ => Ok(self),
        }
    }
}

impl Command {
    fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Demo(demo) => demo.run(session),
            Self::Completions(completions) => completions.run(),
            Self::Info(info) => info.run(session),
            Self::Read(read) => read.run(session),
            Self::Rechunk(rechunk) => rechunk.run(session),
            Self::Verify(verify) => verify.run(session),
            Self::Reduce(reduce) => reduce.run(session),
        }
    }
}
