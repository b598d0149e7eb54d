//! Refuses all of a live change that the lab would, so that a mistake changes nothing.

use skewlab_lab::Error;
use skewlab_lab::runner::TrialLab;
use skewlab_net::Problem;
use skewlab_net::change::{Change, ProgramFault, Target};
use skewlab_net::host_limits::unprepared;
use skewlab_net::network::HostId;
use skewlab_net::units::Span;

use crate::plan::Plan;
use crate::run::drivers::Drivers;
use crate::run::events::Events;
use crate::timeline::nothing_to_restart;
use crate::trial::State;

/// Gives the change without the programs that it cannot hit now.
pub fn admit(
    plan: &Plan,
    lab: &TrialLab,
    drivers: &Drivers,
    events: &Events,
    mut change: Change,
) -> Result<Change, Problem> {
    let declared = &plan.timeline.declared;
    match &mut change {
        Change::Set(_, settings) => {
            settings.load_traces("set", &plan.inputs.base_dir)?;
            // It must also suit what the timeline will make of the link later.
            let mut links = lab.links();
            lab.rehearse(&mut links, &change)
                .map_err(|it| refusal("", it))?;
            for later in events
                .pending()
                .filter(|it| matches!(it.change, Change::Set(..)))
            {
                let when = format!("after the scenario's `set` at {}, ", Span(later.at));
                lab.rehearse(&mut links, &later.change)
                    .map_err(|it| refusal(&when, it))?;
            }
        }
        Change::Limit(..) => {
            (lab.rehearse(&mut lab.links(), &change)).map_err(|it| refusal("", it))?
        }
        Change::Program(ProgramFault::Crash, target) => {
            let has_scratch = |host: &HostId| declared.programs.iter().any(|it| it.host == *host);
            let mut hosts = declared.hosts_of(target).into_iter().filter(has_scratch);
            if let Some(host) = hosts.find(|&host| lab.disk(host).is_err()) {
                let why = "has scratch folders, which could not lose what was not synced";
                return Err(unprepared(why, lab.network().name(host), "storage = {}"));
            }
        }
        Change::Program(ProgramFault::Restart, target)
            if declared
                .hosts_of(target)
                .into_iter()
                .any(|it| lab.has_crashed(it)) => {}
        Change::Program(_, Target::Host(host)) => {
            return Err(nothing_to_restart("", lab.network().name(*host)));
        }
        Change::Program(fault, Target::Programs(group)) => {
            let first = group[0];
            group.retain(|&id| match drivers.state(id) {
                State::Waiting => false,
                State::Ended | State::Failed => {
                    matches!(fault, ProgramFault::Kill | ProgramFault::Restart)
                }
                State::Running | State::Paused | State::Restarting => true,
            });
            if group.is_empty() {
                let name = declared.name(lab.network(), first);
                let problem = Problem::at("", format!("{name} is not running"));
                return Err(problem.remedy("see `skewlab status`"));
            }
        }
        _ => {}
    }
    Ok(change)
}

fn refusal(opening: &str, error: Error) -> Problem {
    let mut problem = match error {
        Error::Invalid(problem) => problem,
        other => Problem::at("", other.to_string()),
    };
    problem.message.insert_str(0, opening);
    problem
}
