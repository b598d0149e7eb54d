//! `skewlab exec` and `skewlab on`.

use std::ffi::OsString;

use anyhow::Result;

use super::scenario::ScenarioArgs;
use crate::exit::{BadInput, Status};
use crate::lab::{self, Machine, ShaperChoice, sandbox};
use crate::plan::Plan;
use crate::plan::names::Directory;
use crate::run;

/// Build a lab and run a command or a shell in one of its hosts
///
/// The nodes, the background processes and the timeline run, but no workload. Of a sweep, the first
/// cell is built.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab exec figure1 cn1
  skewlab exec figure1 cn1 -- traceroute cn4
  skewlab exec figure1 cn3 -- skewlab-node view")]
pub struct Exec {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The host to run it in
    host: String,
    /// What shapes the links
    #[arg(long, value_enum, default_value_t)]
    shaper: ShaperChoice,
    /// The program and its arguments [default: your shell]
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// From inside a lab: run a command in another host
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skewlab on r1 -- tcpdump -c 10")]
pub struct On {
    /// The host to run it in
    host: String,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

pub fn exec(args: &Exec) -> Result<Status> {
    let document = args.scenario.open()?;
    let plan = Plan::of(&document, 0)?;
    let host = Directory::new(&plan.network)
        .host("", &args.host)
        .map_err(|problem| {
            let remedy = problem
                .remedy
                .unwrap_or_else(|| "`skewlab plan --csv hosts` lists the hosts".to_owned());
            BadInput(format!("{}; {remedy}", problem.message))
        })?;
    sandbox::enter()?;
    let choice = args.shaper.given(plan.netem_obstacle().as_deref())?;
    let shaper = Machine::probe(choice, &plan.scenario.tcp)?.shaper;
    eprintln!("Links are shaped by {shaper}.");
    run::exec::run(&plan, shaper, host, &args.command)
}

pub fn on(args: &On) -> Result<Status> {
    lab::process::on(&args.host, &args.command)
}
