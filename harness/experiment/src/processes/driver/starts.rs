//! When processes start. All that takes time is done before the trial, so that in it a start costs
//! the timeline nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use nix::sys::resource::{Resource, getrlimit};
use skewlab_lab::runner::{self, Barrier, Moment, is_real_time_allowed, limit_behind};
use skewlab_net::change::{Change, ProgramFault, Target};

use super::Processes;
use super::slot::Slot;
use crate::ProcessFailed;
use crate::processes::plan::Spec;
use crate::trial::{State, Trial};

/// Prepared runs may take half of the open files that the hosts leave.
const FILES_PER_RUN: u64 = 2 * 5;

/// Restarts beyond this many are prepared when they are due.
const MOST_SPARES: usize = 500;

/// Without real-time priority, more starts at once than this would keep the timeline from a core.
const CROWD: usize = 32;

/// Such a crowd starts in waves of so many, and none this long before an event.
const WAVE: usize = 4;
const QUIET: Duration = Duration::from_millis(25);

/// How often a wave is looked at.
const WAVE_POLL: Duration = Duration::from_micros(500);

/// The starts that give way to the timeline.
#[derive(Default)]
pub struct Waves {
    members: BTreeSet<usize>,
    due: BTreeSet<usize>,
    latest: Vec<usize>,
}

impl Waves {
    pub fn patience(&self) -> Duration {
        if self.due.is_empty() {
            Duration::MAX
        } else {
            WAVE_POLL
        }
    }
}

