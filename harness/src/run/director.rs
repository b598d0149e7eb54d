//! Makes the timeline's changes, each at its time.

use std::collections::VecDeque;

use anyhow::Result;
use skewlab_node::contract::{Action, Peer, TrueTime};
use skewlab_node::protocol::ids::CnId;

use super::nodes::State;
use super::processes::Processes;
use super::{Applied, Progress, Stage};
use crate::exit::EventFailed;
use crate::plan::network::{Direction, HostId};
use crate::plan::timeline::{Change, Fault, Member, Target, Timed};

pub struct Director {
    pending: VecDeque<Timed>,
    /// The CNs that were hit as `"pcn"` and are not back yet. `restart` and `resume` of `"pcn"` mean them.
    killed_pcns: VecDeque<CnId>,
    paused_pcns: VecDeque<CnId>,
}

/// A change that has been made.
struct Made {
    applied: Vec<Applied>,
    /// The host and the detail of each row that it gets in `events.csv`.
    rows: Vec<(Option<HostId>, String)>,
}

impl Director {
    pub fn new(timeline: Vec<Timed>) -> Self {
        Self {
            pending: timeline.into(),
            killed_pcns: VecDeque::new(),
            paused_pcns: VecDeque::new(),
        }
    }

    pub fn progress(&self, stage: &Stage) -> Progress {
        self.pending.front().map_or(Progress::Done, |next| {
            Progress::Until(stage.clock.start + next.at)
        })
    }

    /// Makes the next change if it is due, and says what workloads need to know of it.
    pub fn apply_next(
        &mut self,
        stage: &mut Stage,
        processes: &mut Processes,
    ) -> Result<Option<Vec<Applied>>> {
        let now = TrueTime::now();
        let Some(Timed { at, change }) = self
            .pending
            .pop_front_if(|next| stage.clock.start + next.at <= now)
        else {
            return Ok(None);
        };
        let Made { applied, rows } =
            self.make(stage, processes, &change, now).map_err(|error| {
                let (key, (_, detail)) = (change.key(), change.describe(stage.plan));
                let what = format!("{key} {detail}");
                EventFailed(format!(
                    "the event `{}` at {at:?} could not be carried out: {error:#}",
                    what.trim()
                ))
            })?;
        // The view workload has sent a request ahead, for exactly its instant.
        let is_request = matches!(change, Change::Request(_));
        let happened_at = if is_request {
            stage.clock.start + at
        } else {
            now
        };
        for (host, detail) in rows {
            if detail.ends_with(NO_PCN) {
                eprintln!(
                    "warning: in trial {}, {} at {at:?} found no PCN to hit",
                    stage.trial.0,
                    change.key()
                );
            }
            stage.write_event(happened_at, host, change.key(), detail)?;
        }
        Ok(Some(applied))
    }

