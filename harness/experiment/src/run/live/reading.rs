//! Reads a live change. It refuses all that the lab would, so that a mistake changes nothing.

use serde_json::Value;
use skewlab_lab::Shaper;
use skewlab_lab::ShaperChoice;
use skewlab_net::Problem;
use skewlab_net::keys::{KeyPath, decode};
use skewlab_net::netem::netem_obstacle;
use skewlab_net::network::LinkId;
use skewlab_net::shape::Shape;
use skewlab_net::topology::reshape;
use skewlab_net::units::Span;

use crate::plan::timeline::{self, Change, Fault, Target, Timed};
use crate::plan::{Plan, ProgramId};
use crate::run::drivers::Drivers;
use crate::run::events::Events;
use crate::scenario::tables::event::Event;
use crate::trial::{State, Trial};

pub fn read(
    trial: &Trial,
    drivers: &Drivers,
    events: &Events,
    mut keys: Value,
) -> Result<Change, Problem> {
    if let Some(keys) = keys.as_object_mut() {
        keys.insert("at".into(), "0s".into());
    }
    let event: Event = decode(keys, &KeyPath::default(), |_| Vec::new())?;
    if let Some(settings) = &event.set {
        settings.load_traces("set", &trial.plan.base_dir)?;
    }
    let shapes = |link| trial.shapes.of_link(link);
    let change = timeline::change("", &event, &trial.plan.names(), &shapes)?;
    let mut change = change.ok_or_else(|| Problem::at("", "this event cannot be made live"))?;
    match &mut change {
        Change::Set { link, shapes, .. } => check_set(trial, events, link.link, **shapes)?,
        Change::Fault(fault, Target::Programs(group)) => {
            let first = group[0];
            group.retain(|&id| match drivers.state(id) {
                State::Waiting => false,
                State::Ended | State::Failed => matches!(fault, Fault::Kill | Fault::Restart),
                State::Running | State::Paused | State::Restarting => true,
            });
            if group.is_empty() {
                let problem =
                    Problem::at("", format!("{} is not running", name(trial.plan, first)));
                return Err(problem.remedy("see `skewlab status`"));
            }
        }
        _ => {}
    }
    Ok(change)
}

pub fn name(plan: &Plan, id: ProgramId) -> String {
    let program = plan.program(id);
    program
        .label(&plan.network)
        .unwrap_or_else(|| plan.network.name(program.host).into())
}

/// The new shapes must suit the shaper, and so must what the timeline will make of them.
fn check_set(
    trial: &Trial,
    events: &Events,
    link: LinkId,
    mut shapes: [Shape; 2],
) -> Result<(), Problem> {
    check_shaper(trial, link, &shapes)?;
    for Timed { at, change } in events.pending() {
        if let Change::Set {
            link: later,
            settings,
            ..
        } = change
            && later.link == link
        {
            let outcome = reshape("", settings, &mut shapes, later.side, true)
                .and_then(|()| check_shaper(trial, link, &shapes));
            outcome.map_err(|problem| Problem {
                message: format!(
                    "after the scenario's `set` at {}, {}",
                    Span(*at),
                    problem.message
                ),
                ..problem
            })?;
        }
    }
    Ok(())
}

fn check_shaper(trial: &Trial, link: LinkId, shapes: &[Shape; 2]) -> Result<(), Problem> {
    let network = &trial.plan.network;
    let all = network.directions().map(|way| match way.link == link {
        true => (way, shapes[way.side]),
        false => (way, trial.lab.shape(way)),
    });
    if trial.lab.shaper() != Shaper::Netem {
        return Ok(());
    }
    let queues = ShaperChoice::Netem.given_queues(shapes.map(|shape| shape.queue.discipline));
    queues.map_err(|error| Problem::at("", error.to_string()))?;
    match netem_obstacle(network, all) {
        Some(obstacle) => Err(Problem::at("", obstacle).remedy("use --shaper builtin")),
        None => Ok(()),
    }
}
