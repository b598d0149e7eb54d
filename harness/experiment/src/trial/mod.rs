//! A trial as its drivers see it: a built lab, its folders, and the place where rows go.

mod driver;
mod folders;
mod on_disk;
mod recorder;
mod waiting;

use std::path::PathBuf;

use anyhow::Result;
use skewlab_lab::runner::{Moment, TrialLab, User};
use skewlab_net::network::HostId;

pub use self::driver::{Applied, Driver, LinksChanged, Progress, State, Wake};
pub use self::folders::Folders;
pub use self::recorder::Recorder;
pub use self::waiting::is_any_readable;
pub use crate::results::Clock;
use crate::timeline::Timed;

pub struct Trial<'a> {
    pub lab: TrialLab,
    pub recorder: Recorder<'a>,
    // They go after the lab, when no process is left to write in them.
    pub folders: Folders,
    /// The timeline, with this trial's random faults.
    pub(crate) events: Vec<Timed>,
    /// When the next of those is due.
    pub(crate) next_event: Option<Moment>,
    pub(crate) has_events_left: bool,
    pub(crate) runs_workloads: bool,
}

impl Trial<'_> {
    pub fn seed(&self) -> u64 {
        self.recorder.row.seed
    }

    /// It is provisional until the lab is ready.
    pub fn clock(&self) -> Clock {
        self.recorder.clock()
    }

    /// The scratch folder of one node or process of that host.
    pub fn scratch(&self, host: HostId, owner: &str, user: Option<&User>) -> Result<PathBuf> {
        self.folders.scratch(owner, self.lab.disk(host).ok(), user)
    }

    /// Whether events may still come, so that a dead or paused program may yet return.
    pub fn has_events_left(&self) -> bool {
        self.has_events_left
    }

    /// Without workloads, as under `exec`, only what stands in the background runs.
    pub fn runs_workloads(&self) -> bool {
        self.runs_workloads
    }
}
