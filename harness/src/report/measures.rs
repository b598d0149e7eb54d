//! Reduces a trial to named numbers. The trial is the unit of every statistic.
//!
//! The names are those of the numeric columns of `trials.csv`, the constants here, and
//! [`Metric::measure`] for the user's metrics.

use std::collections::BTreeMap;

use anyhow::Result;

use super::stats::Sorted;
use crate::lab::health::MOST_SOURCES;
use crate::results::rows::{EventRow, LinkRow, MetricRow, RequestRow, TrialRow};
use crate::results::{ByTrial, Results};

pub const FLOOR: &str = "floor_median_ms";
pub const STALENESS: &str = "staleness_mean_ms";
pub const WORST_STALENESS: &str = "staleness_max_ms";
pub const FAILED_SHARE: &str = "requests_failed_percent";
pub const FAULTS: &str = "faults";
/// The faults that can hold up views: all but links going down and coming back.
pub const OUTAGES: &str = "outages";
pub const PACKETS: &str = "link_packets";
pub const LINK_BYTES: &str = "link_bytes";
pub const DROPPED: &str = "link_drops";

/// Columns that name a trial, and measure nothing.
const IDENTITY: [&str; 5] = ["trial", "cell", "repeat", "attempt", "seed"];

/// The samples of one of the user's metrics: all of them, or those of one process on one host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub name: String,
    pub source: Option<String>,
}

impl Metric {
    pub fn pooled(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            source: None,
        }
    }

    /// The measure for one statistic: `median`, `mean`, `p99` or `samples`.
    pub fn measure(&self, statistic: &str) -> String {
        match &self.source {
            Some(source) => format!("metric.{}.{statistic}[{source}]", self.name),
            None => format!("metric.{}.{statistic}", self.name),
        }
    }
}

/// Whether a measure is a 99th percentile.
pub fn is_tail(measure: &str) -> bool {
    match measure.strip_prefix("metric.") {
        // A source has no brackets in its name, and a metric may have anything.
        Some(rest) => rest
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once('['))
            .map_or(rest, |it| it.0)
            .ends_with(".p99"),
        None => measure.ends_with("_p99_ms"),
    }
}

/// Whether an event disturbs the lab, as a request or a change of role does not.
pub fn is_fault(event: &EventRow) -> bool {
    let faults = "set cut down restore partition heal kill restart pause resume step";
    faults.split(' ').any(|fault| fault == event.event)
}

#[derive(Default)]
pub(super) struct Measured {
    pub values: Vec<(String, f64)>,
    pub metrics: Vec<Metric>,
}

pub(super) struct Reducer {
    requests: ByTrial<RequestRow>,
    events: ByTrial<EventRow>,
    links: ByTrial<LinkRow>,
    metrics: ByTrial<MetricRow>,
}

impl Reducer {
    pub fn new(results: &Results) -> Result<Self> {
        Ok(Self {
            requests: results.by_trial()?,
            events: results.by_trial()?,
            links: results.by_trial()?,
            metrics: results.by_trial()?,
        })
    }

    pub fn reduce(&mut self, trial: &TrialRow) -> Result<Measured> {
        let mut measured = Measured::default();
        let columns = serde_json::to_value(trial)?;
        for (name, value) in columns.as_object().into_iter().flatten() {
            if !IDENTITY.contains(&name.as_str()) {
                measured.add(name, value.as_f64());
            }
        }
        self.requests(trial, &mut measured)?;
        let events = self.events.rows(trial.trial)?;
        let faults = events.iter().filter(|event| is_fault(event));
        measured.add(FAULTS, Some(faults.clone().count() as f64));
        let outages = faults.filter(|fault| !["down", "restore"].contains(&fault.event.as_str()));
        measured.add(OUTAGES, Some(outages.count() as f64));
        let links = self.links.rows(trial.trial)?;
        let total = |of: fn(&LinkRow) -> u64| Some(links.iter().map(of).sum::<u64>() as f64);
        measured.add(PACKETS, total(|link| link.packets));
        measured.add(LINK_BYTES, total(|link| link.bytes));
        measured.add(DROPPED, total(|l| l.dropped_loss + l.dropped_queue));
        self.metrics(trial, &mut measured)?;
        if trial.tail_valid == Some(false) {
            measured.values.retain(|(name, _)| !is_tail(name));
        }
        Ok(measured)
    }

    fn requests(&mut self, trial: &TrialRow, measured: &mut Measured) -> Result<()> {
        let (mut floors, mut staleness) = (Vec::new(), Vec::new());
        self.requests.each(trial.trial, |request| {
            // Only of answered requests, so that the floor stands beside the same ones as the latency.
            floors.extend(request.latency_ms.and(request.floor_ms));
            staleness.extend(request.staleness_ms);
        })?;
        measured.add(FLOOR, Sorted::new(floors).median());
        measured.add(STALENESS, mean(&staleness));
        measured.add(WORST_STALENESS, Sorted::new(staleness).max());
        let counts = trial.requests_failed.zip(trial.requests);
        let share = counts.map(|(failed, all)| 100.0 * failed as f64 / all as f64);
        measured.add(FAILED_SHARE, share);
        Ok(())
    }

    fn metrics(&mut self, trial: &TrialRow, measured: &mut Measured) -> Result<()> {
        let mut samples = BTreeMap::<String, BTreeMap<String, Vec<f64>>>::new();
        self.metrics.each(trial.trial, |row| {
            let sources = samples.entry(row.metric).or_default();
            let source = format!("{} on {}", row.process, row.host);
            sources.entry(source).or_default().push(row.value);
        })?;
        for (name, sources) in samples {
            measured.add_metric(Metric::pooled(&name), sources.values().flatten());
            if (2..=MOST_SOURCES).contains(&sources.len()) {
                for (source, values) in sources {
                    let (name, source) = (name.clone(), Some(source));
                    measured.add_metric(Metric { name, source }, values.iter());
                }
            }
        }
        Ok(())
    }
}

impl Measured {
    fn add(&mut self, name: &str, value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            self.values.push((name.to_owned(), value));
        }
    }

    fn add_metric<'a>(&mut self, metric: Metric, values: impl Iterator<Item = &'a f64>) {
        let sorted = Sorted::new(values.copied());
        let samples = sorted.values().len() as f64;
        self.add(&metric.measure("median"), sorted.median());
        self.add(&metric.measure("mean"), mean(sorted.values()));
        self.add(&metric.measure("p99"), sorted.quantile(0.99));
        self.add(&metric.measure("samples"), Some(samples));
        self.metrics.push(metric);
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
