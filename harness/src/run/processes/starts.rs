//! When processes start. All that takes time is done before the trial, so that in it a start costs
//! the timeline nothing.

use std::sync::Arc;

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit};
use skewlab_node::contract::TrueTime;

use super::Processes;
use super::slot::Slot;
use crate::lab::limits::name_limit;
use crate::lab::process::Gate;
use crate::lab::sandbox;
use crate::plan::processes::Spec;
use crate::plan::timeline::{Change, Fault, Target, Timed};
use crate::run::Stage;

/// Prepared runs may take half of the open files that the hosts leave.
const FILES_PER_RUN: u64 = 2 * 5;

/// Restarts beyond this many are prepared when they are due.
const MOST_SPARES: usize = 500;

impl Processes {
    /// Prepares each process's first run, and one for each restart. Ctrl-C cuts it short.
    pub fn prepare<'a>(
        &mut self,
        stage: &Stage,
        timeline: impl Iterator<Item = &'a Timed>,
    ) -> Result<()> {
        let mut runs: Vec<(usize, Option<Arc<Gate>>)> = Vec::new();
        for (index, slot) in self
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| slot.is_waiting())
        {
            let last = runs
                .last()
                .filter(|(last, _)| start_together(&self.slots[*last].spec, &slot.spec));
            let gate = match last {
                Some((_, gate)) => gate.clone(),
                None => Some(Arc::new(Gate::new()?)),
            };
            runs.push((index, gate));
        }
        let restarted = timeline.flat_map(|timed| match &timed.change {
            Change::Fault(Fault::Restart, Target::Processes(group)) => &group[..],
            _ => &[],
        });
        let restarted = restarted.filter(|&&index| self.slots[index].is_waiting());
        runs.extend(restarted.take(MOST_SPARES).map(|&index| (index, None)));

        let (files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let room = files.saturating_sub(stage.plan.network.hosts.len() as u64) / FILES_PER_RUN;
        for (index, gate) in runs.into_iter().take(room as usize) {
            if sandbox::interrupted() {
                return Ok(());
            }
            let gate = gate.map_or_else(|| Gate::new().map(Arc::new), Ok)?;
            self.slots[index]
                .prepare(stage, gate, &self.sender)
                .map_err(name_limit)?;
        }
        self.slots.iter_mut().try_for_each(Slot::await_prepared)
    }

    /// Starts each process whose turn has come, and says whether none is left to wait for.
    pub(super) fn start_due(&mut self, stage: &Stage, now: TrueTime) -> Result<bool> {
        let (mut ended, mut earlier_are_ready, mut is_done) = (Vec::new(), true, true);
        let (mut starting, mut first) = (Vec::new(), 0);
        for group in self.slots.chunk_by(|a, b| a.spec.order == b.spec.order) {
            let spec = &group[0].spec;
            let members = (first..).zip(group);
            first += group.len();
            let due = spec.at.map(|at| stage.clock.start + at);
            if due.is_some() && !self.in_trial {
                ended.push(false);
                continue;
            }
            if earlier_are_ready && spec.after.iter().all(|&order| ended[order]) {
                match due.filter(|&due| due > now) {
                    Some(due) => self.next_tick = self.next_tick.min(due),
                    None => starting.extend(
                        members
                            .filter(|(_, slot)| slot.is_waiting())
                            .map(|(index, _)| index),
                    ),
                }
            }
            let are_ready = group.iter().all(Slot::is_ready);
            let have_ended = group.iter().all(Slot::has_ended);
            // Before the trial they start in the order of the file.
            earlier_are_ready &= are_ready || (self.in_trial && spec.table.ready.is_none());
            is_done &= if self.in_trial {
                have_ended || spec.background
            } else {
                are_ready
            };
            ended.push(have_ended);
        }
        self.release(stage, &starting).map_err(name_limit)?;
        Ok(is_done)
    }

    fn release(&mut self, stage: &Stage, starting: &[usize]) -> Result<()> {
        let mut gate = None;
        for &index in starting {
            if !self.slots[index].is_prepared() && !sandbox::interrupted() {
                let shared = gate.take().map_or_else(|| Gate::new().map(Arc::new), Ok)?;
                self.slots[index].prepare(stage, gate.insert(shared).clone(), &self.sender)?;
            }
        }
        let now = TrueTime::now();
        let mut gates = Vec::from_iter(
            starting
                .iter()
                .filter_map(|&index| self.slots[index].release(now)),
        );
        gates.dedup_by(|a, b| Arc::ptr_eq(a, b));
        gates.iter().try_for_each(|gate| gate.open())?;
        starting
            .iter()
            .try_for_each(|&index| self.slots[index].catch_up_on_faults())
    }
}

/// Whether nothing can hold the later back once the earlier, its neighbour in the file, may start.
fn start_together(earlier: &Spec, later: &Spec) -> bool {
    let is_alike = earlier.at.is_some() && (earlier.at, &earlier.after) == (later.at, &later.after);
    earlier.order == later.order
        || (is_alike && earlier.order + 1 == later.order && earlier.table.ready.is_none())
}
