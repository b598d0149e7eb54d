//! The part of a workload that acts in a trial.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use skewlab_lab::runner::Moment;
use skewlab_net::change::{Change, ProgramFault, ProgramId};
use skewlab_net::network::{HostId, LinkId};

use super::{Recorder, Trial};
use crate::violation::Violation;

/// All drivers of a trial share one thread with its timeline, so none of these may block for long.
#[allow(unused_variables)]
pub trait Driver {
    /// Is called until it is done, before the trial's clock starts. Drivers get ready in turn. It is
    /// then called again if the trial waits for other labs.
    fn get_ready(&mut self, trial: &mut Trial) -> Result<Progress> {
        Ok(Progress::Done)
    }

    /// Says whether the CPU time of its programs counts. It does not during a wait for other labs.
    fn count_cpu(&mut self, counts: bool) -> Result<()> {
        Ok(())
    }

    /// How long before the trial's start it must first advance.
    fn lead(&self, trial: &Trial) -> Duration {
        Duration::ZERO
    }

    /// Starts the work that is measured, now that the trial's start is known. `exec` leaves this out.
    fn begin(&mut self, trial: &Trial) -> Result<()> {
        Ok(())
    }

    /// Does what is due. The trial goes on until every driver is done.
    fn advance(&mut self, trial: &mut Trial) -> Result<Progress>;

    /// What must end the trial's sleep, whether or not this driver is done.
    fn wake(&mut self) -> Wake<'_> {
        Wake {
            within: Duration::MAX,
            on: None,
        }
    }

    /// Has the next `advance` look at everything, even if that is not due yet.
    fn hurry(&mut self) {}

    /// Reads what has come in, after each sleep.
    fn listen(&mut self) -> Result<()> {
        Ok(())
    }

    /// Hears of a batch of events, once they are in force.
    fn on_change(&mut self, trial: &mut Trial, applied: &Applied) -> Result<()> {
        Ok(())
    }

    /// The state of a program, if it is this driver's.
    fn state(&self, program: ProgramId) -> Option<State> {
        None
    }

    /// Begins to find out who stands behind an alias, if that takes time. It is called until it says
    /// that [`holder`](Self::holder) knows, and the next call then begins anew.
    fn find_holder(&mut self, trial: &Trial, alias: &str) -> Result<bool> {
        Ok(true)
    }

    /// The host that stands behind an alias of this driver's.
    fn holder(&self, alias: &str) -> Option<HostId> {
        None
    }

    /// Sets a fault of one of its programs going, where that can be done without waiting.
    fn begin_fault(&mut self, program: ProgramId, fault: ProgramFault, now: Moment) -> Result<()> {
        Ok(())
    }

    /// Completes that fault, and gives the time from which it was in force.
    fn complete_fault(
        &mut self,
        trial: &mut Trial,
        program: ProgramId,
        fault: ProgramFault,
    ) -> Result<Moment> {
        anyhow::bail!("its workload cannot be hit by faults")
    }

    /// Ends what it has started. Drivers stop in the reverse of their order.
    fn stop(&mut self, trial: &mut Trial, end: Moment) -> Result<()> {
        Ok(())
    }

    /// Writes the remaining rows, sets the measures and checks the properties.
    fn finish(self: Box<Self>, recorder: &mut Recorder, end: Moment) -> Result<Vec<Violation>> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The trial must go on, and the driver has something to do by then.
    Until(Moment),
    Done,
}

pub struct Wake<'a> {
    pub within: Duration,
    /// As soon as this can be read.
    pub on: Option<BorrowedFd<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It has not started.
    Waiting,
    Running,
    Paused,
    /// Between the two halves of a restart.
    Restarting,
    /// By itself, or by a kill.
    Ended,
    /// It could not start, or ended in a way that is not accepted.
    Failed,
}

/// A batch of events that were due together.
pub struct Applied {
    pub changes: Vec<Change>,
    pub links: Option<LinksChanged>,
}

/// Delays or routes changed between `from` and `until`.
pub struct LinksChanged {
    pub from: Moment,
    pub until: Moment,
    /// The links whose carrier came or went.
    pub carriers: Vec<(LinkId, bool)>,
}

impl State {
    /// Whether it has started, and has not ended for good.
    pub fn is_alive(self) -> bool {
        matches!(self, Self::Running | Self::Paused | Self::Restarting)
    }
}

impl Progress {
    /// The progress of two things together.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Until(a), Self::Until(b)) => Self::Until(a.min(b)),
            (Self::Done, either) | (either, Self::Done) => either,
        }
    }
}
