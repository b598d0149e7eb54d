//! The user's programs in a trial: their order, readiness, timeouts, faults and end.

mod child;
mod entry;
mod metrics;
mod output;
mod ports;
mod slot;
mod starts;

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::{Context, Result};
use skewlab_node::contract::TrueTime;

use self::child::Notice;
use self::entry::Entry;
pub use self::output::log_end;
use self::slot::Slot;
use super::performance::Purpose;
use super::{Progress, Stage};
use crate::exit::ProcessFailed;
use crate::lab::process::{Order, User};
use crate::plan::Plan;
use crate::plan::timeline::Fault;
use crate::results::rows::Ending;

/// How often processes are looked after.
const TICK: Duration = Duration::from_millis(10);

/// How many notices may wait. Beyond that a program that floods samples waits for the harness.
const BACKLOG: usize = 4096;

const DEFAULT_GRACE: Duration = Duration::from_secs(2);

/// How long killed processes get to vanish. Freeing much memory takes the kernel seconds.
const DYING: Duration = Duration::from_secs(30);

/// How long the logs get to end after that. A program may have handed its output to another.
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
    /// Call it inside the sandbox.
    pub fn new(plan: &Plan, purpose: Purpose) -> Result<Self> {
        let (sender, notices) = mpsc::sync_channel(BACKLOG);
        let mut slots = Vec::new();
        for group in plan.processes.chunk_by(|a, b| a.spec.order == b.spec.order) {
            let spec = &group[0].spec;
            let takes_part = spec.background || purpose == Purpose::Measure;
            let user = spec.table.user.as_ref().filter(|_| takes_part);
            let user = user
                .map(|user| find_user(&spec.name, &user.0))
                .transpose()?;
            for _ in group {
                slots.push(Slot::new(
                    slots.len(),
                    spec.clone(),
                    user.clone(),
                    takes_part,
                ));
            }
        }
        Ok(Self {
            slots,
            sender,
            notices,
            entries: Vec::new(),
            in_trial: false,
            is_behind: false,
            next_tick: TrueTime::default(),
            progress: Progress::Done,
        })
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

    fn write_entries(&mut self, stage: &mut Stage) -> Result<()> {
        let writable = if self.in_trial { self.entries.len() } else { 0 };
        self.entries
            .drain(..writable)
            .try_for_each(|entry| entry.write(stage))
    }

    /// Sets a fault going, which [`Processes::confirm`] then waits for.
    pub fn hit(&mut self, group: &[usize], fault: Fault, now: TrueTime) -> Result<()> {
        self.next_tick = TrueTime::default();
        group
            .iter()
            .try_for_each(|&index| self.slots[index].hit(fault, now))
    }

    pub fn confirm(&mut self, group: &[usize]) -> Result<()> {
        group
            .iter()
            .try_for_each(|&index| self.slots[index].confirm())
    }

    /// Stops what still runs, within its grace, and writes the last rows.
    pub fn stop(&mut self, stage: &mut Stage) -> Result<()> {
        self.in_trial = true;
        self.slots.iter_mut().for_each(Slot::retire);
        let asked = TrueTime::now();
        let mut outcome = self.end(stage, Order::Terminate, |_| true);
        let mut last_activity = asked;
        loop {
            outcome = outcome.and(self.take_notices(stage));
            for slot in &mut self.slots {
                outcome = outcome.and(slot.follow(stage, &mut self.entries));
            }
            self.write_entries(stage)?;
            let now = TrueTime::now();
            let overtime = |slot: &Slot| {
                let grace = slot.spec.table.grace.map_or(DEFAULT_GRACE, |grace| grace.0);
                (now - asked).checked_sub(grace)
            };
            outcome = outcome.and(self.end(stage, Order::Kill, |slot| overtime(slot).is_some()));
            let mut left = self.slots.iter().filter(|slot| !slot.is_gone()).peekable();
            if left.peek().is_some() {
                last_activity = now;
            }
            if let Some(slot) = left.find(|slot| overtime(slot) > Some(DYING)) {
                let why = format!(
                    "process {} outlived SIGKILL by {DYING:?}",
                    slot.label(stage)
                );
                outcome = outcome.and(Err(ProcessFailed(why).into()));
                break;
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

    /// Gives the chosen ones an order to end. One that fails keeps it from no other.
    fn end(
        &mut self,
        stage: &Stage,
        order: Order,
        is_chosen: impl Fn(&Slot) -> bool,
    ) -> Result<()> {
        let now = TrueTime::now();
        let chosen = self
            .slots
            .iter_mut()
            .filter(|slot| !slot.is_gone() && is_chosen(slot));
        let ordered: Vec<_> = chosen
            .map(|slot| (slot.end(Ending::Stopped, order, now), slot))
            .collect();
        let mut outcome = Ok(());
        for (sent, slot) in ordered {
            outcome = outcome.and(sent.and_then(|()| slot.confirm()).map_err(|error| {
                ProcessFailed(format!(
                    "process {} could not be stopped: {error:#}",
                    slot.label(stage)
                ))
                .into()
            }));
        }
        outcome
    }
}

/// The account behind a process's `user`. Call it inside the sandbox.
pub fn find_user(process: &str, user: &str) -> Result<User> {
    User::find(user).with_context(|| format!("process {process} cannot run as the user {user:?}"))
}
