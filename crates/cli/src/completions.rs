//! `hyperslab completions`.

use std::io::{self, Write};

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use hyperslab::{Result, ResultExt};

use crate::Arguments;

/// Print the script that lets a shell complete hyperslab's options
#[derive(Args)]
#[command(after_help = "Examples:
  hyperslab completions bash > ~/.local/share/bash-completion/completions/hyperslab
  hyperslab completions fish > ~/.config/fish/completions/hyperslab.fish")]
pub(crate) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result<()> {
        // The generator panics if a write fails, which one to memory cannot.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "hyperslab", &mut script);
        io::stdout().write_all(&script).at("standard output")
    }
}
