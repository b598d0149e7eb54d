//! `skewlab hunt`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skewlab_experiment::hunt::{self, Catch, Effort, FOUND, REPRODUCER};
use skewlab_experiment::{Registry, Status};
use skewlab_lab::runner;
use skewlab_net::BadInput;
use skewlab_net::units::Span;
use skewlab_net::wording::count;

use crate::run::{out_dir, quoted, refuse_idle, tell_where};
use crate::scenario::{LabArgs, ScenarioArgs};

/// Search for faults that make a scenario fail, and shrink them to a small case
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab hunt redis-sentinel
  skewlab hunt app.toml --budget 20min --parallel auto --out found

Exit status: 0 nothing was found; 1 a failure was found; 2 bad input; 3 fewer than half of the trials
could be decided.")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The folder for reproducer.toml and the failing trial [default: results/NAME-hunt-N]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Start no new schedule after this long. Shrinking may then take as long again
    #[arg(long, value_name = "DURATION", default_value = "5min")]
    budget: Span,
    /// The most schedules to try
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    trials: Option<u32>,
    #[command(flatten)]
    labs: LabArgs,
}

pub fn run(registry: &Registry, args: &Args) -> Result<Status> {
    let experiment = args.scenario.load(registry, [])?;
    refuse_idle(&experiment)?;
    if experiment.cells.len() > 1 {
        let swept = experiment.document.swept_keys().join(", ");
        bail!(BadInput(format!(
            "a hunt takes one cell of a sweep; choose one with --set, for {swept}"
        )));
    }
    let runner = args.labs.runner(experiment)?;
    let name = runner.experiment.document.name();
    let dir = out_dir(args.out.as_deref(), &format!("{name}-hunt"))?;
    let entries = std::fs::create_dir_all(&dir).and_then(|()| dir.read_dir());
    match entries.map(|mut it| it.next().is_none()) {
        Ok(true) => {}
        Ok(false) => bail!(BadInput(format!("{} is not empty", dir.display()))),
        Err(error) => bail!(BadInput(format!("cannot use {}: {error}", dir.display()))),
    }
    eprintln!(
        "Hunting in {name} under the {} shaper, into {}",
        runner.machine.shaper,
        dir.display()
    );
    let effort = Effort {
        budget: args.budget.0,
        schedules: args.trials.map(|it| it as usize),
    };
    let outcome = hunt::run(&runner, &dir, &effort)?;

    let faults = Vec::from_iter(
        outcome
            .faults
            .iter()
            .map(|(kind, made)| format!("{made} {kind}")),
    );
    let faults = if faults.is_empty() {
        "none".into()
    } else {
        faults.join(", ")
    };
    let schedules = count(outcome.schedules, "schedule");
    println!(
        "\nTried {schedules}, and could decide {}. The faults: {faults}.",
        outcome.decided
    );
    Ok(if let Some(catch) = &outcome.catch {
        tell(catch, &dir, args.labs.shaper_option(&runner.machine.shaper));
        Status::Failed
    } else if runner::interrupted() {
        Status::Interrupted
    } else if 2 * outcome.decided < outcome.schedules.max(1) {
        let doubt = outcome
            .doubt
            .unwrap_or_else(|| "the budget left no time for any".into());
        eprintln!(
            "error: fewer than half of the trials could be decided. The last reason: {doubt}"
        );
        Status::Inconclusive
    } else {
        println!("No failure was found.");
        Status::Done
    })
}

fn tell(catch: &Catch, dir: &Path, option: Option<String>) {
    match catch.trial {
        0 => println!("\nIt fails even without faults. {}", catch.failure.text),
        trial => {
            println!("\nTrial {trial} failed. {}", catch.failure.text);
            let (first, left) = (count(catch.first_faults, "fault"), catch.faults.len());
            println!(
                "\nShrunk from {first} to {left}{}",
                if left == 0 { "." } else { ":" }
            );
        }
    }
    catch.faults.iter().for_each(|fault| println!("  {fault}"));
    let ((runs, failed), reproducer) = (catch.replays, quoted(dir.join(REPRODUCER).as_os_str()));
    let option = option.map(|it| format!(" {it}")).unwrap_or_default();
    println!(
        "It failed again in {failed} of {}:  skewlab run {reproducer}{option}",
        count(runs, "run")
    );
    tell_where(&dir.join(FOUND));
}
