//! The flags of strax's `rechunker` command, so that scripts written for it carry over.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};
use hyperslab::{Context, Error, Result, StoreReport, log_stores, parse_size};

use crate::Session;

const STRAX_TARGET_SIZE: u64 = 200_000_000;

#[derive(Args)]
#[command(next_help_heading = "As in strax's rechunker")]
pub(crate) struct RechunkerFlags {
    /// A source
    #[arg(long, value_name = "PATH")]
    pub source: Option<OsString>,
    /// The destination
    #[arg(long, visible_alias = "destination", value_name = "PATH")]
    pub dest: Option<OsString>,
    /// False keeps the boundaries. True without a target size means 200 MB
    #[arg(long, value_name = "True|False", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    rechunk: Option<bool>,
    /// The target size in MB
    #[arg(long, visible_alias = "target_size_mb", value_name = "MB", value_parser = |text: &str| parse_size(&format!("{text}MB")))]
    target_size_mb: Option<u64>,
    /// False uses one thread; the others use threads
    #[arg(long, value_name = "HOW", ignore_case = true, value_parser = ["False", "True", "thread", "process"])]
    parallel: Option<String>,
    /// The most threads
    #[arg(long, visible_alias = "max_workers", value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_workers: Option<u16>,
    /// Add a row for each store to this file
    #[arg(long, visible_alias = "write_stats_to", value_name = "CSV", value_parser = PathBufValueParser::new().try_map(not_in_use))]
    write_stats_to: Option<PathBuf>,
    /// Print the peak memory
    #[arg(long, visible_alias = "profile_memory")]
    profile_memory: bool,
}

/// A slip in this path must not replace data.
fn not_in_use(path: PathBuf) -> Result<PathBuf> {
    if path.exists() && !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv")) {
        return Err(Error::invalid("it exists, and its name does not end in .csv"));
    }
    Ok(path)
}

impl RechunkerFlags {
    /// `given` is the value of `--target-size`.
    pub(crate) fn target_size(&self, given: Option<u64>) -> Option<u64> {
        let given = given.or(self.target_size_mb);
        self.rechunk.map_or(given, |rechunk| rechunk.then(|| given.unwrap_or(STRAX_TARGET_SIZE)))
    }

    pub(crate) fn limit_threads(&self, context: Context) -> Context {
        let is_serial = self.parallel.as_ref().is_some_and(|how| how.eq_ignore_ascii_case("false"));
        let most = if is_serial { 1 } else { self.max_workers.map_or(usize::MAX, usize::from) };
        let threads = context.threads().min(most);
        context.with_threads(threads)
    }

    /// Writes the statistics that were asked for.
    pub(crate) fn finish(&self, session: &Session, reports: &[&StoreReport], dry_run: bool) -> Result<()> {
        if let Some(path) = self.write_stats_to.as_ref().filter(|_| !dry_run && !reports.is_empty()) {
            log_stores(path, reports)?;
        }
        if self.profile_memory {
            let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
            session
                .terminal
                .print(format_args!("peak memory: {}", peak.map_or("not known on this system", str::trim)))?;
        }
        Ok(())
    }
}