    fn make(
        &mut self,
        stage: &mut Stage,
        processes: &mut Processes,
        change: &Change,
        now: TrueTime,
    ) -> Result<Made> {
        let plan = stage.plan;
        let (mut host, mut detail) = change.describe(plan);
        let links = |carrier| {
            vec![Applied::Links {
                from: now,
                until: TrueTime::now(),
                carrier,
            }]
        };
        let mut applied = Vec::new();
        match change {
            Change::Set { link, shapes, .. } => {
                for direction in Direction::both(link.link) {
                    stage.lab.set_shape(direction, shapes[direction.side])?;
                }
                applied = links(None);
            }
            Change::Cut(link) => stage.lab.cut(link.link)?,
            Change::Down(link) => {
                stage.lab.down(link.link)?;
                applied = links(Some((link.link, false)));
            }
            Change::Restore(link) => {
                stage.lab.restore(link.link)?;
                applied = links(Some((link.link, true)));
            }
            Change::Partition { groups, one_way } => {
                let pcn = host_of(stage, stage.nodes.pcn());
                if groups.iter().flatten().any(|member| *member == Member::Pcn) {
                    (host, detail) = (
                        pcn,
                        format!("{detail}{}", if pcn.is_none() { NO_PCN } else { "" }),
                    );
                }
                let pairs = severed_pairs(groups, *one_way, pcn, plan.network.host_ids());
                stage.lab.block(pairs)?;
            }
            Change::Heal => stage.lab.unblock()?,
            Change::Fault(fault, Target::Processes(group)) => {
                processes.fault(group, *fault)?;
                let hit = group.iter().map(|&index| &plan.processes[index]);
                let rows = hit.map(|it| (Some(it.host), it.label.clone())).collect();
                return Ok(Made { applied, rows });
            }
            Change::Fault(fault, Target::Node(node)) => applied = hit_node(stage, *node, *fault)?,
            Change::Fault(fault, Target::Pcn) => {
                host = host_of(stage, self.pcn_for(stage, *fault));
                match host {
                    Some(pcn) => applied = hit_node(stage, pcn, *fault)?,
                    None => detail += NO_PCN,
                }
            }
            Change::Request(_) => {}
            &Change::StepClock { cn, by_ns } => {
                if let Some(cn) = plan.control.as_ref().and_then(|control| control.cn(cn)) {
                    stage.nodes.send(cn, now, Action::StepClock { by_ns })?;
                }
            }
        }
        let rows = vec![(host, detail)];
        Ok(Made { applied, rows })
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

const NO_PCN: &str = " (there was no PCN)";

fn host_of(stage: &Stage, cn: Option<CnId>) -> Option<HostId> {
    Some(stage.plan.control.as_ref()?.host(Peer::Cn(cn?)))
}

fn hit_node(stage: &mut Stage, host: HostId, fault: Fault) -> Result<Vec<Applied>> {
    let control = stage.plan.control.as_ref();
    let Some((control, peer)) = control.and_then(|control| Some((control, control.peer(host)?)))
    else {
        return Ok(Vec::new());
    };
    let done = |fault| Applied::Node {
        at: TrueTime::now(),
        peer,
        fault,
    };
    let mut applied = Vec::new();
    match (fault, stage.nodes.state(peer)) {
        (Fault::Kill | Fault::Restart, State::Running { .. } | State::Paused) => {
            stage.nodes.kill(peer)?;
            applied.push(done(Fault::Kill));
        }
        (Fault::Pause, State::Running { .. }) | (Fault::Resume, State::Paused) => {
            stage.nodes.set_paused(peer, fault == Fault::Pause)?;
            applied.push(done(fault));
        }
        _ => {}
    }
    if fault == Fault::Restart {
        stage.start_node(control, peer)?;
        applied.push(done(fault));
    }
    Ok(applied)
}

/// Each sender and receiver that a partition keeps apart. A CN that is the PCN counts as `"pcn"`
/// even if another group names it, so that `[["pcn"], [every CN]]` isolates whichever it is.
fn severed_pairs(
    groups: &[Vec<Member>],
    one_way: bool,
    pcn: Option<HostId>,
    all: impl Iterator<Item = HostId>,
) -> Vec<(HostId, HostId)> {
    let pcn = pcn.filter(|_| groups.iter().flatten().any(|member| *member == Member::Pcn));
    let resolve = |member: &Member| match *member {
        Member::Pcn => pcn,
        Member::Host(host) => Some(host).filter(|&host| Some(host) != pcn),
    };
    let mut groups: Vec<Vec<HostId>> = groups
        .iter()
        .map(|group| group.iter().filter_map(resolve).collect())
        .collect();
    if let [lone] = groups.as_slice() {
        groups.push(all.filter(|host| !lone.contains(host)).collect());
    }
    let mut pairs = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        for &from in group {
            for &to in groups[index + 1..].iter().flatten() {
                pairs.push((from, to));
                pairs.extend((!one_way).then_some((to, from)));
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn severed(groups: &[Vec<Member>], one_way: bool) -> Vec<(usize, usize)> {
        let pairs = severed_pairs(groups, one_way, Some(HostId(1)), (0..3).map(HostId));
        pairs.into_iter().map(|(from, to)| (from.0, to.0)).collect()
    }

    #[test]
    fn a_partition_severs_groups_and_leaves_other_hosts_alone() {
        let groups = [vec![Member::Host(HostId(0))], vec![Member::Host(HostId(1))]];
        assert_eq!(severed(&groups, false), [(0, 1), (1, 0)]);
        assert_eq!(severed(&groups, true), [(0, 1)]);
    }

    #[test]
    fn the_pcn_is_isolated_alone_or_against_a_group_that_names_it() {
        let everyone = (0..3).map(|host| Member::Host(HostId(host))).collect();
        assert_eq!(severed(&[vec![Member::Pcn]], true), [(1, 0), (1, 2)]);
        assert_eq!(
            severed(&[vec![Member::Pcn], everyone], true),
            [(1, 0), (1, 2)]
        );
    }
}
