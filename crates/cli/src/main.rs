//! The `hyperslab` command.

fn main() -> std::process::ExitCode {
    hyperslab_cli::run(std::env::args_os()).into()
}
