//! Makes a batch of events: those that are due together, or one live change.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Error, Result};
use skewlab_lab::runner::Moment;
use skewlab_net::change::{AliasId, Change, Member, ProgramFault, ProgramId, Target};
use skewlab_net::network::HostId;
use skewlab_net::wording::clip;

use super::aliases::Aliases;
use super::drivers::Drivers;
use crate::EventFailed;
use crate::plan::Plan;
use crate::results::rows::EventRow;
use crate::trial::{Applied, LinksChanged, Recorder, Trial};

/// An event that is being made.
pub struct Event {
    pub change: Change,
    /// None for a live one.
    planned: Option<Duration>,
    /// The alias that the event names, such as a leader, and the host that held it at the time.
    alias: Option<(AliasId, Option<HostId>)>,
    /// The programs that it hits.
    pub programs: Vec<ProgramId>,
    /// The hosts that it crashes or brings back.
    hosts: Vec<HostId>,
    begun: Moment,
    pub in_force: Moment,
}

/// Each host that has crashed, with the programs that were running there.
pub type Crashed = BTreeMap<HostId, Vec<ProgramId>>;

/// The lab makes the changes of the network and of the hosts, and the drivers hit their own programs.
pub fn apply(
    plan: &Plan,
    trial: &mut Trial,
    (drivers, aliases, crashed): (&mut Drivers, &mut Aliases, &mut Crashed),
    events: &mut [Event],
) -> Result<Applied> {
    let (declared, now) = (&plan.timeline.declared, Moment::now());
    for event in &mut *events {
        (event.begun, event.in_force) = (now, now);
        event.aim(plan, drivers, aliases, crashed);
    }
    // What restarts on a host that crashes at the same instant waits for the host's restart.
    for event in events
        .iter_mut()
        .filter(|it| it.fault() == Some(ProgramFault::Restart))
    {
        let is_held = |id: &mut ProgramId| {
            crashed
                .get_mut(&declared.program(*id).host)
                .map(|held| held.push(*id))
                .is_some()
        };
        event.programs.extract_if(.., is_held).for_each(drop);
    }
    let hit = events.iter().flat_map(|it| &it.programs);
    let hit = hit.map(|&id| declared.program(id).host).collect();
    trial.lab.throttle(&hit, false)?;
    // Faults go on while the links change, but a host must be silent before its programs end.
    let is_crash = |it: &Event| it.fault() == Some(ProgramFault::Crash);
    let has_crash = events.iter().any(is_crash);
    if !has_crash {
        begin_faults(plan, drivers, events)?;
    }
    let links = change_network(plan, trial, (drivers, aliases), events, now)?;
    if has_crash {
        begin_faults(plan, drivers, events)?;
    }
    // A host's own program may be slow to restart, which must not make the others look late.
    let (named, others): (Vec<_>, Vec<_>) = events
        .iter_mut()
        .partition(|event| (event.programs.iter()).all(|&id| declared.program(id).name.is_some()));
    for event in named.into_iter().chain(others) {
        event
            .complete_fault(trial, drivers)
            .map_err(|error| event.failure(plan, &error))?;
    }
    trial.lab.throttle(&hit, true)?;
    let changes = events.iter().map(|event| event.change.clone()).collect();
    Ok(Applied { changes, links })
}

fn begin_faults(plan: &Plan, drivers: &mut Drivers, events: &[Event]) -> Result<()> {
    for (event, fault) in events.iter().filter_map(|it| Some((it, it.fault()?))) {
        let begin = |&id: &ProgramId| drivers.owner(id)?.begin_fault(id, fault, event.begun);
        let begun = event.programs.iter().try_for_each(begin);
        begun.map_err(|error| event.failure(plan, &error))?;
    }
    Ok(())
}

impl Event {
    pub fn new(change: Change, planned: Option<Duration>) -> Self {
        Self {
            change,
            planned,
            alias: None,
            programs: Vec::new(),
            hosts: Vec::new(),
            begun: Moment::default(),
            in_force: Moment::default(),
        }
    }

    pub fn describe(&self, plan: &Plan) -> (Option<HostId>, String) {
        plan.timeline
            .declared
            .describe(&plan.inputs.network, &self.change)
    }

