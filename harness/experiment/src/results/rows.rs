//! The rows that every lab writes. Field names are the CSV's column names.
//!
//! Times are milliseconds from the trial's start, and negative before it.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use skewlab_lab::Cause;
use skewlab_lab::runner::Stall;
use skewlab_net::change::KINDS;
use skewlab_net::units::millis;

use super::clock::Clock;
use super::measure::{Measure, Quantity, Value};

/// A row of one of the folder's CSV files.
pub trait Row: Serialize + DeserializeOwned {
    const FILE: &'static str;

    fn trial(&self) -> TrialId;
}

/// Unique in a folder, and the same in every shard of a sweep.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TrialId(pub u64);

/// Declares which file a row type, with a `trial` field, belongs to.
#[macro_export]
macro_rules! row_of {
    ($($row:ty => $file:literal),* $(,)?) => {$(
        impl $crate::results::rows::Row for $row {
            const FILE: &'static str = $file;

            fn trial(&self) -> $crate::results::rows::TrialId {
                self.trial
            }
        }
    )*};
}

row_of! {
    TrialRow => "trials.csv",
    LinkRow => "links.csv",
    HostRow => "hosts.csv",
    EventRow => "events.csv",
    MetricRow => "metrics.csv",
    LostRow => "lost.csv",
    OperationRow => "operations.csv",
    ProcessRow => "processes.csv",
    StallRow => "stalls.csv",
    WrittenRow => "written.csv",
}

/// In `trials.csv` the measures stand before `tail_valid`, and a column for each swept key comes last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialRow {
    pub trial: TrialId,
    /// The combination of swept values, from 1.
    pub cell: u32,
    /// Which of the cell's trials this is, from 1. Equal repeats have equal seeds in every cell.
    pub repeat: u32,
    /// From 1. It rises when a distorted trial is run again.
    pub attempt: u32,
    pub seed: u64,
    pub shaper: String,
    pub valid: bool,
    pub invalid_reason: Option<String>,
    /// Why a node or a process failed, if one did.
    pub failure: Option<String>,
    /// The properties that the trial violated, apart by spaces.
    pub violations: Option<String>,
    pub duration_ms: f64,
    /// What the machine added to a typical path.
    pub added_delay_ms: Option<f64>,
    /// Whether stalls touched too few samples to move a 99th percentile, going by the samples' times
    /// alone. Where it is empty, as in older folders, they did.
    pub tail_valid: Option<bool>,
    /// What distorted it, if it was the machine's speed and no defect.
    pub invalid_cause: Option<Cause>,
    /// Of all nodes and processes together.
    pub cpu_ms: Option<f64>,
    /// The sum of their peaks.
    pub peak_memory_bytes: Option<u64>,
    /// The part of `added_delay_ms` that is in no stall. Older folders lack it, and too little is
    /// known of their samples to bound each statistic by the stalls.
    pub steady_delay_ms: Option<f64>,
    /// The planned round trip of a typical path.
    pub round_trip_ms: Option<f64>,
    /// How many labs ran together, including its own.
    pub labs: Option<u32>,
    /// Why its operations could not be judged, if they could not.
    pub undecided: Option<String>,
    /// By name. See [`TrialRow::get`] and [`TrialRow::set`].
    #[serde(skip)]
    pub measures: BTreeMap<&'static str, Value>,
}

impl TrialRow {
    /// The names of the properties that it violated.
    pub fn violated(&self) -> impl Iterator<Item = &str> {
        self.violations.iter().flat_map(|it| it.split_whitespace())
    }

    pub fn get<T: Quantity>(&self, measure: &Measure<T>) -> Option<T> {
        T::from_value(self.measures.get(measure.about.name)?)
    }

    /// `None` leaves its column empty.
    pub fn set<T: Quantity>(&mut self, measure: &Measure<T>, value: impl Into<Option<T>>) {
        match value.into() {
            Some(value) => self.measures.insert(measure.about.name, value.into_value()),
            None => self.measures.remove(measure.about.name),
        };
    }
}

/// A stretch of time in which the machine held something up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StallRow {
    pub trial: TrialId,
    pub at_ms: f64,
    pub length_ms: f64,
    /// The most that anything was held up in it.
    pub delay_ms: f64,
    pub cause: Cause,
    /// With `process`, the only source that it held up. Most stalls may have held up any.
    #[serde(default)]
    pub host: Option<String>,
    #[serde(default)]
    pub process: Option<String>,
}

impl StallRow {
    pub fn new(trial: TrialId, clock: Clock, stall: &Stall) -> Self {
        Self {
            trial,
            at_ms: clock.ms(stall.start),
            length_ms: millis(stall.length()),
            delay_ms: millis(stall.delay),
            cause: stall.cause,
            host: None,
            process: None,
        }
    }

    /// The inverse of [`StallRow::new`].
    pub fn stall(&self, clock: Clock) -> Stall {
        Stall {
            start: clock.time(self.at_ms),
            end: clock.time(self.at_ms + self.length_ms),
            delay: clock.time(self.delay_ms) - clock.start,
            cause: self.cause,
        }
    }
}