impl Processes {
    /// Prepares each process's first run, and one for each restart. Ctrl-C cuts it short.
    pub fn prepare(&mut self, trial: &Trial) -> Result<()> {
        let timeline = &trial.events;
        let may_hold_up_events = !timeline.is_empty() && !is_real_time_allowed();
        let waiting =
            Vec::from_iter((0..self.slots.len()).filter(|&index| self.slots[index].is_waiting()));
        let mut runs = Vec::new();
        for together in
            waiting.chunk_by(|&a, &b| start_together(&self.slots[a].spec, &self.slots[b].spec))
        {
            let is_in_trial = self.slots[together[0]].spec.at.is_some();
            let in_waves = may_hold_up_events && is_in_trial && together.len() > CROWD;
            self.waves
                .members
                .extend(together.iter().filter(|_| in_waves));
            for members in together.chunks(if in_waves { 1 } else { together.len() }) {
                let barrier = (members.len() > 1)
                    .then(Barrier::new)
                    .transpose()?
                    .map(Arc::new);
                runs.extend(members.iter().map(|&index| (index, barrier.clone())));
            }
        }
        let (mut restarted, mut has_crashed) = (Vec::new(), false);
        for timed in timeline {
            has_crashed |= matches!(timed.change, Change::Program(ProgramFault::Crash, _));
            if let Change::Program(ProgramFault::Restart, Target::Programs(group)) = &timed.change {
                // A crash discards the runs that are prepared, and only a host with a disk can crash.
                let may_be_lost =
                    |slot: &Slot| has_crashed && trial.lab.disk(slot.instance.host).is_ok();
                let slots = group.iter().filter_map(|&id| self.slot_of(id));
                restarted
                    .extend(slots.filter(|&it| {
                        self.slots[it].is_waiting() && !may_be_lost(&self.slots[it])
                    }));
            }
        }
        runs.extend(
            restarted
                .into_iter()
                .take(MOST_SPARES)
                .map(|index| (index, None)),
        );

        let (files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let room = files.saturating_sub(trial.lab.network().hosts.len() as u64) / FILES_PER_RUN;
        for (index, barrier) in runs.into_iter().take(room as usize) {
            if runner::interrupted() {
                return Ok(());
            }
            let barrier = barrier.map_or_else(|| Barrier::new().map(Arc::new), Ok)?;
            self.slots[index]
                .prepare(trial, barrier, &self.sender)
                .map_err(name_limit)?;
        }
        self.slots.iter_mut().try_for_each(Slot::await_prepared)
    }

    /// Starts each process whose turn has come, and says whether none is left to wait for.
    pub(super) fn start_due(&mut self, trial: &Trial, now: Moment) -> Result<bool> {
        let (mut ended, mut earlier_are_ready, mut is_done) = (Vec::new(), true, true);
        // One that is paused cannot get ready, and must not hold back a restart.
        let mut may_restart = true;
        let (mut starting, mut first) = (Vec::new(), 0);
        for group in self.slots.chunk_by(|a, b| a.spec.order == b.spec.order) {
            let spec = &group[0].spec;
            let members = (first..).zip(group);
            first += group.len();
            let due = spec.at.map(|at| trial.clock().start + at);
            if due.is_some() && !self.in_trial {
                ended.push(false);
                continue;
            }
            if may_restart && spec.after.iter().all(|&order| ended[order]) {
                match due.filter(|&due| due > now) {
                    Some(due) => self.next_tick = self.next_tick.min(due),
                    None => starting.extend(
                        members
                            .filter(|(_, slot)| slot.is_waiting())
                            .filter(|(_, slot)| {
                                earlier_are_ready || slot.state() == State::Restarting
                            })
                            .map(|(index, _)| index),
                    ),
                }
            }
            let have_ended = group.iter().all(Slot::has_ended);
            let are_ready = match spec.table.setup && !self.in_trial {
                true => have_ended,
                false => group.iter().all(Slot::is_ready),
            };
            // Before the trial they start in the order of the file.
            let holds_none = self.in_trial && spec.table.ready.is_none();
            earlier_are_ready &= are_ready || holds_none;
            may_restart &= holds_none
                || group
                    .iter()
                    .all(|slot| slot.is_ready() || slot.state() == State::Paused);
            is_done &= if self.in_trial {
                have_ended || spec.background
            } else {
                are_ready
            };
            ended.push(have_ended);
        }
        self.waves
            .due
            .extend(starting.extract_if(.., |index| self.waves.members.contains(index)));
        self.release(trial, &starting).map_err(name_limit)?;
        Ok(is_done)
    }

    pub(super) fn release_wave(&mut self, trial: &Trial) -> Result<()> {
        self.waves
            .latest
            .retain(|&index| self.slots[index].is_on_its_way());
        let is_event_near = trial
            .next_event
            .is_some_and(|due| due - Moment::now() < QUIET);
        // Once the timeline is over, the rest have nothing to give way to.
        let size = match trial.next_event {
            Some(_) if is_event_near || !self.waves.latest.is_empty() => return Ok(()),
            Some(_) => WAVE,
            None => usize::MAX,
        };
        let mut wave = Vec::from_iter(std::iter::from_fn(|| self.waves.due.pop_first()).take(size));
        wave.retain(|&index| self.waves.members.remove(&index) && self.slots[index].is_waiting());
        self.release(trial, &wave).map_err(name_limit)?;
        self.waves.latest = wave;
        Ok(())
    }

    fn release(&mut self, trial: &Trial, starting: &[usize]) -> Result<()> {
        // A process of a host that has crashed waits for its restart.
        let (held, starting): (Vec<usize>, Vec<usize>) = (starting.iter())
            .partition(|&&index| trial.lab.has_crashed(self.slots[index].instance.host));
        let is_awaited = |index: &usize| self.slots[*index].spec.table.is_foreground();
        if let Some(index) = held
            .into_iter()
            .find(is_awaited)
            .filter(|_| !trial.has_events_left())
        {
            let label = self.slots[index].label();
            bail!(ProcessFailed(format!(
                "process {label} cannot start, because its host has crashed"
            )));
        }
        let (starting, mut barrier) = (&starting[..], None);
        for &index in starting {
            if !self.slots[index].is_prepared() && !runner::interrupted() {
                let shared = barrier
                    .take()
                    .map_or_else(|| Barrier::new().map(Arc::new), Ok)?;
                self.slots[index].prepare(trial, barrier.insert(shared).clone(), &self.sender)?;
            }
        }
        let now = Moment::now();
        let mut barriers = Vec::from_iter(
            starting
                .iter()
                .filter_map(|&index| self.slots[index].release(now)),
        );
        barriers.dedup_by(|a, b| Arc::ptr_eq(a, b));
        barriers.iter().try_for_each(|barrier| barrier.open())?;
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

fn name_limit(error: anyhow::Error) -> anyhow::Error {
    match limit_behind(error.as_ref()) {
        Some(limit) if !format!("{error:#}").contains(&limit) => error.context(limit),
        _ => error,
    }
}
