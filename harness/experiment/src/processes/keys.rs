//! `[[process]]` and `[metrics]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skewlab_net::either::{Names, Word};
use skewlab_net::units::{Size, Span};

use crate::scenario::Key;

pub const PROCESS: Key<Vec<Process>> = Key::new("process", "");
pub const METRICS: Key<BTreeMap<String, Metric>> = Key::new(
    "metrics",
    "Describes the metrics that processes report, each under its name.",
)
.fixed();

pub const ROLES: Key<BTreeMap<String, Role>> = Key::new(
    "roles",
    "Names for whichever host has some role when a fault is made, such as the leader.",
);

/// How to find the host that has a role.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Role {
    /// The host on which the command runs.
    pub host: String,
    /// A command whose first line of output is the name or an address of the host that has the role.
    pub command: Vec<Word>,
    /// The process that a fault of the role hits on that host. The default is every background process.
    pub process: Option<String>,
    /// Nobody has the role if the command takes longer. The default is 2 s.
    pub timeout: Option<Span>,
}

/// A program of yours, on one host or on each of a group.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    /// The name by which events, templates and results refer to the process.
    pub name: String,
    /// The host or router on which it runs, or a list of them. A name may be a pattern such as `db*` or a
    /// range such as `db{1..3}`.
    #[serde(alias = "hosts")]
    pub host: Names,
    /// The program and its arguments, which never pass through a shell. If the program's name contains a
    /// `/`, its path starts at the scenario's folder.
    pub command: Vec<Word>,
    /// Further environment variables.
    #[serde(default)]
    pub env: BTreeMap<String, Word>,
    /// The working folder. The default is the scenario's folder.
    pub dir: Option<String>,
    /// The user to run it as, by name or number, with that user's groups and `HOME`. Only root can name
    /// another user.
    pub user: Option<Word>,
    /// Starts the process before the trial, and stops it at the trial's end.
    #[serde(default)]
    pub background: bool,
    /// Runs the process to its end before the trial's clock starts, and before later processes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub setup: bool,
    /// How to tell that the process is ready. Later processes wait for that.
    pub ready: Option<Ready>,
    /// One or more earlier processes that must have ended before this one starts.
    pub after: Option<Names>,
    /// The earliest time in the trial at which it starts.
    pub at: Option<Span>,
    /// The process fails if it runs longer than this. The default is 10 minutes in the foreground, and no
    /// limit in the background.
    pub timeout: Option<Span>,
    /// The time between SIGTERM and SIGKILL when the process is stopped. The default is 2 s.
    pub grace: Option<Span>,
    /// The exit statuses that count as success. The default is `[0]`.
    pub exit_codes: Option<Vec<u8>>,
    /// Patterns that take samples from its output.
    #[serde(default)]
    pub samples: Vec<Sample>,
    /// The time after each start of the process whose samples are left out of the statistics.
    pub warmup: Option<Span>,
    /// The name of a metric that records how long the process ran, in milliseconds.
    pub timed: Option<String>,
    /// The text between the items of a list in a template. The default is a comma.
    pub join: Option<String>,
    /// Whether its output goes to a terminal. Most programs buffer their output when they write to a pipe, so
    /// the default is `true` if a pattern reads the output.
    pub terminal: Option<bool>,
    /// How much of its output the log keeps, besides the last 4 KiB. The default is 64 MiB.
    pub log_limit: Option<Size>,
}

/// All of `port`, `log` and `command` that are given must hold.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ready {
    /// The process listens on this TCP port, or has bound this UDP port.
    pub port: Option<u16>,
    /// A line of its output contains this text, or matches it as a regular expression.
    pub log: Option<String>,
    /// This command succeeds. It is run again and again, on the process's host and with its settings.
    pub command: Option<Vec<Word>>,
    /// The process fails if it is not ready after this long. The default is 30 s.
    pub timeout: Option<Span>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    /// The name of the metric.
    pub metric: String,
    /// A regular expression that is tried on each line of output. Its first group is the sample's value. If
    /// a group is named `value`, that group is the value, a group named `time` is the sample's time, and
    /// other named groups are labels.
    pub pattern: String,
    /// Labels for each of its samples, as in `{ op = "read" }`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Word>,
    /// A factor for the value, such as 1000 to turn seconds into milliseconds.
    pub scale: Option<f64>,
    /// Allows the pattern to match nothing, on some hosts or in the whole run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Metric {
    /// The unit for tables and axes, such as `"ms"` or `"1/s"`.
    pub unit: Option<String>,
    /// Whether a higher value is better. Without this key, the unit or the name decides.
    pub higher_is_better: Option<bool>,
    /// What the samples are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<MetricKind>,
    /// Allows a source to give no sample of this metric.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    /// Each sample is a measurement, such as a latency. This is the default.
    Value,
    /// Each sample is a number of events, such as errors. They are summed, and shown as a rate.
    Counter,
}

impl Process {
    /// Whether the trial waits for its end.
    pub fn is_foreground(&self) -> bool {
        !self.background && !self.setup
    }
}

impl Metric {
    pub fn is_counter(&self) -> bool {
        self.kind == Some(MetricKind::Counter)
    }
}
