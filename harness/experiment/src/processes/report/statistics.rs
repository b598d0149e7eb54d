//! Reduces a trial's samples to the statistics of each metric.

use std::collections::BTreeMap;

use anyhow::Result;
use skewlab_lab::health::MOST_SOURCES;

use super::samples::{MOST_VALUES, Samples, Timed, source};
use crate::results::Results;
use crate::results::rows::{Ending, ProcessRow};
use crate::study::stats::Sorted;
use crate::study::{Metric, Part, Reducer};

pub fn reducer(results: &Results) -> Result<Reducer> {
    let (mut samples, mut runs) = (Samples::open(results)?, results.by_trial::<ProcessRow>()?);
    let cells = results.manifest.cells.clone();
    Ok(Box::new(move |trial, measured| {
        let spans = spans(runs.rows(trial.trial)?, trial.duration_ms);
        let warmup_ms = cells[trial.cell as usize - 1].warmup_ms.unwrap_or(0.0);
        for (name, sampled) in samples.of(trial.trial)? {
            for key in samples.too_varied(&name) {
                measured.remark(format!("The label {key} has more than {MOST_VALUES} values, and so does not split {name}."));
            }
            if sampled.parts.is_empty() {
                measured.remark(format!(
                    "In some trials, every sample of {name} fell in the warm-up."
                ));
            }
            let are_apart = (2..=MOST_SOURCES).contains(&sampled.sources().count());
            let joint = sampled
                .sources()
                .filter_map(|source| spans.get(source).copied());
            let joint = joint.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            for (part, timed) in &sampled.parts {
                let is_source = matches!(part, Part::Source(_));
                if is_source && !are_apart {
                    continue;
                }
                let span = if is_source {
                    spans.get(part).copied()
                } else {
                    joint
                };
                let gap = span
                    .filter(|_| !sampled.is_of_setup)
                    .and_then(|(from, until)| {
                        longest_gap(timed, sampled.left_out(part), from.max(warmup_ms), until)
                    });
                let metric = Metric {
                    name: name.clone(),
                    part: part.clone(),
                };
                measured.add_metric(metric, timed.iter().map(|sample| sample.1), gap);
            }
        }
        Ok(())
    }))
}

/// The time in which each source owed samples. Only a process that ends by itself owes no more.
fn spans(mut runs: Vec<ProcessRow>, trial_ms: f64) -> BTreeMap<Part, (f64, f64)> {
    runs.sort_by_key(|run| run.start);
    let mut spans = BTreeMap::new();
    for run in runs {
        let source = Part::Source(source(&run.process, &run.host));
        spans.entry(source).or_insert((run.started_ms, 0.0)).1 = match run.ending {
            Ending::Exited => trial_ms.min(run.started_ms + run.duration_ms),
            _ => trial_ms,
        };
    }
    spans
}

/// It counts from the end of the first warm-up. The samples of later ones end a gap too.
fn longest_gap(counted: &[Timed], left_out: &[Timed], from: f64, until: f64) -> Option<f64> {
    let first = counted.iter().map(|sample| sample.0).reduce(f64::min)?;
    let early = left_out
        .iter()
        .map(|sample| sample.0)
        .filter(|&at| at <= first);
    let from = early.fold(from, f64::max);
    let times = counted
        .iter()
        .chain(left_out)
        .map(|sample| sample.0.max(from).min(until));
    let times = Sorted::new(times.chain([from, until]));
    let gaps = times.values().windows(2).map(|pair| pair[1] - pair[0]);
    gaps.reduce(f64::max).filter(|_| from <= until)
}