    pub fn name(&self, plan: &Plan) -> String {
        let what = format!("{} {}", self.change.kind().key, self.describe(plan).1);
        let when = self.planned.map(|at| format!(" at {at:?}"));
        format!("`{}`{}", clip(what.trim(), 60), when.unwrap_or_default())
    }

    /// Says so if nobody stood behind the alias that it names.
    pub fn miss(&self, plan: &Plan) -> Option<String> {
        let (alias, _) = self.alias.filter(|(_, holder)| holder.is_none())?;
        Some(format!(
            "{} found no {} to hit",
            self.name(plan),
            plan.timeline.declared.alias(alias).title
        ))
    }

    pub fn record(&self, plan: &Plan, recorder: &mut Recorder) -> Result<()> {
        let (declared, change, clock) = (&plan.timeline.declared, &self.change, recorder.clock());
        let due = self.planned.map(|at| clock.start + at);
        // Between a fault's row and that of its end, the fault is in force throughout.
        let time = match change {
            Change::Note {
                is_sent_ahead: true,
                ..
            } => due.unwrap_or(self.begun),
            _ if change.kind().undoes => self.begun,
            _ => self.in_force,
        };
        let (host, detail) = self.describe(plan);
        let subjects = match (change, self.alias) {
            (Change::Program(fault, _), None)
                if *fault == ProgramFault::Crash || self.programs.is_empty() =>
            {
                let name = |&host: &HostId| (Some(host), plan.inputs.network.name(host).to_owned());
                self.hosts.iter().map(name).collect()
            }
            (Change::Program(..), None) => {
                let hit = self.programs.iter().map(|&id| declared.program(id));
                hit.map(|it| {
                    (
                        Some(it.host),
                        it.label(&plan.inputs.network).unwrap_or_default(),
                    )
                })
                .collect()
            }
            (_, Some((alias, None))) => vec![(
                None,
                format!("{detail} (there was no {})", declared.alias(alias).title),
            )],
            (_, Some((_, Some(holder)))) => vec![(Some(holder), detail)],
            (_, None) => vec![(host, detail)],
        };
        for (host, detail) in subjects {
            recorder.write(&EventRow {
                planned_ms: due.map(|due| clock.ms(due)),
                missed: matches!(self.alias, Some((_, None))).then_some(true),
                ..recorder.event_row(time, host, change.kind().key, detail)
            })?;
        }
        Ok(())
    }

    fn fault(&self) -> Option<ProgramFault> {
        match self.change {
            Change::Program(fault, _) => Some(fault),
            _ => None,
        }
    }

    /// Works out which programs and hosts a fault hits.
    fn aim(
        &mut self,
        plan: &Plan,
        drivers: &Drivers,
        aliases: &mut Aliases,
        crashed: &mut Crashed,
    ) {
        let (Change::Program(fault, target), declared) = (&self.change, &plan.timeline.declared)
        else {
            return;
        };
        let mut target = target.clone();
        if let Target::Alias(alias) = target {
            let holder = aliases.holder((declared, drivers), alias, Some(*fault));
            self.alias = Some((alias, holder));
            target = Target::Programs(declared.behind(alias, holder));
        }
        self.hosts = declared.hosts_of(&target);
        if let Target::Programs(group) = target {
            self.programs = group;
        }
        let host_of = |id: &ProgramId| declared.program(*id).host;
        match fault {
            ProgramFault::Crash => {
                let all = declared.each_program().map(|(id, _)| id);
                self.programs = all.filter(|id| self.hosts.contains(&host_of(id))).collect();
                for &host in &self.hosts {
                    let ran =
                        |&&id: &&ProgramId| host_of(&id) == host && drivers.state(id).is_alive();
                    let running = self.programs.iter().filter(ran).copied().collect();
                    crashed.entry(host).or_insert(running);
                }
            }
            ProgramFault::Restart => {
                self.hosts.retain(|host| crashed.contains_key(host));
                // A host that comes back does not repeat its setup, or other work that was done.
                let returns = |id: &ProgramId| declared.program(*id).is_usual_target;
                (self.programs).retain(|id| !self.hosts.contains(&host_of(id)) || returns(id));
                (self.programs).extend(
                    self.hosts
                        .iter()
                        .filter_map(|it| crashed.remove(it))
                        .flatten(),
                );
                self.programs.sort_by_key(|id| id.0);
                self.programs.dedup();
            }
            _ => self.hosts.clear(),
        }
    }

