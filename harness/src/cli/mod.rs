//! The command line. Results go to standard output; progress and warnings go to standard error.

mod catalogue;
mod check;
mod compare;
mod completions;
mod folders;
mod inside;
mod plan;
mod run;
mod scenario;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::exit::Status;
use crate::lab::{self, ShaperChoice};

const EXAMPLES: &str = "\
Examples:
  skewlab run figure1                 Run a built-in scenario
  skewlab init ping                   Write ping.toml, to edit
  skewlab run ping.toml --out wan     Run it, and keep the CSV in wan/
  skewlab exec ping.toml a            Open a shell in host a

Exit status: 0 done; 1 a violation, a failed process or a regression; 2 bad input;
3 this machine cannot run it or distorted it, or compare could not decide.";

/// Runs real programs in Linux network namespaces over shaped links, and measures them.
#[derive(Parser)]
#[command(name = "skewlab", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Exec(inside::Exec),
    On(inside::On),
    Plan(plan::Args),
    Check(check::Args),
    Report(folders::Report),
    Compare(compare::Args),
    Merge(folders::Merge),
    /// List the built-in scenarios
    List,
    Init(catalogue::Init),
    /// Say what this machine can do, and how to mend what it cannot
    Doctor {
        /// The shaper to try
        #[arg(long, value_enum, default_value_t)]
        shaper: ShaperChoice,
    },
    /// Print the JSON Schema of scenarios, for editors
    Schema,
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let status = run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Status::of(&error)
    });
    ExitCode::from(status.code())
}

fn run(command: Command) -> Result<Status> {
    match command {
        Command::Run(args) => run::run(&args),
        Command::Exec(args) => inside::exec(&args),
        Command::On(args) => inside::on(&args),
        Command::Doctor { shaper } => Ok(lab::doctor(shaper)),
        Command::Plan(args) => plan::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Report(args) => folders::report(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Merge(args) => folders::merge(&args),
        Command::Completions(args) => completions::run(&args),
        Command::List => catalogue::list(),
        Command::Init(args) => catalogue::init(&args),
        Command::Schema => catalogue::schema(),
    }
}

/// Writes a result that exists nowhere else, so that losing it to a full disk is an error.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    crate::console::write(text.as_ref()).context("cannot write to standard output")
}

/// Prints an error for each pattern that took no sample, and says whether there was one.
fn tell_unmatched(results: &crate::results::Results) -> Result<bool> {
    let unmatched = crate::check::patterns::unmatched(results)?;
    for pattern in &unmatched {
        eprintln!("error: {pattern}");
    }
    Ok(!unmatched.is_empty())
}
