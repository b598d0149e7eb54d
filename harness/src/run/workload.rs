//! What a trial measures: each workload drives the nodes and turns their records into rows.

use std::time::Duration;

use anyhow::Result;
use skewlab_node::contract::{Peer, Record, TrueTime};

use super::{Stage, history, jobs, views};
use crate::check::Violation;
use crate::plan::network::LinkId;
use crate::plan::timeline::Fault;
use crate::results::rows::TrialRow;

/// How far ahead of its instant a command is sent, so that the harness's own delays are no part of
/// any latency.
pub const LEAD: Duration = Duration::from_millis(20);

/// Makes a workload at the start of a trial, if the plan has one of that kind.
type Maker = fn(&Stage) -> Option<Box<dyn Workload>>;

pub const ALL: &[Maker] = &[views::workload, jobs::workload, history::workload];

pub trait Workload {
    /// Does what is due. It is first called [`LEAD`] before the start, and after that at least
    /// whenever a record has come or the time that it asked for.
    fn advance(&mut self, stage: &mut Stage, now: TrueTime) -> Result<Progress>;

    /// Gets each node's records in their order, from before the start until the nodes have ended.
    fn on_record(&mut self, stage: &mut Stage, from: Peer, record: &Record) -> Result<()>;

    fn on_change(&mut self, _stage: &mut Stage, _change: Applied) -> Result<()> {
        Ok(())
    }

    /// Writes the remaining rows, fills in the trial's columns and checks the properties.
    fn finish(
        self: Box<Self>,
        stage: &mut Stage,
        end: TrueTime,
        row: &mut TrialRow,
    ) -> Result<Vec<Violation>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The trial must go on, and the workload has something to do by then.
    Until(TrueTime),
    Done,
}

/// A change of the timeline that has just been made.
#[derive(Clone, Debug)]
pub enum Applied {
    /// A `Kill` comes after the node's last record. A running node that is restarted gets one first.
    Node {
        at: TrueTime,
        peer: Peer,
        fault: Fault,
    },
    /// Delays or routes changed between `from` and `until`. `carriers` says which links are now up or down.
    Links {
        from: TrueTime,
        until: TrueTime,
        carriers: Vec<(LinkId, bool)>,
    },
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
