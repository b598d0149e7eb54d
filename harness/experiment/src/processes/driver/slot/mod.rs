//! The life of one process on one host, across its restarts.

mod follow;
mod samples;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use anyhow::{Context, Result};
use skewlab_lab::runner::{Barrier, Moment, Order, User};
use skewlab_net::change::ProgramFault;

use super::child::{Child, Home};
use super::metrics::MetricsFile;
use super::output::Notice;
use super::question::Question;
use crate::processes::plan::{Instance, Spec};
use crate::results::rows::Ending;
use crate::trial::{State, Trial};

pub struct Slot {
    pub instance: Arc<Instance>,
    pub spec: Arc<Spec>,
    index: usize,
    user: Option<User>,
    phase: Phase,
    /// The latest start's.
    child: Option<Child>,
    prepared: VecDeque<Child>,
    /// How many runs have been prepared.
    runs: u32,
    starts: u32,
    /// It was paused between the two halves of a restart.
    starts_paused: bool,
    is_paused: bool,
    has_failed: bool,
    /// The runs whose logs are still being read.
    open_outputs: BTreeSet<u32>,
    metrics: Option<MetricsFile>,
    has_bad_sample: bool,
    /// The last run of its `ready.command`.
    ready_check: Option<Question>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Waiting,
    Starting {
        has_logged: bool,
    },
    Ready,
    /// It has ended, or it was killed, or it takes no part.
    Over,
}

impl Slot {
    pub fn new(
        index: usize,
        instance: Arc<Instance>,
        user: Option<User>,
        takes_part: bool,
    ) -> Self {
        let phase = if takes_part {
            Phase::Waiting
        } else {
            Phase::Over
        };
        Self {
            spec: instance.spec.clone(),
            instance,
            index,
            user,
            phase,
            child: None,
            prepared: VecDeque::new(),
            runs: 0,
            starts: 0,
            starts_paused: false,
            is_paused: false,
            has_failed: false,
            open_outputs: BTreeSet::new(),
            metrics: None,
            has_bad_sample: false,
            ready_check: None,
        }
    }

    /// A process that is being restarted waits until its last run is gone, ports and all.
    pub fn is_waiting(&self) -> bool {
        self.phase == Phase::Waiting && self.is_gone()
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Over)
    }

    fn is_running(&self) -> bool {
        self.child.as_ref().is_some_and(Child::is_running)
    }

    /// Whether nothing that it started is left.
    pub fn is_gone(&self) -> bool {
        self.child.as_ref().is_none_or(Child::is_gone)
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Over && !self.is_running()
    }

    pub fn state(&self) -> State {
        match &self.child {
            _ if self.has_failed => State::Failed,
            None if self.phase == Phase::Waiting && self.starts > 0 => State::Restarting,
            None => State::Waiting,
            Some(child)
                if self.phase == Phase::Waiting
                    || child.number > 1
                        && !child.is_ending()
                        && !matches!(child.is_under_way(), Ok(true)) =>
            {
                State::Restarting
            }
            Some(child) if child.is_ending() || !child.is_running() => State::Ended,
            Some(_) if self.is_paused => State::Paused,
            Some(_) => State::Running,
        }
    }

    /// Whether it has been released, and its program is not yet running.
    pub fn is_on_its_way(&mut self) -> bool {
        self.child.as_mut().is_some_and(Child::is_on_its_way)
    }

    pub fn is_silent(&self) -> bool {
        self.open_outputs.is_empty() && self.is_gone()
    }

    /// Prepares one more run, which waits at `barrier`.
    pub fn prepare(
        &mut self,
        trial: &Trial,
        barrier: Arc<Barrier>,
        notices: &SyncSender<(usize, Notice)>,
    ) -> Result<()> {
        let label = &self.instance.label;
        let metrics = match &self.metrics {
            Some(metrics) => metrics,
            None => self.metrics.insert(MetricsFile::create(
                trial.folders.private_file(&format!("{label}.jsonl")),
            )?),
        };
        let user = self.user.as_ref();
        let home = Home {
            scratch: trial.scratch(self.instance.host, label, user)?,
            metrics: metrics.path(),
            user,
        };
        self.runs += 1;
        let child = Child::prepare(
            trial,
            &self.instance,
            (self.index, self.runs),
            &home,
            barrier,
            notices,
        );
        self.prepared
            .push_back(child.with_context(|| format!("cannot start process {label}"))?);
        Ok(())
    }

    pub fn is_prepared(&self) -> bool {
        !self.prepared.is_empty()
    }

    pub fn await_prepared(&mut self) -> Result<()> {
        self.prepared.iter_mut().try_for_each(Child::await_prepared)
    }

    /// Takes its next prepared run. Gives the barrier that the caller must open.
    pub fn release(&mut self, now: Moment) -> Option<Arc<Barrier>> {
        let child = self.child.insert(self.prepared.pop_front()?);
        (self.phase, self.is_paused) = (Phase::Starting { has_logged: false }, false);
        self.open_outputs.insert(child.number);
        (self.starts, self.ready_check) = (self.starts + 1, None);
        Some(child.release(now))
    }

    /// Call it once its barrier is open.
    pub fn catch_up_on_faults(&mut self) -> Result<()> {
        match std::mem::take(&mut self.starts_paused) {
            true => self
                .hit(ProgramFault::Pause, Moment::now())
                .and_then(|()| self.confirm()),
            false => Ok(()),
        }
    }

    /// Gives up the runs that have not started.
    pub fn retire(&mut self) {
        self.prepared.clear();
        self.ready_check = None;
    }

    /// Sets a fault going. One that has not started is not there to be hit.
    pub fn hit(&mut self, fault: ProgramFault, now: Moment) -> Result<()> {
        if fault == ProgramFault::Restart && std::mem::take(&mut self.has_failed) {
            self.phase = Phase::Waiting;
        }
        if fault == ProgramFault::Crash {
            // They were prepared in the host as it was.
            self.retire();
        }
        let Some(child) = &mut self.child else {
            return Ok(());
        };
        self.is_paused = fault == ProgramFault::Pause;
        self.starts_paused = fault == ProgramFault::Pause && self.phase == Phase::Waiting;
        match fault {
            ProgramFault::Pause => child.order(Order::Pause),
            ProgramFault::Resume => child.order(Order::Resume),
            ProgramFault::Kill | ProgramFault::Crash => self.end(Ending::Killed, Order::Kill, now),
            ProgramFault::Restart => {
                self.phase = Phase::Waiting;
                child.end(Ending::Killed, Order::Kill, now)
            }
        }
    }

    /// Sets its end going. No status that it has `since` is a failure.
    pub fn end(&mut self, why: Ending, order: Order, since: Moment) -> Result<()> {
        self.phase = Phase::Over;
        self.child
            .as_mut()
            .map_or(Ok(()), |child| child.end(why, order, since))
    }

    pub fn count_cpu(&mut self, counts: bool) -> Result<()> {
        let mut child = self.child.iter_mut();
        child.try_for_each(|child| child.order(Order::CountCpu(counts)))?;
        self.confirm()
    }

    /// Waits until what was set going is in force.
    pub fn confirm(&mut self) -> Result<()> {
        self.child.as_mut().map_or(Ok(()), Child::confirm)
    }

    pub fn label(&self) -> &str {
        &self.instance.label
    }
}
