//! The user's programs in a trial: their order, readiness, timeouts, faults and end.

mod child;
mod entry;
mod metrics;
mod output;
mod ports;
mod slot;

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use skewlab_node::contract::TrueTime;

use self::child::Notice;
use self::entry::Entry;
pub use self::output::log_end;
use self::slot::Slot;
use super::performance::Purpose;
use super::{Progress, Stage};
use crate::plan::Plan;
use crate::plan::processes::Instance;
use crate::plan::timeline::Fault;
use crate::results::rows::Ending;

/// How often processes are looked after.
const TICK: Duration = Duration::from_millis(10);

/// How many notices may wait. Beyond that a program that floods samples waits for the harness.
const BACKLOG: usize = 4096;

const DEFAULT_GRACE: Duration = Duration::from_secs(2);

/// How long killed processes get to vanish. A daemon that left its group may hold a log open for ever.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub struct Processes {
    /// As the plan's processes.
    slots: Vec<Slot>,
    sender: SyncSender<(usize, Notice)>,
    notices: Receiver<(usize, Notice)>,
    /// They wait here until the trial's start is known.
    entries: Vec<Entry>,
    in_trial: bool,
    is_behind: bool,
    next_tick: TrueTime,
    progress: Progress,
}

impl Processes {
    pub fn new(plan: &Plan, purpose: Purpose) -> Self {
        let (sender, notices) = mpsc::sync_channel(BACKLOG);
        let slot = |(index, instance): (usize, &Instance)| {
            Slot::new(
                index,
                instance.spec.clone(),
                instance.spec.background || purpose == Purpose::Measure,
            )
        };
        Self {
            slots: plan.processes.iter().enumerate().map(slot).collect(),
            sender,
            notices,
            entries: Vec::new(),
            in_trial: false,
            is_behind: false,
            next_tick: TrueTime::default(),
            progress: Progress::Done,
        }
    }

    pub fn begin_trial(&mut self) {
        (self.in_trial, self.next_tick) = (true, TrueTime::default());
    }

    /// How long the harness may sleep.
    pub fn patience(&self) -> Duration {
        match self.slots.is_empty() {
            true => Duration::MAX,
            false => self.next_tick - TrueTime::now(),
        }
    }

    /// Before the trial, it is done once the background is ready. In it, once the foreground has ended.
    pub fn advance(&mut self, stage: &mut Stage) -> Result<Progress> {
        let now = TrueTime::now();
        if now >= self.next_tick {
            self.take_notices(stage)?;
            for slot in &mut self.slots {
                slot.look_after(stage, now, &mut self.entries)?;
            }
            self.next_tick = if self.is_behind { now } else { now + TICK };
            let is_done = self.start_due(stage, now)?;
            self.progress = if is_done {
                Progress::Done
            } else {
                Progress::Until(self.next_tick)
            };
            self.write_entries(stage)?;
        }
        Ok(self.progress)
    }

    fn take_notices(&mut self, stage: &Stage) -> Result<()> {
        self.is_behind = true;
        for _ in 0..BACKLOG {
            let Ok((index, notice)) = self.notices.try_recv() else {
                self.is_behind = false;
                break;
            };
            self.slots[index].take(stage, notice, &mut self.entries)?;
        }
        Ok(())
    }

    /// Starts each process whose turn has come, and says whether none is left to wait for.
    fn start_due(&mut self, stage: &mut Stage, now: TrueTime) -> Result<bool> {
        let (mut ended, mut earlier_are_ready, mut is_done) = (Vec::new(), true, true);
        for group in self.slots.chunk_by_mut(|a, b| a.spec.order == b.spec.order) {
            let spec = group[0].spec.clone();
            let due = spec.at.map(|at| stage.clock.start + at);
            if due.is_some() && !self.in_trial {
                ended.push(false);
                continue;
            }
            if earlier_are_ready && spec.after.iter().all(|&order| ended[order]) {
                match due.filter(|&due| due > now) {
                    Some(due) => self.next_tick = self.next_tick.min(due),
                    None => group
                        .iter_mut()
                        .filter(|slot| slot.is_waiting())
                        .try_for_each(|slot| slot.start(stage, &self.sender))?,
                }
            }
            let (are_ready, have_ended) = (
                group.iter().all(Slot::is_ready),
                group.iter().all(Slot::has_ended),
            );
            earlier_are_ready &= are_ready || spec.table.ready.is_none();
            is_done &= if self.in_trial {
                have_ended || spec.background
            } else {
                are_ready
            };
            ended.push(have_ended);
        }
        Ok(is_done)
    }

    fn write_entries(&mut self, stage: &mut Stage) -> Result<()> {
        let writable = if self.in_trial { self.entries.len() } else { 0 };
        self.entries
            .drain(..writable)
            .try_for_each(|entry| entry.write(stage))
    }

    pub fn fault(&mut self, stage: &mut Stage, index: usize, fault: Fault) -> Result<()> {
        self.next_tick = TrueTime::default();
        let slot = &mut self.slots[index];
        match fault {
            Fault::Kill => slot.kill(),
            Fault::Restart => slot.restart(),
            Fault::Pause => slot.signal(Signal::SIGSTOP),
            Fault::Resume => slot.signal(Signal::SIGCONT),
        }
        self.advance(stage).map(drop)
    }

    /// Stops what still runs, within its grace, and writes the last rows.
    pub fn stop(&mut self, stage: &mut Stage) -> Result<()> {
        self.in_trial = true;
        // One that has failed already is a failure, and was not stopped.
        let mut outcome = self.take_notices(stage);
        let asked = TrueTime::now();
        self.slots
            .iter_mut()
            .for_each(|slot| slot.end(Ending::Stopped, Signal::SIGTERM));
        let mut last_activity = asked;
        loop {
            outcome = outcome.and(self.take_notices(stage));
            self.write_entries(stage)?;
            let now = TrueTime::now();
            for slot in &mut self.slots {
                if slot.is_running()
                    && now - asked < slot.spec.table.grace.map_or(DEFAULT_GRACE, |grace| grace.0)
                {
                    last_activity = now;
                } else {
                    slot.signal(Signal::SIGKILL);
                }
            }
            let is_quiet = self.slots.iter().all(Slot::is_silent);
            // Samples that are still being read earn more time, but not without end.
            let patience = if self.is_behind {
                LAST_WORDS * 10
            } else {
                LAST_WORDS
            };
            if is_quiet || now - last_activity > patience {
                break;
            }
            std::thread::sleep(if self.is_behind {
                Duration::ZERO
            } else {
                Duration::from_millis(1)
            });
        }
        for index in 0..self.slots.len() {
            self.slots[index].cap_metrics()?;
            while self.slots[index].read_metrics(stage, &mut self.entries)? {
                self.write_entries(stage)?;
            }
        }
        self.write_entries(stage).and(outcome)
    }
}
