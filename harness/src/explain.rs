//! `skewlab explain`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use skewlab_experiment::explain::{self, Effort};
use skewlab_experiment::scenario::load::Setting;
use skewlab_experiment::{Registry, Status, report};
use skewlab_net::BadInput;
use skewlab_net::units::Span;

use crate::run::{out_dir, refuse_idle, tell_where};
use crate::scenario::{LabArgs, ScenarioArgs};
use crate::shortfalls::tell_failures;

const STEPS: [Span; 2] = [
    Span(Duration::from_micros(100)),
    Span(Duration::from_secs(1)),
];

/// Find which links a latency waits for, how often, and how much of it is other work
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab explain etcd
  skewlab explain app.toml --set vars.delay=10ms --out why

Exit status: 0 explained; 1 a failed process; 2 bad input; 3 nothing could be explained.")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The result folder, which gets explain.csv [default: results/NAME-explain-N]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stop probing after this long, once each link has three pairs of trials
    #[arg(long, value_name = "DURATION", default_value = "2min")]
    budget: Span,
    /// The most pairs of trials for each link
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..))]
    trials: u32,
    /// The most that is added to a link's delay [default: 4 to 8 ms, depending on the longest link]
    #[arg(long, value_name = "DURATION")]
    step: Option<Span>,
    #[command(flatten)]
    labs: LabArgs,
}

pub fn run(registry: &Registry, args: &Args) -> Result<Status> {
    let [least, most] = STEPS;
    if args.step.is_some_and(|step| step < least || step > most) {
        bail!(BadInput(format!("--step must be from {least} to {most}")));
    }
    let experiment = args
        .scenario
        .load(registry, [Setting::number("trials", args.trials.into())])?;
    refuse_idle(&experiment)?;
    let runner = args.labs.runner(experiment)?;
    let name = runner.experiment.document.name();
    let dir = out_dir(args.out.as_deref(), &format!("{name}-explain"))?;
    eprintln!(
        "Explaining {name} under the {} shaper, into {}",
        runner.machine.shaper,
        dir.display()
    );
    let effort = Effort {
        budget: args.budget.0,
        step: args.step.map(|step| step.0),
    };
    let status = explain::run(&runner, &dir, effort)?;
    print!("\n{}", report::finish(registry, &dir)?);
    tell_where(&dir);
    Ok(match tell_failures(registry, &registry.results(&dir)?)? {
        true if status != Status::Interrupted => Status::Failed,
        _ => status,
    })
}
