//! From `[[event]]` to changes.

use std::collections::{HashMap, HashSet};

use skewlab_net::link::LinkSettings;
use skewlab_net::name_patterns::is_pattern;
use skewlab_net::network::{Direction, LinkId};
use skewlab_net::shape::Shape;
use skewlab_net::{Problem, limits, topology};

use super::targets::{Member, Names};
use super::{Change, Fault, Timed};
use crate::scenario::tables::Scenario;
use crate::scenario::tables::event::Event;

pub fn plan(scenario: &Scenario, names: &Names) -> Result<Vec<Timed>, Problem> {
    let mut events: Vec<_> = scenario.event.iter().enumerate().collect();
    events.sort_by_key(|(_, event)| event.at);
    // Those of the links that earlier events have set.
    let mut shapes = HashMap::new();
    let mut timeline = Vec::new();
    for (index, event) in events {
        let planned = |link| names.directory.network.link(link).shapes;
        let before = |link| shapes.get(&link).copied().unwrap_or_else(|| planned(link));
        let change = change(&format!("event[{index}]"), event, names, &before)?;
        if let Some(Change::Set {
            link,
            shapes: after,
            ..
        }) = &change
        {
            shapes.insert(link.link, **after);
        }
        timeline.extend(change.map(|change| Timed {
            at: event.at.0,
            change,
        }));
    }
    Ok(timeline)
}

/// Gives none for an event that is a workload's. `shapes` has those of each link before it.
pub fn change(
    key: &str,
    event: &Event,
    names: &Names,
    shapes: &dyn Fn(LinkId) -> [Shape; 2],
) -> Result<Option<Change>, Problem> {
    let at = |action: &str| format!("{key}.{action}");
    let link = |action, pair| names.directory.link(&at(action), pair);
    let fault = |action, fault, name: &Option<String>| {
        name.as_ref().map(|name| {
            names
                .target(&at(action), name)
                .map(|target| Change::Fault(fault, target))
        })
    };
    let changes = [
        event
            .set
            .as_ref()
            .map(|settings| set(&at("set"), settings, names, shapes)),
        event
            .cut
            .as_ref()
            .map(|pair| link("cut", pair).map(Change::Cut)),
        event
            .down
            .as_ref()
            .map(|pair| link("down", pair).map(Change::Down)),
        event
            .restore
            .as_ref()
            .map(|pair| link("restore", pair).map(Change::Restore)),
        event
            .partition
            .as_ref()
            .map(|groups| partition(&at("partition"), groups, event.one_way, names)),
        event.heal.filter(|&heal| heal).map(|_| Ok(Change::Heal)),
        fault("kill", Fault::Kill, &event.kill),
        fault("restart", Fault::Restart, &event.restart),
        fault("pause", Fault::Pause, &event.pause),
        fault("resume", Fault::Resume, &event.resume),
    ];
    let changes = changes
        .into_iter()
        .flatten()
        .collect::<Result<Vec<_>, _>>()?;
    let mut keys = changes
        .iter()
        .map(Change::key)
        .chain(event.of_workloads.keys().copied());
    match (keys.next(), keys.next()) {
        (Some(_), None) if event.one_way && event.partition.is_none() => Err(Problem::at(at("one_way"), "one_way goes with partition")),
        (Some(_), None) => Ok(changes.into_iter().next()),
        (_, Some(second)) => {
            let problem = Problem::at(at(second), "an event does one thing");
            Err(problem.remedy("give this an [[event]] of its own, at the same time"))
        }
        (None, None) => Err(Problem::at(key, "this event does nothing").remedy(
            "add a key such as set, cut, down, restore, partition, heal = true, kill, restart, pause or resume")),
    }
}

fn set(
    key: &str,
    settings: &LinkSettings,
    names: &Names,
    shapes: &dyn Fn(LinkId) -> [Shape; 2],
) -> Result<Change, Problem> {
    let link = names.directory.link_to_set(key, settings)?;
    let mut shapes = shapes(link.link);
    topology::change(key, settings, &mut shapes, link.side)?;
    for direction in Direction::both(link.link) {
        limits::check_shape(names.directory.network, direction, &shapes[direction.side])
            .map_err(|error| Problem::at(key, error.0))?;
    }
    Ok(Change::Set {
        link,
        settings: Box::new(settings.clone()),
        shapes: Box::new(shapes),
    })
}

fn partition(
    key: &str,
    written: &[Vec<String>],
    one_way: bool,
    names: &Names,
) -> Result<Change, Problem> {
    if written.is_empty() || written.iter().any(Vec::is_empty) {
        return Err(
            Problem::at(key, "a partition needs groups, each with a host")
                .remedy("write [[\"a\", \"b\"], [\"c\"]]"),
        );
    }
    let mut groups: Vec<Vec<Member>> = vec![Vec::new(); written.len()];
    let mut seen = HashSet::new();
    for (group, members) in written.iter().enumerate() {
        for (index, name) in members.iter().enumerate() {
            let key = format!("{key}[{group}][{index}]");
            let hosts = match is_pattern(name) {
                true => names
                    .directory
                    .addressed_group(&key, name)?
                    .into_iter()
                    .map(Member::Host)
                    .collect(),
                false => vec![names.member(&key, name)?],
            };
            for member in hosts {
                if !seen.insert(member) {
                    return Err(Problem::at(
                        key,
                        format!("{name} is in the partition twice"),
                    ));
                }
                groups[group].push(member);
            }
        }
    }
    Ok(Change::Partition { groups, one_way })
}
