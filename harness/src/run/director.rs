//! Makes the timeline's changes, each at its time, and those of one instant together.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Error, Result};
use skewlab_node::contract::{Action, Peer, TrueTime};
use skewlab_node::protocol::ids::CnId;

use super::nodes::State;
use super::partition::severed_pairs;
use super::processes::Processes;
use super::{Applied, Progress, Stage, punctuality};
use crate::exit::EventFailed;
use crate::lab::LinkChange;
use crate::lab::priority::{Duty, Favour};
use crate::plan::Plan;
use crate::plan::network::{Direction, HostId};
use crate::plan::timeline::{Change, Fault, Member, Target, Timed};
use crate::results::rows::EventRow;

const NO_PCN: &str = " (there was no PCN)";

pub struct Director {
    /// Each with how late it may be.
    pending: VecDeque<(Timed, Duration)>,
    /// The latest of the events that were later than they may be.
    pub late_event: Option<(String, Duration)>,
    favour: Option<Favour>,
    /// The CNs that were hit as `"pcn"` and are not back yet. `restart` and `resume` of `"pcn"` mean them.
    killed_pcns: VecDeque<CnId>,
    paused_pcns: VecDeque<CnId>,
}

/// An event that is being made.
struct Event {
    timed: Timed,
    allowance: Duration,
    /// The PCN that it hit, if it names the PCN.
    pcn: Option<Option<HostId>>,
    in_force: TrueTime,
}