    fn complete_fault(&mut self, trial: &mut Trial, drivers: &mut Drivers) -> Result<()> {
        for (&id, fault) in self.programs.iter().zip(self.fault().into_iter().cycle()) {
            let in_force = drivers.owner(id)?.complete_fault(trial, id, fault)?;
            // What follows a crash is only clearing up.
            if self.hosts.is_empty() {
                self.in_force = in_force;
            }
        }
        Ok(())
    }

    /// Its change with the present holders in the place of aliases, if it is one of the network.
    fn for_the_lab(
        &mut self,
        plan: &Plan,
        drivers: &Drivers,
        aliases: &mut Aliases,
    ) -> Option<Change> {
        let (declared, mut change) = (&plan.timeline.declared, self.change.clone());
        match &mut change {
            Change::Program(fault, _) if !self.hosts.is_empty() => {
                let (hosts, is_on) = (self.hosts.clone(), *fault == ProgramFault::Restart);
                return Some(Change::Power { hosts, is_on });
            }
            Change::Program(..) | Change::Note { .. } => return None,
            Change::Partition { groups, .. } => place_holders(groups, |alias| {
                let holder = aliases.holder((declared, drivers), alias, None);
                self.alias = Some((alias, holder));
                holder
            }),
            _ => {}
        }
        Some(change)
    }

    fn failure(&self, plan: &Plan, error: &Error) -> EventFailed {
        EventFailed(format!(
            "the event {} could not be carried out: {error:#}",
            self.name(plan)
        ))
    }
}

/// A host that holds an alias counts as that even if another group names it, so that
/// `[[alias], [every candidate]]` isolates whichever it is.
fn place_holders(groups: &mut [Vec<Member>], mut holder: impl FnMut(AliasId) -> Option<HostId>) {
    let mut holders = Vec::new();
    for (group, members) in groups.iter().enumerate() {
        for member in members {
            if let Member::Alias(alias) = *member {
                holders.extend(holder(alias).map(|host| (group, Member::Host(host))));
            }
        }
    }
    for members in &mut *groups {
        members.retain(|it| {
            matches!(it, Member::Host(_)) && holders.iter().all(|(_, holder)| holder != it)
        });
    }
    for (group, holder) in holders {
        groups[group].push(holder);
    }
}

/// Has the lab make those of the events that change the network, as one change.
fn change_network(
    plan: &Plan,
    trial: &Trial,
    (drivers, aliases): (&Drivers, &mut Aliases),
    events: &mut [Event],
    now: Moment,
) -> Result<Option<LinksChanged>> {
    let of_network = events
        .iter_mut()
        .filter_map(|it| Some((it.for_the_lab(plan, drivers, aliases)?, it)));
    let (changes, mut of_links): (Vec<_>, Vec<_>) = of_network.unzip();
    let Some(first) = of_links.first() else {
        return Ok(None);
    };
    let changed = trial
        .lab
        .apply(&changes)
        .map_err(|error| match of_links.len() {
            1 => first.failure(plan, &error.into()),
            _ => first.failure(
                plan,
                &Error::from(error).context(
                    "it was applied together with the other changes to links at the same time",
                ),
            ),
        })?;
    for event in &mut of_links {
        event.in_force = match event.fault() {
            // A host that had crashed before is not halted again.
            Some(ProgramFault::Crash) => changed.halted.max(now),
            Some(_) => {
                event.begun = changed.returned.max(now);
                event.begun
            }
            None => changed.in_force,
        };
    }
    let has_set = changes.iter().any(|it| matches!(it, Change::Set(..)));
    let moves_delays = has_set || !changed.carriers.is_empty();
    Ok(moves_delays.then(|| LinksChanged {
        from: now,
        until: Moment::now(),
        carriers: changed.carriers,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_holder_of_an_alias_leaves_any_other_group_that_names_it() {
        let hosts = |ids: &[usize]| Vec::from_iter(ids.iter().map(|&id| Member::Host(HostId(id))));
        let placed = |holder: Option<usize>| {
            let mut groups = [vec![Member::Alias(AliasId(0))], hosts(&[0, 1, 2])];
            place_holders(&mut groups, |_| holder.map(HostId));
            groups
        };
        assert_eq!(placed(Some(1)), [hosts(&[1]), hosts(&[0, 2])]);
        assert_eq!(placed(None), [hosts(&[]), hosts(&[0, 1, 2])]);
    }
}
