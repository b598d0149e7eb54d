//! The rows that every lab and the view workload write. Field names are the CSV's column names.
//!
//! Times are milliseconds from the trial's start, and negative before it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skewlab_node::contract::{Algorithm, Class, Granularity, JobPolicy, Placement};

pub use crate::lab::stall::Cause;
use crate::plan::network::Role;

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
    RequestRow => "requests.csv",
    ViewRow => "views.csv",
    MessageRow => "messages.csv",
    LinkRow => "links.csv",
    HostRow => "hosts.csv",
    EventRow => "events.csv",
    LeaseRow => "leases.csv",
    CarrierRow => "carriers.csv",
    MetricRow => "metrics.csv",
    ProcessRow => "processes.csv",
    StallRow => "stalls.csv",
}

/// In `trials.csv`, a column for each swept key follows these.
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
    pub algorithm: Option<Algorithm>,
    pub cns: Option<u32>,
    pub routers: Option<u32>,
    pub requesters: Option<u32>,
    pub requests: Option<u64>,
    pub requests_failed: Option<u64>,
    /// The rounds that PCNs began.
    pub rounds: Option<u64>,
    pub latency_median_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    /// The median of latency less floor.
    pub above_floor_median_ms: Option<f64>,
    /// Resends are among them.
    pub view_messages: Option<u64>,
    pub view_resends: Option<u64>,
    /// What the formula gives, where no fault disturbs it.
    pub predicted_view_messages: Option<u64>,
    pub view_bytes: Option<u64>,
    /// The background traffic: classes `election` and `report`.
    pub control_messages: Option<u64>,
    pub election_messages: Option<u64>,
    pub inversions: Option<u64>,
    /// The longest time in which requests waited and no whole view was delivered.
    pub longest_gap_ms: Option<f64>,
    pub policy: Option<JobPolicy>,
    /// From the first submission to the end of the last job. Empty if one has no result.
    pub makespan_ms: Option<f64>,
    /// What the formulas give without faults.
    pub predicted_makespan_ms: Option<f64>,
    /// What no schedule on the SCNs can beat.
    pub ideal_makespan_ms: Option<f64>,
    pub jobs_submitted: Option<u64>,
    /// Those with an accepted result.
    pub jobs_completed: Option<u64>,
    /// The median time from a job's submission to its end.
    pub response_median_ms: Option<f64>,
    /// How often rebalancing moved a job.
    pub job_moves: Option<u64>,
    /// The runs beyond the first of each job.
    pub job_reruns: Option<u64>,
    pub job_messages: Option<u64>,
    /// How much longer than its time a job took, on average.
    pub job_lateness_ms: Option<f64>,
    pub placement: Option<Placement>,
    pub records_published: Option<u64>,
    pub records_acked: Option<u64>,
    /// Acknowledged, but not read back at the end.
    pub records_lost: Option<u64>,
    /// Acknowledged records over the workload's duration, or until the last if that came later.
    pub records_per_s: Option<f64>,
    pub publish_median_ms: Option<f64>,
    pub publish_p99_ms: Option<f64>,
    /// From publishing a record until a live reader has it.
    pub delivery_median_ms: Option<f64>,
    pub replay_median_ms: Option<f64>,
    pub replays_failed: Option<u64>,
    /// The bytes stored on the fullest CN over the mean of all.
    pub load_max_over_mean: Option<f64>,
    /// Of the blocks that were sealed because they were full.
    pub block_min_over_target: Option<f64>,
    pub block_max_over_target: Option<f64>,
    pub history_messages: Option<u64>,
    pub history_bytes: Option<u64>,
    /// Each history message's megabytes times the planned delay of its path, summed.
    pub network_cost_mb_ms: Option<f64>,
    pub repair_bytes: Option<u64>,
    pub lookup_hops_mean: Option<f64>,
    /// Whether its 99th percentiles count too. Where it is empty, as in older folders, they do.
    pub tail_valid: Option<bool>,
    /// What distorted it, if it was the machine's speed and no defect.
    pub invalid_cause: Option<Cause>,
    /// Of all nodes and processes together.
    pub cpu_ms: Option<f64>,
    /// The sum of their peaks.
    pub peak_memory_bytes: Option<u64>,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestRow {
    pub trial: TrialId,
    /// Unique in the trial.
    pub request: u64,
    pub algorithm: Algorithm,
    pub requester: String,
    pub granularity: Granularity,
    /// Whether every part was promised to be sampled after `issued_ms`.
    pub fresh: bool,
    /// The planned instant, which latency counts from.
    pub issued_ms: f64,
    pub outcome: Outcome,
    /// Empty unless the outcome is `ok`.
    pub latency_ms: Option<f64>,
    pub floor_ms: Option<f64>,
    pub staleness_ms: Option<f64>,
    pub pcn: Option<String>,
    pub rscn: Option<String>,
    pub epoch: Option<u64>,
    pub round: Option<u64>,
    /// When the PCN that answered accepted it.
    pub accepted_ms: Option<f64>,

    /// When the oldest part of the view was sampled.
    pub sampled_ms: Option<f64>,
    /// Whether it joined a running round.
    pub joined: Option<bool>,
    /// Whether the view shows every router as reachable.
    pub whole: Option<bool>,
    /// Whether the view came later than another, yet shows an older state.
    pub inverted: Option<bool>,
    /// The content, numbered within the trial. It joins `views.csv`.
    pub view: Option<u64>,
    pub reason: Option<String>,
}