impl Director {
    pub fn new(timeline: Vec<Timed>) -> Self {
        let allowances = punctuality::allowances(&timeline);
        Self {
            pending: timeline.into_iter().zip(allowances).collect(),
            late_event: None,
            favour: None,
            killed_pcns: VecDeque::new(),
            paused_pcns: VecDeque::new(),
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = &Timed> {
        self.pending.iter().map(|(timed, _)| timed)
    }

    pub fn progress(&self, stage: &Stage) -> Progress {
        let next = self.pending().next();
        next.map_or(Progress::Done, |next| {
            Progress::Until(stage.clock.start + next.at)
        })
    }

    /// Makes the changes of the next instant if it has come, and says what workloads need to know of them.
    pub fn apply_next(
        &mut self,
        stage: &mut Stage,
        processes: &mut Processes,
    ) -> Result<Option<Vec<Applied>>> {
        let Some(at) = self.pending().next().map(|next| next.at) else {
            self.favour = None;
            return Ok(None);
        };
        // An event must not queue for a core behind the programs that it is to hit.
        self.favour
            .get_or_insert_with(|| Favour::ask(Duty::Timeline));
        let (due, now) = (stage.clock.start + at, TrueTime::now());
        if now < due {
            return Ok(None);
        }
        let mut events = Vec::new();
        while let Some((timed, allowance)) = self.pending.pop_front_if(|(next, _)| next.at == at) {
            events.push(Event {
                timed,
                allowance,
                pcn: None,
                in_force: now,
            });
        }
        let applied = self.make(stage, processes, &mut events, now)?;
        for event in &events {
            let late = event.in_force - due;
            if late > event.allowance
                && self
                    .late_event
                    .as_ref()
                    .is_none_or(|(_, worst)| late > *worst)
            {
                self.late_event = Some((event.name(stage.plan), late));
            }
            event.record(stage, due, now)?;
        }
        Ok(Some(applied))
    }

    fn make(
        &mut self,
        stage: &mut Stage,
        processes: &mut Processes,
        events: &mut [Event],
        now: TrueTime,
    ) -> Result<Vec<Applied>> {
        let plan = stage.plan;
        // Their keepers work meanwhile.
        for event in &*events {
            if let Change::Fault(fault, Target::Processes(group)) = &event.timed.change {
                processes
                    .hit(group, *fault, now)
                    .map_err(|error| event.failure(plan, &error))?;
            }
        }
        let mut applied = Vec::from_iter(change_links(stage, events, now)?);
        for event in &mut *events {
            if let Change::Fault(_, Target::Processes(group)) = &event.timed.change {
                processes
                    .confirm(group)
                    .map_err(|error| event.failure(plan, &error))?;
                event.in_force = TrueTime::now();
            }
        }
        for event in events {
            let made = self.change_node(stage, event, now, &mut applied);
            made.map_err(|error| event.failure(plan, &error))?;
        }
        Ok(applied)
    }

    fn change_node(
        &mut self,
        stage: &mut Stage,
        event: &mut Event,
        now: TrueTime,
        applied: &mut Vec<Applied>,
    ) -> Result<()> {
        let (fault, host) = match event.timed.change {
            Change::Fault(fault, Target::Node(node)) => (fault, Some(node)),
            Change::Fault(fault, Target::Pcn) => (
                fault,
                *event.pcn.insert(host_of(stage, self.pcn_for(stage, fault))),
            ),
            Change::StepClock { cn, by_ns } => {
                if let Some(cn) = stage
                    .plan
                    .control
                    .as_ref()
                    .and_then(|control| control.cn(cn))
                {
                    stage.nodes.send(cn, now, Action::StepClock { by_ns })?;
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        if let Some(host) = host {
            event.in_force = hit_node(stage, host, fault, applied)?;
        }
        Ok(())
    }

    fn pcn_for(&mut self, stage: &Stage, fault: Fault) -> Option<CnId> {
        let state = |&cn: &CnId| stage.nodes.state(Peer::Cn(cn));
        self.killed_pcns.retain(|cn| state(cn) == State::Dead);
        self.paused_pcns.retain(|cn| state(cn) == State::Paused);
        let pcn = stage.nodes.pcn();
        match fault {
            Fault::Kill => self.killed_pcns.extend(pcn),
            Fault::Pause => self.paused_pcns.extend(pcn),
            Fault::Restart => return self.killed_pcns.pop_front().or(pcn),
            Fault::Resume => return self.paused_pcns.pop_front().or(pcn),
        }
        pcn
    }
}

impl Event {
    fn name(&self, plan: &Plan) -> String {
        let Timed { at, change } = &self.timed;
        let what = format!("{} {}", change.key(), change.describe(plan).1);
        format!(
            "`{}` at {at:?}",
            crate::report::wording::clip(what.trim(), 60)
        )
    }

    fn failure(&self, plan: &Plan, error: &Error) -> EventFailed {
        EventFailed(format!(
            "the event {} could not be carried out: {error:#}",
            self.name(plan)
        ))
    }

    /// Writes its rows. It was `due`, and was `begun`.
    fn record(&self, stage: &mut Stage, due: TrueTime, begun: TrueTime) -> Result<()> {
        let (plan, Timed { at, change }) = (stage.plan, &self.timed);
        // Between a fault's row and that of its end, the fault is in force throughout.
        let time = match change {
            Change::Request(_) => due,
            Change::Restore(_)
            | Change::Heal
            | Change::Fault(Fault::Resume | Fault::Restart, _) => begun,
            _ => self.in_force,
        };
        let subjects = match (change, self.pcn) {
            (Change::Fault(_, Target::Processes(group)), _) => {
                let hit = group.iter().map(|&index| &plan.processes[index]);
                hit.map(|it| (Some(it.host), it.label.clone())).collect()
            }
            (_, Some(None)) => {
                let (trial, key) = (stage.trial.0, change.key());
                eprintln!("warning: in trial {trial}, {key} at {at:?} found no PCN to hit");
                vec![(None, change.describe(plan).1 + NO_PCN)]
            }
            (_, Some(pcn)) => vec![(pcn, change.describe(plan).1)],
            (_, None) => vec![change.describe(plan)],
        };
        for (host, detail) in subjects {
            stage.write(&EventRow {
                planned_ms: Some(stage.clock.ms(due)),
                ..stage.event_row(time, host, change.key(), detail)
            })?;
        }
        Ok(())
    }
}

/// Makes those of the events that change links, as one change.
fn change_links(stage: &mut Stage, events: &mut [Event], now: TrueTime) -> Result<Option<Applied>> {
    let (mut changes, mut of_links, mut moves_delays) = (Vec::new(), Vec::new(), false);
    for event in events {
        match &event.timed.change {
            Change::Set { link, shapes, .. } => {
                moves_delays = true;
                changes.extend(
                    Direction::both(link.link).map(|way| LinkChange::Shape(way, shapes[way.side])),
                );
            }
            Change::Cut(link) => changes.push(LinkChange::Cut(link.link)),
            Change::Down(link) => changes.push(LinkChange::Down(link.link)),
            Change::Restore(link) => changes.push(LinkChange::Restore(link.link)),
            Change::Partition { groups, one_way } => {
                let pcn = host_of(stage, stage.nodes.pcn());
                event.pcn = groups
                    .iter()
                    .flatten()
                    .any(|member| *member == Member::Pcn)
                    .then_some(pcn);
                let all = stage.plan.network.host_ids();
                changes.push(LinkChange::Block(severed_pairs(groups, *one_way, pcn, all)));
            }
            Change::Heal => changes.push(LinkChange::Unblock),
            _ => continue,
        }
        of_links.push(event);
    }
    let Some(first) = of_links.first() else {
        return Ok(None);
    };
    let changed = stage
        .lab
        .apply(changes)
        .map_err(|error| match of_links.len() {
            1 => first.failure(stage.plan, &error),
            _ => first.failure(
                stage.plan,
                &error.context("it is one change with the others of that instant"),
            ),
        })?;
    of_links
        .iter_mut()
        .for_each(|event| event.in_force = changed.in_force);
    Ok(
        (moves_delays || !changed.carriers.is_empty()).then(|| Applied::Links {
            from: now,
            until: TrueTime::now(),
            carriers: changed.carriers,
        }),
    )
}

fn host_of(stage: &Stage, cn: Option<CnId>) -> Option<HostId> {
    Some(stage.plan.control.as_ref()?.host(Peer::Cn(cn?)))
}

/// Gives the time from which the fault was in force. That of a restart is its kill's.
fn hit_node(
    stage: &mut Stage,
    host: HostId,
    fault: Fault,
    applied: &mut Vec<Applied>,
) -> Result<TrueTime> {
    let mut in_force = TrueTime::now();
    let control = stage.plan.control.as_ref();
    let Some((control, peer)) = control.and_then(|control| Some((control, control.peer(host)?)))
    else {
        return Ok(in_force);
    };
    let done = |fault| Applied::Node {
        at: TrueTime::now(),
        peer,
        fault,
    };
    match (fault, stage.nodes.state(peer)) {
        (Fault::Kill | Fault::Restart, State::Running { .. } | State::Paused) => {
            in_force = stage.nodes.kill(peer)?;
            applied.push(done(Fault::Kill));
        }
        (Fault::Pause, State::Running { .. }) | (Fault::Resume, State::Paused) => {
            stage.nodes.set_paused(peer, fault == Fault::Pause)?;
            in_force = TrueTime::now();
            applied.push(done(fault));
        }
        _ => {}
    }
    if fault == Fault::Restart {
        stage.start_node(control, peer)?;
        applied.push(done(fault));
    }
    Ok(in_force)
}
