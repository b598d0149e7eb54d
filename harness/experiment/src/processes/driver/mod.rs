//! The user's programs in a trial: their order, readiness, timeouts, faults and end.

mod backlog;
mod child;
mod entry;
mod metrics;
mod openings;
mod output;
mod ports;
mod question;
mod roles;
pub mod sample;
mod slot;
mod starts;

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::{Context, Result};
use skewlab_lab::runner::{self, Moment, Order, User};
use skewlab_net::change::{ProgramFault, ProgramId};
use skewlab_net::network::HostId;

use self::entry::Entry;
use self::openings::Openings;
use self::output::Notice;
pub use self::output::log_end;
use self::roles::Role;
use self::slot::Slot;
use self::starts::Waves;
use super::keys::Process;
use super::plan::Planned;
use crate::ProcessFailed;
use crate::results::rows::Ending;
use crate::trial::{Driver, Progress, State, Trial, Wake};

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
    first: ProgramId,
    roles: Vec<Role>,
    is_prepared: bool,
    waves: Waves,
    openings: Openings,
    sender: SyncSender<(usize, Notice)>,
    notices: Receiver<(usize, Notice)>,
    /// They wait here until the trial's start is known.
    entries: Vec<Entry>,
    /// The processes that have been warned of the time of a sample.
    badly_timed: BTreeSet<usize>,
    in_trial: bool,
    is_behind: bool,
    next_tick: Moment,
    progress: Progress,
}

impl Processes {
    pub fn new(
        Planned {
            instances,
            roles,
            first,
        }: &Planned,
        trial: &Trial,
    ) -> Result<Self> {
        let (sender, notices) = mpsc::sync_channel(BACKLOG);
        let mut slots = Vec::new();
        for group in instances.chunk_by(|a, b| a.spec.order == b.spec.order) {
            let spec = &group[0].spec;
            let takes_part = !spec.table.is_foreground() || trial.runs_workloads;
            let user = if takes_part {
                find_user(&spec.table)?
            } else {
                None
            };
            for instance in group {
                slots.push(Slot::new(
                    slots.len(),
                    instance.clone(),
                    user.clone(),
                    takes_part,
                ));
            }
        }
        Ok(Self {
            openings: Openings::in_folder(&trial.folders.private_file("")),
            slots,
            first: *first,
            roles: roles.iter().cloned().map(Role::new).collect(),
            is_prepared: false,
            waves: Waves::default(),
            sender,
            notices,
            entries: Vec::new(),
            badly_timed: BTreeSet::new(),
            in_trial: false,
            is_behind: false,
            next_tick: Moment::default(),
            progress: Progress::Done,
        })
    }

    /// Before the trial, it is done once the background is ready. In it, once the foreground has ended.
    fn look_after(&mut self, trial: &mut Trial) -> Result<Progress> {
        let now = Moment::now();
        if now >= self.next_tick {
            self.take_notices(trial)?;
            self.openings.catch_up();
            for slot in &mut self.slots {
                slot.look_after(trial, now, &mut self.entries)?;
            }
            self.next_tick = if self.is_behind { now } else { now + TICK };
            let is_done = self.start_due(trial, now)?;
            self.progress = if is_done {
                Progress::Done
            } else {
                Progress::Until(self.next_tick)
            };
            self.write_entries(trial)?;
        }
        self.release_wave(trial)?;
        Ok(self.progress)
    }

    fn take_notices(&mut self, trial: &Trial) -> Result<()> {
        self.is_behind = true;
        for _ in 0..BACKLOG {
            let Ok((index, notice)) = self.notices.try_recv() else {
                self.is_behind = false;
                break;
            };
            self.slots[index].take(trial, notice, &mut self.entries)?;
        }
        Ok(())
    }

    fn write_entries(&mut self, trial: &mut Trial) -> Result<()> {
        let writable = if self.in_trial { self.entries.len() } else { 0 };
        self.entries.drain(..writable).try_for_each(|entry| {
            entry.write(
                &mut trial.recorder,
                |index| &self.slots[index].instance,
                &mut self.badly_timed,
            )
        })
    }

    fn slot_of(&self, program: ProgramId) -> Option<usize> {
        program
            .0
            .checked_sub(self.first.0)
            .filter(|&index| index < self.slots.len())
    }