impl RequestRow {
    /// A request that timed out, and of which nothing else is known.
    pub fn unanswered(
        trial: TrialId,
        request: u64,
        algorithm: Algorithm,
        requester: String,
        granularity: Granularity,
        issued_ms: f64,
    ) -> Self {
        Self {
            trial,
            request,
            algorithm,
            requester,
            granularity,
            fresh: false,
            issued_ms,
            outcome: Outcome::Timeout,
            latency_ms: None,
            floor_ms: None,
            staleness_ms: None,
            pcn: None,
            rscn: None,
            epoch: None,
            round: None,
            accepted_ms: None,

            sampled_ms: None,
            joined: None,
            whole: None,
            inverted: None,
            view: None,
            reason: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Timeout,
    Failed,
}

/// One router's part of one distinct view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewRow {
    pub trial: TrialId,
    pub view: u64,
    pub router: String,
    pub reachable: bool,
    pub incarnation: u64,
    pub sequence: u64,
    /// The neighbours to which it shows no carrier, sorted and apart by spaces.
    pub down: String,
}

/// A state that a router really had, by the harness's own record. It starts with every link up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CarrierRow {
    pub trial: TrialId,
    /// Just before the change was made.
    pub at_ms: f64,
    pub router: String,
    /// As in [`ViewRow::down`].
    pub down: String,
}

/// An unbroken time in which a PCN could serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseRow {
    pub trial: TrialId,
    pub host: String,
    pub epoch: u64,
    pub from_ms: f64,
    pub until_ms: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageRow {
    pub trial: TrialId,
    pub from: String,
    pub to: String,
    pub class: Class,
    pub kind: String,
    pub bytes: u32,
    pub sent_ms: f64,
    /// Empty if it had not arrived when the trial ended.
    pub received_ms: Option<f64>,
    pub resend: bool,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostRow {
    pub trial: TrialId,
    pub name: String,
    pub role: Role,
    pub address: Option<String>,
    pub label: Option<String>,
    /// The CN whose domain holds this router.
    pub domain: Option<String>,
    pub latitude: Option<f64>,
    pub longitude: Option<f64>,
}

/// A fault, a request event or a change of role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRow {
    pub trial: TrialId,
    pub at_ms: f64,
    pub host: Option<String>,
    /// The event's key, such as `kill`, or the new role: `pcn`, `scn` or `electing`.
    pub event: String,
    pub detail: String,
    /// When an event of the timeline was due.
    pub planned_ms: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricRow {
    pub trial: TrialId,
    pub host: String,
    pub process: String,
    pub metric: String,
    pub value: f64,
    pub at_ms: f64,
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
