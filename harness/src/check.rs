//! `skewlab check`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skewlab_experiment::operations::{self, DEFAULT_TIME_LIMIT, Finding, Model};
use skewlab_experiment::{Registry, Status, check};
use skewlab_net::BadInput;
use skewlab_net::units::Span;
use skewlab_net::wording::count;

use crate::shortfalls::tell_requirements;

/// Check a result folder again, or check a log of operations
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab check results/app-1
  skewlab check history.jsonl --model register

Exit status: 0 all holds; 1 a violation or a missed requirement; 2 bad input; 3 undecided.")]
pub struct Args {
    /// A result folder, or with --model a log of operations
    #[arg(value_name = "DIR|FILE")]
    path: PathBuf,
    /// What the system promises of the operations
    #[arg(long, value_enum)]
    model: Option<Model>,
    /// Give up on the log after this long
    #[arg(long, value_name = "DURATION", requires = "model", default_value_t = DEFAULT_TIME_LIMIT)]
    time_limit: Span,
}

pub fn run(registry: &Registry, args: &Args) -> Result<Status> {
    if let Some(model) = args.model {
        return check_log(&args.path, model, args.time_limit);
    }
    if args.path.is_file() {
        let path = args.path.display();
        bail!(BadInput(format!(
            "{path} is no result folder; to check a log of operations, give --model"
        )));
    }
    let results = registry.results(&args.path)?;
    let tally = check::folder(registry, &results)?;
    print!("{tally}");
    let required = tell_requirements(registry, &results)?.status;
    Ok(if tally.holds() {
        required
    } else {
        Status::Failed
    })
}

fn check_log(path: &Path, model: Model, Span(limit): Span) -> Result<Status> {
    let mut history = operations::read_file(path, model)?;
    let (text, status) = match operations::check(&mut history, model, limit)? {
        Finding::Holds => (
            format!(
                "The model allows all {}.",
                count(history.len(), "operation")
            ),
            Status::Done,
        ),
        Finding::Violated(violation) => (format!("VIOLATED {violation}"), Status::Failed),
        Finding::Undecided(why) => (format!("Undecided: {why}."), Status::Inconclusive),
    };
    crate::print(text + "\n")?;
    Ok(status)
}
