//! The user's metrics over a sweep, with a line for each label or each source.

use std::collections::BTreeMap;

use anyhow::Result;

use super::samples::Samples;
use super::{MOST_LINES, MOST_METRICS};
use crate::figure::sweep::{Curve, Sweep};
use crate::figure::{Figure, thin, thinned};
use crate::study::stats::{Estimate, Sorted};
use crate::study::{Part, Study};

/// A factor with more levels than this is spread over panels, not over lines.
const MOST_LEVELS: usize = 8;

/// As many as there are colours.
const MOST_SOURCES: usize = 12;

/// By source and cell, the median of each trial that counts.
type Medians = BTreeMap<String, BTreeMap<u32, Vec<f64>>>;

pub fn metrics(study: &Study, samples: &mut Samples) -> Result<Vec<Figure>> {
    let factors = || 0..study.factors.len();
    let along = factors().find(|&at| study.factors[at].numbers().is_some());
    let Some(along) = along.or(factors().next()) else {
        return Ok(Vec::new());
    };
    let few = |&at: &usize| at != along && study.factors[at].levels.len() <= MOST_LEVELS;
    let mut medians = medians(study, samples)?;
    let pooled = study.pooled();
    let mut figures = Vec::new();
    for (number, metric) in (1..=MOST_METRICS).zip(pooled) {
        let sources = medians.remove(&metric.name).unwrap_or_default();
        let mut cells: Vec<_> = sources.values().flat_map(BTreeMap::keys).collect();
        cells.sort();
        // Where the sweep only moves one source from host to host, its points belong on one line.
        let are_apart = cells.windows(2).any(|pair| pair[0] == pair[1]);
        let sweep = Sweep {
            measure: &metric.measure("median"),
            reference: None,
            y_title: &study.metric_title(metric),
            along: Some(along),
            lines: factors().find(few).filter(|_| !are_apart),
        };
        let name = format!("metric-{number}");
        let title = format!("{} over the sweep", metric.name);
        figures.extend(if are_apart {
            let left_out = thinned(sources.len(), MOST_SOURCES, "sources");
            let caption =
                format!("Each trial's median, for each label, or each process and host.{left_out}");
            let curves = thin(sources.into_iter().map(curve).collect(), MOST_SOURCES);
            sweep.figure_of(&curves, study, &name, &title, &caption)?
        } else {
            sweep.figure(study, &name, &title, "Each trial's median.")?
        });
    }
    Ok(figures)
}

fn curve((name, cells): (String, BTreeMap<u32, Vec<f64>>)) -> Curve {
    let estimate = |(cell, medians): (u32, Vec<f64>)| Some((cell, Estimate::of(&medians)?));
    let estimates = cells.into_iter().filter_map(estimate).collect();
    Curve { name, estimates }
}

/// By metric. The study's own measures leave out a source that is alone in a trial, or one of many.
fn medians(study: &Study, samples: &mut Samples) -> Result<BTreeMap<String, Medians>> {
    let mut medians = BTreeMap::<_, Medians>::new();
    for trial in study.cells.iter().flat_map(|cell| &cell.trials) {
        for (metric, sampled) in samples.of(trial.trial)? {
            let mut parts =
                Vec::from_iter(sampled.lines(MOST_LINES).into_iter().map(|line| line.0));
            if parts == [&Part::All] {
                parts = sampled.sources().collect();
            }
            let of_metric = medians.entry(metric).or_default();
            for part in parts {
                let median =
                    Sorted::new(sampled.parts[part].iter().map(|sample| sample.1)).median();
                let cells = of_metric.entry(part.to_string()).or_default();
                cells.entry(trial.cell).or_default().extend(median);
            }
        }
    }
    Ok(medians)
}
