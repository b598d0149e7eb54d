//! `skewlab exec` and `skewlab on`, and what `exec` shares with `up`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use skewlab_experiment::run::Runner;
use skewlab_experiment::run::exec::Visit;
use skewlab_experiment::run::live::{Request, is_own_lab};
use skewlab_experiment::scenario::load::Setting;
use skewlab_experiment::{Experiment, Registry, Status};
use skewlab_lab::{ShaperChoice, runner};
use skewlab_net::BadInput;
use skewlab_net::names::Directory;

use crate::live::WhichLab;
use crate::scenario::ScenarioArgs;

/// Build a lab and run a command or a shell in one of its hosts
///
/// The scenario's background processes and events run, but its foreground processes do not. If it
/// has a sweep, the first cell is built. Inside the lab, `skewlab do` makes faults.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab exec ping a
  skewlab exec ping a -- traceroute b
  skewlab exec app.toml client --out record -- pytest")]
pub struct Exec {
    #[command(flatten)]
    lab: VisitArgs,
    /// The host to run it in
    host: String,
    /// The program and its arguments [default: your shell]
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct VisitArgs {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// What shapes the links
    #[arg(long, value_enum, default_value_t)]
    shaper: ShaperChoice,
    /// Write a result folder here, with events.csv, links.csv, trials.csv and the logs
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: Option<PathBuf>,
}

/// Run a command in a host of a running lab
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  skewlab on r1 -- tcpdump -c 10\n  skewlab on client --lab demo -- bash"
)]
pub struct On {
    #[command(flatten)]
    lab: WhichLab,
    /// The host to run it in
    host: String,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl VisitArgs {
    /// Also gives the scenario's name.
    pub fn plan(&self, registry: &Registry) -> Result<(Visit, String)> {
        let ScenarioArgs {
            scenario,
            overrides,
        } = &self.scenario;
        let document = overrides.open(registry, scenario, [Setting::number("trials", 1)])?;
        let name = document.name().to_owned();
        let mut visit = Visit {
            plan: registry.plan(&document, 0)?,
            shaper: self.shaper,
            record: None,
        };
        if let Some(dir) = &self.out {
            let experiment = Experiment::new(registry, document.first_cell())?;
            visit.record = Some((Runner::new(experiment, self.shaper)?, dir.clone()));
        }
        Ok((visit, name))
    }
}

pub fn exec(registry: &Registry, args: &Exec) -> Result<Status> {
    let (visit, _) = args.lab.plan(registry)?;
    let host = Directory::new(&visit.plan.inputs.network)
        .host("", &args.host)
        .map_err(|problem| {
            let remedy = problem
                .remedy
                .unwrap_or_else(|| "`skewlab plan --csv hosts` lists the hosts".to_owned());
            BadInput(format!("{}; {remedy}", problem.message))
        })?;
    visit.exec(host, &args.command, |shaper| {
        eprintln!("Links are shaped by {shaper}.")
    })
}

pub fn on(On { lab, host, command }: &On) -> Result<Status> {
    if is_own_lab(lab.name().as_deref()) {
        return Ok(Status::Passed(runner::exec_in_host(host, command)?));
    }
    let (name, entrance) = lab.ask(&Request::Enter { host: host.clone() })?;
    let name = name.as_str().unwrap_or(host);
    Ok(Status::Passed(runner::run_from_outside(
        name, entrance, command,
    )?))
}
