//! Reduces a trial's samples to the statistics of each metric.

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
        let of_run = |run: ProcessRow| (Part::Source(source(&run.process, &run.host)), run);
        let runs = Vec::from_iter(runs.rows(trial.trial)?.into_iter().map(of_run));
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
            let left_out_until = sampled
                .left_out
                .iter()
                .map(|sample| sample.0)
                .fold(warmup_ms, f64::max);
            for (part, timed) in &sampled.parts {
                let is_source = matches!(part, Part::Source(_));
                if is_source && !are_apart {
                    continue;
                }
                let is_ours = |source: &Part| {
                    if is_source {
                        source == part
                    } else {
                        sampled.parts.contains_key(source)
                    }
                };
                let ours = runs
                    .iter()
                    .filter(|(source, _)| is_ours(source))
                    .map(|(_, run)| run);
                let watched = span(ours, trial.duration_ms).filter(|_| !sampled.is_of_setup);
                let gap = watched
                    .and_then(|(from, until)| longest_gap(timed, from.max(left_out_until), until));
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

/// The time in which samples were to be expected. Only a process that ends by itself owes no more.
fn span<'a>(
    runs: impl Iterator<Item = &'a ProcessRow> + Clone,
    trial_ms: f64,
) -> Option<(f64, f64)> {
    let is_last = |run: &ProcessRow| {
        let is_later = |other: &ProcessRow| {
            (&other.process, &other.host) == (&run.process, &run.host) && other.start > run.start
        };
        !runs.clone().any(is_later)
    };
    let spans = runs.clone().map(|run| match run.ending {
        Ending::Exited => (
            run.started_ms,
            trial_ms.min(run.started_ms + run.duration_ms),
        ),
        _ if is_last(run) => (run.started_ms, trial_ms),
        _ => (run.started_ms, run.started_ms),
    });
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

fn longest_gap(samples: &[Timed], from: f64, until: f64) -> Option<f64> {
    let times = samples.iter().map(|sample| sample.0.max(from).min(until));
    let times = Sorted::new(times.chain([from, until]));
    let gaps = times.values().windows(2).map(|pair| pair[1] - pair[0]);
    gaps.reduce(f64::max).filter(|_| from <= until)
}
