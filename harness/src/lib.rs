//! The command line, which only wires the other crates together.
//!
//! Results go to standard output; progress and warnings go to standard error. A program that calls
//! [`main`] with a [`Workload`] of its own is the whole of skewlab with that workload added.

// First, so that its macros replace the standard ones in every module below.
#[macro_use]
mod console;

mod builtin;
mod check;
mod compare;
mod completions;
mod explain;
mod folders;
mod hunt;
mod inside;
mod listing;
mod live;
mod log;
mod plan;
mod run;
mod scenario;
mod shortfalls;
mod up;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use skewlab_experiment::{Registry, Status, Workload};
use skewlab_lab::ShaperChoice;

const EXAMPLES: &str = "\
Examples:
  skewlab run ping                    Run a built-in scenario
  skewlab init ping                   Write ping.toml, to edit
  skewlab run ping.toml --out wan     Run it, and keep the CSV in wan/
  skewlab explain ping.toml           Find the round trips behind its latency
  skewlab exec ping.toml a            Open a shell in host a
  skewlab do set a b delay=80ms       From there, change the link

Exit status: 0 done; 1 a violation, a missed requirement, a failed process or a regression; 2 bad input;
3 this machine cannot run it or distorted it, or compare could not decide.";

/// Runs real programs in Linux network namespaces over shaped links, and measures them.
#[derive(Parser)]
#[command(name = "skewlab", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show what the lab is doing
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Exec(inside::Exec),
    Up(up::Args),
    /// End a lab that is up, and wait until it is gone
    Down(live::WhichLab),
    On(inside::On),
    Do(live::Do),
    Status(live::Status),
    Plan(plan::Args),
    Check(check::Args),
    Report(folders::Report),
    Compare(compare::Args),
    Explain(explain::Args),
    Hunt(hunt::Args),
    Merge(folders::Merge),
    /// List the built-in scenarios
    List,
    Init(listing::Init),
    /// Say what this machine can do, and how to fix what it cannot
    Doctor {
        /// The shaper to try
        #[arg(long, value_enum, default_value_t)]
        shaper: ShaperChoice,
    },
    /// Print the JSON Schema of scenarios, for editors
    Schema,
    Completions(completions::Args),
}

/// The built-in scenarios, and the papers' workload followed by `more`.
pub fn registry(more: &[&'static dyn Workload]) -> Registry {
    Registry::new(
        &[&[&skewlab_papers::Papers as _], more].concat(),
        builtin::ALL,
    )
}

/// Does what the command line says. Call it before any thread starts.
pub fn main(more: &[&'static dyn Workload]) -> ExitCode {
    // One binary is both programs, so that one install gives a node of the same version.
    let called_as = std::env::args_os().next().unwrap_or_default();
    if std::path::Path::new(&called_as).ends_with("skewlab-node") {
        return skewlab_node::cli::main();
    }
    let Cli { command, verbose } = Cli::parse();
    log::start(verbose);
    let status = run(&registry(more), command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Status::of(&error)
    });
    ExitCode::from(status.code())
}

fn run(registry: &Registry, command: Command) -> Result<Status> {
    match command {
        Command::Run(args) => run::run(registry, &args),
        Command::Exec(args) => inside::exec(registry, &args),
        Command::Up(args) => up::run(registry, args),
        Command::Down(lab) => live::down(&lab),
        Command::On(args) => inside::on(&args),
        Command::Do(args) => live::make(args),
        Command::Status(args) => live::status(&args),
        Command::Doctor { shaper } => Ok(doctor(shaper)),
        Command::Plan(args) => plan::run(registry, &args),
        Command::Check(args) => check::run(registry, &args),
        Command::Report(args) => folders::report(registry, &args),
        Command::Compare(args) => compare::run(registry, &args),
        Command::Explain(args) => explain::run(registry, &args),
        Command::Hunt(args) => hunt::run(registry, &args),
        Command::Merge(args) => folders::merge(registry, &args),
        Command::Completions(args) => completions::run(&args),
        Command::List => listing::list(),
        Command::Init(args) => listing::init(&args),
        Command::Schema => listing::schema(registry),
    }
}

fn doctor(shaper: ShaperChoice) -> Status {
    let Some(shaper) = skewlab_lab::runner::doctor(shaper, |finding| println!("{finding}")) else {
        return Status::Inconclusive;
    };
    println!("\nThis machine can run labs, with the {shaper} shaper.");
    Status::Done
}

/// Writes a result that exists nowhere else, so that losing it to a full disk is an error.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    crate::console::write(text.as_ref()).context("cannot write to standard output")
}
