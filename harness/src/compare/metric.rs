//! What is compared, and how each metric can decide the outcome.

use anyhow::{Result, bail};

use super::Criteria;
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
    /// Only shown, in its own unit.
    Context,
}

/// Each is compared where a side has it: its title, its measure and its kind.
const BUILT_IN: &[(&str, &str, Kind)] = &[
    ("median latency (ms)", "latency_median_ms", Kind::Amount),
    ("p99 latency (ms)", "latency_p99_ms", Kind::Watched),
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
    ("job messages", "job_messages", Kind::Watched),
    ("median publish (ms)", "publish_median_ms", Kind::Amount),
    ("p99 publish (ms)", "publish_p99_ms", Kind::Watched),
    ("median delivery (ms)", "delivery_median_ms", Kind::Amount),
    ("median replay (ms)", "replay_median_ms", Kind::Amount),
    ("history bytes", "history_bytes", Kind::Watched),
    ("records lost", "records_lost", Kind::Count),
    ("packets on links", PACKETS, Kind::Context),
    ("bytes on links", LINK_BYTES, Kind::Context),
];

#[derive(Clone, Debug)]
pub struct Metric {
    pub title: String,
    pub measure: String,
    pub kind: Kind,
    pub higher_is_better: bool,
}

pub fn all(base: &Study, head: &Study, criteria: &Criteria) -> Result<Vec<Metric>> {
    let built_in = BUILT_IN.iter().map(|&(title, measure, kind)| Metric {
        title: title.into(),
        measure: measure.into(),
        kind,
        higher_is_better: false,
    });
    let mut metrics: Vec<_> = built_in.collect();
    let users = base.metrics.union(&head.metrics);
    let users: Vec<_> = users.filter(|metric| metric.source.is_none()).collect();
    let measured = base.cells.iter().any(|cell| !cell.trials.is_empty());
    for name in &criteria.higher_is_better {
        if measured && !users.iter().any(|metric| metric.name == *name) {
            bail!(BadInput(format!(
                "--higher-is-better: no process reported `{name}`"
            )));
        }
    }
    for metric in users {
        let declared = head.declaration(metric).or(base.declaration(metric));
        let higher_is_better = declared.is_some_and(|declared| declared.higher_is_better)
            || criteria.higher_is_better.contains(&metric.name);
        let title = head.metric_title(metric);
        let samples = metric.measure("samples");
        let has_tail = |cell: &CellStudy| cell.mean(&samples) >= Some(SAMPLES_FOR_A_TAIL);
        let tail = (!higher_is_better && base.cells.iter().any(has_tail)).then(|| Metric {
            title: format!("p99 {title}"),
            measure: metric.measure("p99"),
            kind: Kind::Watched,
            higher_is_better,
        });
        metrics.push(Metric {
            title,
            measure: metric.measure("median"),
            kind: Kind::Amount,
            higher_is_better,
        });
        metrics.extend(tail);
    }
    Ok(metrics)
}
