//! Makes the changes of one instant, together.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Error, Result};
use skewlab_lab::trial::{LinkChange, Moment};
use skewlab_net::network::Direction;
use skewlab_net::topology::reshape;
use skewlab_net::wording::clip;

use super::drivers::Drivers;
use super::partition::hosts_of;
use crate::EventFailed;
use crate::plan::timeline::{Change, Fault, Member, Target};
use crate::plan::{Plan, ProgramId};
use crate::results::rows::EventRow;
use crate::trial::{Applied, LinksChanged, Trial};

/// An event that is being made.
pub struct Event {
    pub change: Change,
    /// None for a live one.
    planned: Option<Duration>,
    /// The alias that it names, and who stood behind that.
    alias: Option<(usize, Option<ProgramId>)>,
    begun: Moment,
    pub in_force: Moment,
}

pub fn make(trial: &mut Trial, drivers: &mut Drivers, events: &mut [Event]) -> Result<Applied> {
    let (plan, now) = (trial.plan, Moment::now());
    for event in &mut *events {
        (event.begun, event.in_force) = (now, now);
        if let Change::Fault(fault, Target::Programs(group)) = &event.change {
            // They go on while the links change.
            let begun = group
                .iter()
                .try_for_each(|&id| drivers.owner(id)?.begin_fault(id, *fault, now));
            begun.map_err(|error| event.failure(plan, &error))?;
        }
    }
    let links = change_links(trial, drivers, events, now)?;
    // A host's own program may be slow to restart, which must not make the others look late.
    let (named, others): (Vec<_>, Vec<_>) = events.iter_mut().partition(|event| {
        matches!(&event.change, Change::Fault(_, Target::Programs(group)) if plan.program(group[0]).name.is_some())
    });
    for event in named.into_iter().chain(others) {
        event
            .complete_fault(trial, drivers)
            .map_err(|error| event.failure(plan, &error))?;
    }
    let changes = events.iter().map(|event| event.change.clone()).collect();
    Ok(Applied { changes, links })
}

impl Event {
    pub fn new(change: Change, planned: Option<Duration>) -> Self {
        Self {
            change,
            planned,
            alias: None,
            begun: Moment::default(),
            in_force: Moment::default(),
        }
    }

    pub fn name(&self, plan: &Plan) -> String {
        let what = format!("{} {}", self.change.key(), self.change.describe(plan).1);
        let when = self.planned.map(|at| format!(" at {at:?}"));
        format!("`{}`{}", clip(what.trim(), 60), when.unwrap_or_default())
    }

    /// Says so if nobody stood behind the alias that it names.
    pub fn miss(&self, plan: &Plan) -> Option<String> {
        let (alias, _) = self.alias.filter(|(_, holder)| holder.is_none())?;
        Some(format!(
            "{} found no {} to hit",
            self.name(plan),
            plan.aliases[alias].title
        ))
    }

    pub fn record(&self, trial: &mut Trial) -> Result<()> {
        let (plan, change) = (trial.plan, &self.change);
        let due = self.planned.map(|at| trial.clock.start + at);
        // Between a fault's row and that of its end, the fault is in force throughout.
        let time = match change {
            Change::OfWorkload {
                is_sent_ahead: true,
                ..
            } => due.unwrap_or(self.begun),
            Change::Restore(_)
            | Change::Heal
            | Change::Fault(Fault::Resume | Fault::Restart, _) => self.begun,
            _ => self.in_force,
        };
        let (host, detail) = change.describe(plan);
        let subjects = match (change, self.alias) {
            (Change::Fault(_, Target::Programs(group)), _) => {
                let hit = group.iter().map(|&id| plan.program(id));
                hit.map(|it| (Some(it.host), it.label(&plan.network).unwrap_or_default()))
                    .collect()
            }
            (_, Some((alias, None))) => vec![(
                None,
                format!("{detail} (there was no {})", plan.aliases[alias].title),
            )],
            (_, Some((_, Some(holder)))) => vec![(Some(plan.program(holder).host), detail)],
            (_, None) => vec![(host, detail)],
        };
        for (host, detail) in subjects {
            trial.write(&EventRow {
                planned_ms: due.map(|due| trial.clock.ms(due)),
                ..trial.event_row(time, host, change.key(), detail)
            })?;
        }
        Ok(())
    }

    fn complete_fault(&mut self, trial: &mut Trial, drivers: &mut Drivers) -> Result<()> {
        let (fault, group) = match self.change {
            Change::Fault(fault, Target::Programs(ref group)) => (fault, group.clone()),
            Change::Fault(fault, Target::Alias(alias)) => {
                let holder = drivers.holder(trial.plan.aliases[alias].name, Some(fault));
                self.alias = Some((alias, holder));
                if let Some(id) = holder {
                    drivers.owner(id)?.begin_fault(id, fault, self.begun)?;
                }
                (fault, Vec::from_iter(holder))
            }
            _ => return Ok(()),
        };
        for id in group {
            self.in_force = drivers.owner(id)?.complete_fault(trial, id, fault)?;
        }
        Ok(())
    }

    fn failure(&self, plan: &Plan, error: &Error) -> EventFailed {
        EventFailed(format!(
            "the event {} could not be carried out: {error:#}",
            self.name(plan)
        ))
    }
}

/// Makes those of the events that change links, as one change.
fn change_links(
    trial: &mut Trial,
    drivers: &mut Drivers,
    events: &mut [Event],
    now: Moment,
) -> Result<Option<LinksChanged>> {
    let plan = trial.plan;
    let (mut changes, mut of_links, mut has_set) = (Vec::new(), Vec::new(), false);
    for event in events {
        match &event.change {
            Change::Set { link, settings, .. } => {
                // From the link as it is, which a live change may have made other than planned.
                let mut shapes = trial.shapes.of_link(link.link);
                reshape("set", settings, &mut shapes, link.side, true)
                    .map_err(|problem| event.failure(plan, &problem.into()))?;
                changes.extend(
                    Direction::both(link.link)
                        .map(|way| trial.shapes.change(way, shapes[way.side])),
                );
                has_set = true;
            }
            Change::Cut(link) => changes.push(LinkChange::Cut(link.link)),
            Change::Down(link) => changes.push(LinkChange::Down(link.link)),
            Change::Restore(link) => changes.push(LinkChange::Restore(link.link)),
            Change::Partition { groups, one_way } => {
                let mut holders = HashMap::new();
                for member in groups.iter().flatten() {
                    if let &Member::Alias(alias) = member {
                        let holder = drivers.holder(plan.aliases[alias].name, None);
                        holders.extend(holder.map(|id| (alias, plan.program(id).host)));
                        event.alias = Some((alias, holder));
                    }
                }
                changes.push(LinkChange::Block {
                    groups: hosts_of(groups, &holders, plan.network.host_ids()),
                    one_way: *one_way,
                });
            }
            Change::Heal => changes.push(LinkChange::Unblock),
            _ => continue,
        }
        of_links.push(event);
    }
    let Some(first) = of_links.first() else {
        return Ok(None);
    };
    let changed = trial
        .lab
        .apply(changes)
        .map_err(|error| match of_links.len() {
            1 => first.failure(plan, &error.into()),
            _ => first.failure(
                plan,
                &Error::from(error).context("it is one change with the others of that instant"),
            ),
        })?;
    of_links
        .iter_mut()
        .for_each(|event| event.in_force = changed.in_force);
    let moves_delays = has_set || !changed.carriers.is_empty();
    Ok(moves_delays.then(|| LinksChanged {
        from: now,
        until: Moment::now(),
        carriers: changed.carriers,
    }))
}
