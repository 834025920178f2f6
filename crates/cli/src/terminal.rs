//! Everything that the command shows: results on standard output; progress, notes and errors on standard error.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hyperslab::{Error, Monitor, Result, Stats, printable};
use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use signal_hook::consts::{SIGINT, SIGTERM};

const BAR: &str = "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}  {decimal_bytes_per_sec}  {eta} left";

pub(crate) struct Terminal {
    quiet: bool,
    began: Instant,
    interrupted: Arc<AtomicBool>,
    bar: Mutex<WeakProgressBar>,
    /// The real path and the length of the file that the output will replace.
    replaced: Mutex<Option<(PathBuf, u64)>>,
}

impl Terminal {
    pub(crate) fn new(quiet: bool) -> Self {
        let interrupted = Arc::new(AtomicBool::new(false));
        // The first signal lets the command clear what it has staged; a second one ends it at once. If a handler
        // cannot be set, the signal keeps its usual effect.
        for signal in [SIGINT, SIGTERM] {
            let _ = signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, interrupted.clone());
            let _ = signal_hook::flag::register(signal, interrupted.clone());
        }
        Self { quiet, began: Instant::now(), interrupted, bar: Mutex::default(), replaced: Mutex::default() }
    }

    /// From now on, refuses to read the file at `output`: a member of a scan, a mask, or data that a source refers to.
    pub(crate) fn will_replace(&self, output: &Path) {
        let existing = fs::canonicalize(output).and_then(|path| Ok((fs::metadata(&path)?.len(), path)));
        *self.replaced.lock().unwrap_or_else(PoisonError::into_inner) = existing.ok().map(|(len, path)| (path, len));
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.quiet
    }

    /// Prints one line of the result that was asked for. A reader that has seen enough is no error.
    pub(crate) fn print(&self, line: impl Display) -> Result<()> {
        match writeln!(io::stdout(), "{}", printable(&line.to_string())) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::from(error).at("standard output")),
            _ => Ok(()),
        }
    }

    /// Prints one line about what was done, unless told to be quiet.
    pub(crate) fn summarize(&self, line: impl Display) -> Result<()> {
        if self.quiet { Ok(()) } else { self.print(line) }
    }

    /// Tells of something that the user may not expect.
    pub(crate) fn note(&self, note: impl Display) {
        self.complain(format_args!("note: {note}"));
    }

    pub(crate) fn print_error(&self, error: &Error) {
        self.complain(format_args!("error: {error}"));
    }

    pub(crate) fn print_stats(&self, stats: &Stats) {
        let bytes = |count: u64| format!("{count} ({})", DecimalBytes(count));
        self.complain(format_args!("requests       {}", stats.requests.get()));
        self.complain(format_args!("bytes fetched  {}", bytes(stats.bytes_fetched.get())));
        self.complain(format_args!("bytes decoded  {}", bytes(stats.bytes_decoded.get())));
        let stages = [
            ("plan", &stats.plan_time),
            ("fetch", &stats.fetch_time),
            ("decode", &stats.decode_time),
            ("deliver", &stats.deliver_time),
        ];
        for (stage, time) in stages {
            self.complain(format_args!("{stage:14} {:.3} s over all threads", time.get() as f64 / 1e9));
        }
        self.complain(format_args!("elapsed        {:.3} s", self.began.elapsed().as_secs_f64()));
    }

    fn complain(&self, line: impl Display) {
        // There is nowhere left to report a failure to.
        let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
    }
}

impl Monitor for Terminal {
    fn interrupted(&self) -> bool {
        self.interrupted.load(Relaxed)
    }

    fn opens(&self, path: &Path, len: u64) -> Result<()> {
        match &*self.replaced.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((output, output_len)) if len == *output_len && fs::canonicalize(path)? == *output => {
                Err(Error::invalid("the output would replace this input"))
            }
            _ => Ok(()),
        }
    }

    fn start(&self, stage: &str, total: u64) -> Option<Box<dyn Fn(u64) + Send + Sync>> {
        let mut shown = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
        // A stage within another has no bar of its own.
        if self.quiet || shown.upgrade().is_some() {
            return None;
        }
        let bar = Some(ProgressBar::new(total)).filter(|bar| !bar.is_hidden())?;
        let bar = bar.with_style(ProgressStyle::with_template(BAR).ok()?).with_finish(ProgressFinish::AndClear);
        bar.set_message(printable(stage));
        bar.enable_steady_tick(Duration::from_millis(100));
        *shown = bar.downgrade();
        Some(Box::new(move |bytes| bar.inc(bytes)))
    }
}
