//! From `[[event]]` to changes.

use std::collections::HashMap;

use super::targets::{Member, Names};
use super::{Change, Fault, Timed};
use crate::lab::limits;
use crate::plan::network::{Direction, LinkId, Role};
use crate::plan::shape::Shape;
use crate::plan::topology::{between, reshape};
use crate::scenario::Problem;
use crate::scenario::tables::Scenario;
use crate::scenario::tables::event::Event;
use crate::scenario::tables::link::LinkSettings;

/// The shapes of the links that earlier events have set.
type Shapes = HashMap<LinkId, [Shape; 2]>;

pub fn plan(scenario: &Scenario, names: &Names) -> Result<Vec<Timed>, Problem> {
    let mut events: Vec<_> = scenario.event.iter().enumerate().collect();
    events.sort_by_key(|(_, event)| event.at);
    let mut shapes = Shapes::new();
    let mut timeline = Vec::new();
    for (index, event) in events {
        timeline.push(Timed {
            at: event.at.0,
            change: change(&format!("event[{index}]"), event, names, &mut shapes)?,
        });
    }
    for (name, clock) in &scenario.node.clocks {
        if let Some(step) = clock.step {
            let cn =
                names
                    .directory
                    .with_role(&format!("node.clocks.\"{name}\""), name, Role::Cn)?;
            timeline.push(Timed {
                at: step.at.0,
                change: Change::StepClock {
                    cn,
                    by_ns: step.by.0,
                },
            });
        }
    }
    timeline.sort_by_key(|timed| timed.at);
    Ok(timeline)
}

fn change(key: &str, event: &Event, names: &Names, shapes: &mut Shapes) -> Result<Change, Problem> {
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
        event.request.as_ref().map(|name| {
            names
                .directory
                .with_role(&at("request"), name, Role::Cn)
                .map(Change::Request)
        }),
    ];
    let mut changes = changes.into_iter().flatten();
    match (changes.next().transpose()?, changes.next().transpose()?) {
        (Some(_), None) if event.one_way && event.partition.is_none() => Err(Problem::at(at("one_way"), "one_way goes with partition")),
        (Some(change), None) => Ok(change),
        (_, Some(second)) => Err(Problem::at(at(second.key()), "an event does one thing").remedy("give this an [[event]] of its own, at the same time")),
        (None, None) => Err(Problem::at(key, "this event does nothing")
            .remedy("add one of set, cut, down, restore, partition, heal = true, kill, restart, pause, resume and request")),
    }
}

fn set(
    key: &str,
    settings: &LinkSettings,
    names: &Names,
    shapes: &mut Shapes,
) -> Result<Change, Problem> {
    let link = names
        .directory
        .link(&format!("{key}.between"), between(key, settings)?)?;
    let shapes = shapes
        .entry(link.link)
        .or_insert(names.directory.network.link(link.link).shapes);
    reshape(key, settings, shapes, link.side, true)?;
    for direction in Direction::both(link.link) {
        limits::check_shape(names.directory.network, direction, &shapes[direction.side])
            .map_err(|error| Problem::at(key, error.0))?;
    }
    let written = toml::Value::try_from(LinkSettings {
        between: None,
        ..settings.clone()
    });
    let detail = written
        .map(|table| table.to_string().replace('"', ""))
        .unwrap_or_default();
    Ok(Change::Set {
        link,
        shapes: Box::new(*shapes),
        detail,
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
    for (group, members) in written.iter().enumerate() {
        for (index, name) in members.iter().enumerate() {
            let key = format!("{key}[{group}][{index}]");
            let member = names.member(&key, name)?;
            if groups.iter().any(|group| group.contains(&member)) {
                return Err(Problem::at(
                    key,
                    format!("{name} is in the partition twice"),
                ));
            }
            groups[group].push(member);
        }
    }
    Ok(Change::Partition { groups, one_way })
}
