//! The command line of `skewlab-node`.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "skewlab-node", version, about, arg_required_else_help = true)]
struct Cli {}

/// Runs the command that the process's own arguments name.
pub fn main() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