    /// Gives the chosen ones an order to end. One that fails keeps it from no other.
    fn end(&mut self, order: Order, is_chosen: impl Fn(&Slot) -> bool) -> Result<()> {
        let now = Moment::now();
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
                    slot.label()
                ))
                .into()
            }));
        }
        outcome
    }
}

impl Driver for Processes {
    fn get_ready(&mut self, trial: &mut Trial) -> Result<Progress> {
        if !std::mem::replace(&mut self.is_prepared, true) {
            self.prepare(trial)?;
        }
        self.look_after(trial)
    }

    fn count_cpu(&mut self, counts: bool) -> Result<()> {
        let mut slots = self.slots.iter_mut();
        slots.try_for_each(|slot| slot.count_cpu(counts))
    }

    fn advance(&mut self, trial: &mut Trial) -> Result<Progress> {
        if !std::mem::replace(&mut self.in_trial, true) {
            self.next_tick = Moment::default();
        }
        self.look_after(trial)
    }

    fn wake(&mut self) -> Wake<'_> {
        let within = self.waves.patience().min(self.next_tick - Moment::now());
        Wake { within, on: None }
    }

    fn hurry(&mut self) {
        self.next_tick = Moment::default();
    }

    fn state(&self, program: ProgramId) -> Option<State> {
        Some(self.slots[self.slot_of(program)?].state())
    }

    fn find_holder(&mut self, trial: &Trial, alias: &str) -> Result<bool> {
        let role = self
            .roles
            .iter_mut()
            .find(|it| it.command.spec.name == alias);
        role.map_or(Ok(true), |role| role.find(trial))
    }

    fn holder(&self, alias: &str) -> Option<HostId> {
        self.roles
            .iter()
            .find(|it| it.command.spec.name == alias)?
            .holder
    }

    fn begin_fault(&mut self, program: ProgramId, fault: ProgramFault, now: Moment) -> Result<()> {
        self.next_tick = Moment::default();
        self.slots[program.0 - self.first.0].hit(fault, now)
    }

    fn complete_fault(
        &mut self,
        _: &mut Trial,
        program: ProgramId,
        _: ProgramFault,
    ) -> Result<Moment> {
        self.slots[program.0 - self.first.0].confirm()?;
        Ok(Moment::now())
    }

    /// Stops what still runs, within its grace, and writes the last rows.
    fn stop(&mut self, trial: &mut Trial, _: Moment) -> Result<()> {
        self.in_trial = true;
        self.slots.iter_mut().for_each(Slot::retire);
        let asked = Moment::now();
        let mut outcome = self.end(Order::Terminate, |_| true);
        let mut last_activity = asked;
        loop {
            outcome = outcome.and(self.take_notices(trial));
            for slot in &mut self.slots {
                outcome = outcome.and(slot.follow(trial, &mut self.entries));
            }
            self.write_entries(trial)?;
            let now = Moment::now();
            let overtime = |slot: &Slot| {
                let grace = slot.spec.table.grace.map_or(DEFAULT_GRACE, |grace| grace.0);
                // Whoever has pressed Ctrl-C is waiting.
                let is_hurried = trial.runs_workloads && runner::interrupted();
                let grace = if is_hurried {
                    grace.min(DEFAULT_GRACE)
                } else {
                    grace
                };
                (now - asked).checked_sub(grace)
            };
            outcome = outcome.and(self.end(Order::Kill, |slot| overtime(slot).is_some()));
            let mut left = self.slots.iter().filter(|slot| !slot.is_gone()).peekable();
            if left.peek().is_some() {
                last_activity = now;
            }
            if let Some(slot) = left.find(|slot| overtime(slot) > Some(DYING)) {
                let why = format!(
                    "process {} was still there {DYING:?} after SIGKILL",
                    slot.label()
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
        self.openings.catch_up();
        for index in 0..self.slots.len() {
            self.slots[index].cap_metrics()?;
            while self.slots[index].read_metrics(trial, &mut self.entries)? {
                self.write_entries(trial)?;
            }
            self.slots[index].count_overwritten(&self.openings, &mut self.entries)?;
        }
        self.write_entries(trial).and(outcome)
    }
}

/// The account behind a process's `user`. Call it inside the sandbox.
pub fn find_user(Process { name, user, .. }: &Process) -> Result<Option<User>> {
    let find = |user: &str| {
        User::find(user).with_context(|| format!("process {name} cannot run as the user {user:?}"))
    };
    user.as_ref().map(|user| find(&user.0)).transpose()
}