/// One direction of a link. The settings are those that the trial began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkRow {
    pub trial: TrialId,
    pub from: String,
    pub to: String,
    pub delay_ms: f64,
    pub rate_bps: Option<u64>,
    /// Delivered to `to`.
    pub packets: u64,
    pub bytes: u64,
    pub dropped_loss: u64,
    pub dropped_queue: u64,
    pub dropped_host: u64,
    /// The mean time that packets spent on the link, where the shaper can tell.
    pub achieved_delay_ms: Option<f64>,
    /// With ECN. Older folders do not record it.
    #[serde(default)]
    pub marked: Option<u64>,
    /// The link's own, if it has one.
    #[serde(default)]
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostRow {
    pub trial: TrialId,
    pub name: String,
    /// `host`, `router`, `switch`, or a role that a workload has given it.
    pub role: String,
    pub address: Option<String>,
    pub label: Option<String>,
    /// The host in whose domain a workload has put it.
    #[serde(default)]
    pub domain: Option<String>,
    pub latitude: Option<f64>,
    pub longitude: Option<f64>,
    /// All of them, with spaces between.
    #[serde(default)]
    pub addresses: Option<String>,
}

/// An event of the timeline, a live change, or something that a workload has noted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRow {
    pub trial: TrialId,
    pub at_ms: f64,
    pub host: Option<String>,
    /// The event's key, such as `kill`, or a workload's word for it.
    pub event: String,
    pub detail: String,
    /// When an event of the timeline was due.
    pub planned_ms: Option<f64>,
    /// True for a fault that named a role which nobody held.
    #[serde(default)]
    pub missed: Option<bool>,
}

impl EventRow {
    /// Whether it disturbs the lab, as a request or a change of role does not.
    pub fn is_fault(&self) -> bool {
        let is_of_kind = self.event == "step" || KINDS.iter().any(|kind| kind.key == self.event);
        is_of_kind && self.missed != Some(true)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricRow {
    pub trial: TrialId,
    pub host: String,
    pub process: String,
    pub metric: String,
    pub value: f64,
    pub at_ms: f64,
    /// As in `op=read size=4`, ordered by key. A key or a value with a space, `=` or `"` is a JSON string.
    #[serde(default)]
    pub labels: Option<String>,
    /// None for a sample of the trial proper.
    #[serde(default)]
    pub phase: Option<Phase>,
    /// When it was read, if `at_ms` is the time that the sample itself gave.
    #[serde(default)]
    pub read_ms: Option<f64>,
    /// Whether that time is a whole tenth of a second, and so may have been rounded.
    #[serde(default)]
    pub time_is_rounded: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It never stands in for the trial's own samples. A metric that only setups report is a series of its own.
    Setup,
    /// It does not count.
    Warmup,
}

/// One call that a client has logged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperationRow {
    pub trial: TrialId,
    pub process: String,
    pub f: String,
    pub key: Option<String>,
    /// As JSON: what a read returned, or what any other call was given.
    pub value: String,
    pub outcome: Completion,
    /// The lines of the log, whose order is that of the events.
    pub invoked_line: u64,
    pub completed_line: Option<u64>,
    pub invoked_ms: f64,
    pub completed_ms: Option<f64>,
    /// Whether the client gave each of those times. Otherwise it is when skewlab saw the line.
    pub invoked_is_timed: bool,
    pub completed_is_timed: bool,
    /// Whether it is among the few that prove a violation.
    pub is_witness: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Completion {
    Ok,
    /// It certainly had no effect.
    Fail,
    /// It may take effect at any later time, or never.
    #[default]
    Info,
}

impl OperationRow {
    /// The `process` and the `host` of the samples that operations give. All clients share one log.
    pub const SOURCE: (&str, &str) = ("(operations)", "(any)");

    pub fn is_ok(&self) -> bool {
        self.outcome == Completion::Ok
    }
}

/// Samples that a process meant to give, and that may be missing from `metrics.csv`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostRow {
    pub trial: TrialId,
    pub host: String,
    pub process: String,
    /// None if it cannot be told.
    pub metric: Option<String>,
    pub samples: u64,
    pub cause: Loss,
    pub at_ms: f64,
    pub phase: Option<Phase>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// A line was no sample, or its value no finite number.
    Unreadable,
    /// The program wrote over its file of samples, where it should have appended.
    Overwritten,
}

/// One run of a process on one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessRow {
    pub trial: TrialId,
    pub host: String,
    pub process: String,
    /// From 1. It rises with each restart.
    pub start: u32,
    pub started_ms: f64,
    pub duration_ms: f64,
    pub ending: Ending,
    pub exit_status: Option<i32>,
    pub signal: Option<i32>,
    /// User and system time, with that of the children that it waited for.
    pub cpu_ms: f64,
    /// Empty for a small program that ended before it could be sampled.
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// By itself.
    Exited,
    /// By an event.
    Killed,
    /// By the end of the trial.
    Stopped,
    Timeout,
}

/// How many rows a trial added to a file.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WrittenRow {
    pub trial: TrialId,
    pub file: String,
    pub rows: u64,
}
