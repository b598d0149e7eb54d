//! Who owed samples of each metric in a trial, and for how long.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::samples::source;
use super::survey::Survey;
use crate::aggregate::{Nature, Part};
use crate::results::measure::Direction;
use crate::results::rows::{Ending, MetricRow, OperationRow, ProcessRow, TrialRow};
use crate::results::{Cell, Manifest, Results};

/// From when until when, in ms.
pub type Span = (f64, f64);

/// One process on one host, which ran in the part of a trial that counts.
pub struct Source {
    pub part: Part,
    pub process: String,
    pub span: Span,
}

/// By metric, the processes that report it, and whether each of their hosts must give a sample.
pub type Reporters = BTreeMap<String, BTreeMap<String, bool>>;

/// By metric and by part, the processes that have given a sample with those labels.
pub type Labelled = BTreeMap<String, BTreeMap<Part, BTreeSet<String>>>;

/// A source owes samples until the trial ends, unless it ends by itself.
pub fn sources(mut runs: Vec<ProcessRow>, trial: &TrialRow, cell: &Cell) -> Vec<Source> {
    runs.sort_by_key(|run| run.start);
    let mut sources = BTreeMap::new();
    for run in runs {
        let part = source(&run.process, &run.host);
        let first = Source {
            part: part.clone(),
            process: run.process,
            span: (run.started_ms.max(cell.warmup_ms.unwrap_or(0.0)), 0.0),
        };
        sources.entry(part).or_insert(first).span.1 = match run.ending {
            Ending::Exited => trial.duration_ms.min(run.started_ms + run.duration_ms),
            _ => trial.duration_ms,
        };
    }
    let all = sources.into_values();
    all.filter(|it| it.span.0 <= it.span.1).collect()
}

/// The clients that log operations owe samples from their first call until their last has ended.
pub fn of_operations(operations: &[OperationRow], trial: &TrialRow, cell: &Cell) -> Option<Source> {
    let first = operations.iter().map(|it| it.invoked_ms).reduce(f64::min)?;
    let end = |it: &OperationRow| it.completed_ms.unwrap_or(it.invoked_ms);
    let last = operations.last().filter(|it| it.completed_ms.is_none());
    let last = last.map_or(operations.iter().map(end).fold(first, f64::max), |_| {
        trial.duration_ms
    });
    let span = (
        first.max(cell.warmup_ms.unwrap_or(0.0)),
        last.min(trial.duration_ms),
    );
    let (process, host) = OperationRow::SOURCE;
    (span.0 <= span.1).then(|| Source {
        part: source(process, host),
        process: process.into(),
        span,
    })
}

/// A process reports a metric if the scenario says so, or if it has done so on any host in any trial.
pub fn reporters(manifest: &Manifest, cell: &Cell, survey: &Survey) -> Reporters {
    let mut all = Reporters::new();
    let mut add = |metric: &str, process: &str, must: bool| {
        if !survey.is_setup(process) {
            let processes = all.entry(metric.to_owned()).or_default();
            processes.insert(process.to_owned(), must);
        }
    };
    let must = |metric: &str| {
        let nature = Nature::of(manifest, metric);
        // That a counter of errors has nothing to count is good news.
        !nature.is_optional && (!nature.is_counter || nature.direction == Direction::Higher)
    };
    for (metric, process) in survey.reporters() {
        add(metric, process, must(metric));
    }
    let (setups, others): (Vec<_>, Vec<_>) =
        manifest.processes().partition(|it| it["setup"] == true);
    for process in others {
        let name = process["name"].as_str().unwrap_or_default();
        if let Some(metric) = process["timed"].as_str() {
            add(metric, name, must(metric));
        }
        let patterns = process["samples"].as_array().into_iter().flatten();
        let optional = patterns.filter(|pattern| pattern["optional"] == true);
        for metric in optional.filter_map(|pattern| pattern["metric"].as_str()) {
            add(metric, name, false);
        }
    }
    for pattern in &cell.patterns {
        if !setups.iter().any(|it| it["name"] == *pattern.process) {
            add(&pattern.metric, &pattern.process, must(&pattern.metric));
        }
    }
    for counter in manifest.metrics.iter().filter(|it| it.is_counter) {
        all.entry(counter.name.clone()).or_default();
    }
    all
}

pub fn labelled(results: &Results, survey: &Survey) -> Result<Labelled> {
    let mut all = Labelled::new();
    if survey.has_labels() {
        for row in results.rows::<MetricRow>()? {
            let row = row?;
            if row.phase.is_none() {
                let parts = survey.labelled_parts(&row);
                let of_metric = all.entry(row.metric).or_default();
                for part in parts {
                    of_metric
                        .entry(part)
                        .or_default()
                        .insert(row.process.clone());
                }
            }
        }
    }
    Ok(all)
}
