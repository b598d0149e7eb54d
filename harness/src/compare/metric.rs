//! What is compared, and how each metric can decide the outcome.

use anyhow::{Result, bail};

use super::Criteria;
use super::direction::Direction;
use crate::exit::BadInput;
use crate::report::measures::{FAILED_SHARE, LINK_BYTES, PACKETS, STALENESS};
use crate::report::study::{CellStudy, Study};

/// A user's metric with this many samples in a trial has its tail compared too.
const SAMPLES_FOR_A_TAIL: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A measured quantity, such as a time.
    Amount,
    /// As `Amount`, but compared exactly where it does not vary between trials.
    Count,
    /// A percentage that should be zero. Any certain rise is a regression.
    Failures,
    /// Often too noisy to rule a small change out, as a tail is. It holds up a pass only while it
    /// looks worse.
    Watched,
    /// How many operations there were. It is watched, and shown only where the sides differ.
    Operations,
    /// As `Operations`, for those that ended well or badly. Any certain change matters.
    Outcomes,
    /// Only shown, in its own unit.
    Context,
}

/// Each is compared where a side has it: its title, its measure and its kind.
const BUILT_IN: &[(&str, &str, Kind)] = &[
    ("median latency (ms)", "latency_median_ms", Kind::Amount),
    ("p99 latency (ms)", "latency_p99_ms", Kind::Watched),
    ("requests", "requests", Kind::Operations),
    (
        "above the floor (ms)",
        "above_floor_median_ms",
        Kind::Context,
    ),
    ("staleness (ms)", STALENESS, Kind::Context),
    ("view messages", "view_messages", Kind::Count),
    ("view bytes", "view_bytes", Kind::Count),
    ("other messages", "control_messages", Kind::Watched),
    ("failed requests (%)", FAILED_SHARE, Kind::Failures),
    ("inversions", "inversions", Kind::Context),
    ("makespan (ms)", "makespan_ms", Kind::Amount),
    ("jobs completed", "jobs_completed", Kind::Outcomes),
    ("job messages", "job_messages", Kind::Watched),
    ("median publish (ms)", "publish_median_ms", Kind::Amount),
    ("p99 publish (ms)", "publish_p99_ms", Kind::Watched),
    ("median delivery (ms)", "delivery_median_ms", Kind::Amount),
    ("median replay (ms)", "replay_median_ms", Kind::Amount),
    ("history bytes", "history_bytes", Kind::Watched),
    ("records acknowledged", "records_acked", Kind::Outcomes),
    ("failed replays", "replays_failed", Kind::Outcomes),
    ("records lost", "records_lost", Kind::Count),
    ("packets on links", PACKETS, Kind::Context),
    ("bytes on links", LINK_BYTES, Kind::Context),
];

/// Less is better of the others.
const MORE_IS_BETTER: [&str; 3] = ["requests", "jobs_completed", "records_acked"];

/// Each built-in tail, with the median of the same values.
const TAILS: [(&str, &str); 2] = [
    ("latency_p99_ms", "latency_median_ms"),
    ("publish_p99_ms", "publish_median_ms"),
];

#[derive(Clone, Debug)]
pub struct Metric {
    pub title: String,
    pub measure: String,
    pub kind: Kind,
    pub direction: Direction,
    /// For a tail or a number of samples, the measure of the median that it belongs to.
    pub median: Option<String>,
}

impl Metric {
    /// One of which less is better.
    pub fn new(title: impl Into<String>, measure: impl Into<String>, kind: Kind) -> Self {
        Self {
            title: title.into(),
            measure: measure.into(),
            kind,
            direction: Direction::Lower,
            median: None,
        }
    }

    pub fn is_tail(&self) -> bool {
        self.kind == Kind::Watched && self.median.is_some()
    }
}

impl Kind {
    pub fn counts_operations(self) -> bool {
        matches!(self, Self::Operations | Self::Outcomes)
    }

    /// Whether it holds up a pass only while it looks worse.
    pub fn is_watched(self) -> bool {
        self == Self::Watched || self.counts_operations()
    }
}

pub fn all(base: &Study, head: &Study, criteria: &Criteria) -> Result<Vec<Metric>> {
    let mut metrics: Vec<_> = BUILT_IN.iter().map(built_in).collect();
    let users = base.metrics.union(&head.metrics);
    let users: Vec<_> = users.filter(|metric| metric.source.is_none()).collect();
    let measured = base.cells.iter().any(|cell| !cell.trials.is_empty());
    let options = [
        ("higher", &criteria.higher_is_better, Direction::Higher),
        ("lower", &criteria.lower_is_better, Direction::Lower),
    ];
    for (option, names, _) in options {
        let is_reported = |name: &&String| users.iter().any(|metric| metric.name == **name);
        if let Some(name) = names.iter().find(|name| measured && !is_reported(name)) {
            bail!(BadInput(format!(
                "--{option}-is-better: no process reported `{name}`"
            )));
        }
    }
    for metric in users {
        let given = options.iter().find(|o| o.1.contains(&metric.name));
        let declared = [head, base]
            .into_iter()
            .filter_map(|study| study.declaration(metric));
        // A side that states the direction goes before one that only has a unit.
        let declared =
            declared.min_by_key(|d| !(d.higher_is_better || d.lower_is_better == Some(true)));
        let direction = match given.map_or(Direction::of(&metric.name, declared), |o| o.2) {
            Direction::Unknown if is_timed(head, &metric.name) => Direction::Lower,
            direction => direction,
        };
        let title = head.metric_title(metric);
        let (median, samples) = (metric.measure("median"), metric.measure("samples"));
        metrics.push(Metric {
            direction,
            ..Metric::new(&title, &median, Kind::Amount)
        });
        let has_tail = |cell: &CellStudy| cell.mean(&samples) >= Some(SAMPLES_FOR_A_TAIL);
        if direction != Direction::Higher && base.cells.iter().any(has_tail) {
            metrics.push(Metric {
                direction,
                median: Some(median.clone()),
                ..Metric::new(format!("p99 {title}"), metric.measure("p99"), Kind::Watched)
            });
        }
        metrics.push(Metric {
            direction: Direction::Higher,
            median: Some(median),
            ..Metric::new(
                format!("samples of {}", metric.name),
                samples,
                Kind::Operations,
            )
        });
    }
    Ok(metrics)
}

/// Whether the metric is how long a process ran.
fn is_timed(study: &Study, name: &str) -> bool {
    let processes = study.manifest().scenario["process"].as_array();
    processes.is_some_and(|all| all.iter().any(|process| process["timed"] == name))
}

fn built_in(&(title, measure, kind): &(&str, &str, Kind)) -> Metric {
    let tail = TAILS.iter().find(|tail| tail.0 == measure);
    Metric {
        direction: match MORE_IS_BETTER.contains(&measure) {
            true => Direction::Higher,
            false => Direction::Lower,
        },
        median: tail.map(|tail| tail.1.into()),
        ..Metric::new(title, measure, kind)
    }
}
