//! How each of the user's metrics is spread.

use std::collections::BTreeMap;

use anyhow::Result;

use super::samples::Samples;
use super::{MOST_LINES, MOST_METRICS};
use crate::figure::distribution::Distribution;
use crate::figure::draw::{Axis, Chart, Look, Panel, Series, Style};
use crate::figure::{Figure, MOST_PANELS, thin, thinned};
use crate::study::Study;

/// With fewer samples in a cell, the table has said it all.
const FEWEST_SAMPLES: f64 = 5.0;

pub fn metrics(study: &Study, samples: &mut Samples) -> Result<Vec<Figure>> {
    let cells = Vec::from_iter(study.cells.iter().filter(|cell| !cell.trials.is_empty()));
    let left_out = thinned(cells.len(), MOST_PANELS, "cells");
    let shown = Vec::from_iter(study.pooled().take(MOST_METRICS));
    let mut panels = Vec::from_iter(shown.iter().map(|_| Vec::new()));
    let mut names = Vec::new();
    for cell in thin(cells, MOST_PANELS) {
        let mut curves = Vec::from_iter(shown.iter().map(|_| BTreeMap::new()));
        let (trials, has_tail) = cell.trials_for_a_curve();
        for trial in trials {
            let all = samples.of(trial.trial)?;
            for (metric, curves) in shown.iter().zip(&mut curves) {
                let expected = cell.total(&metric.measure("samples")).unwrap_or(0.0);
                let sampled = all.get(&metric.name).filter(|_| expected >= FEWEST_SAMPLES);
                for (part, timed) in sampled.iter().flat_map(|it| it.lines(MOST_LINES)) {
                    let curve = curves
                        .entry(part.to_string())
                        .or_insert_with(|| Distribution::of_about(expected));
                    curve.add(timed.iter().map(|sample| sample.1).collect(), 0);
                }
            }
        }
        for (panels, curves) in panels
            .iter_mut()
            .zip(curves)
            .filter(|(_, curves)| !curves.is_empty())
        {
            let series = curves.into_iter().map(|(name, curve)| {
                Series::new(
                    &name,
                    Look::of(&name, &mut names),
                    Style::Curve,
                    curve.steps(has_tail),
                )
            });
            panels.push(Panel {
                title: study.describe(cell, &[]),
                series: series.collect(),
                ..Panel::default()
            });
        }
    }
    let mut figures = Vec::new();
    for ((number, metric), panels) in (1..)
        .zip(shown)
        .zip(panels)
        .filter(|(_, panels)| !panels.is_empty())
    {
        let (x, y) = (
            Axis::fitted(study.metric_title(metric)),
            Axis::between("samples (%)", 0.0, 102.0),
        );
        let mut chart = Chart::new(x, y, panels);
        chart.shared[0] = false;
        figures.push(Figure {
            name: format!("metric-{number}-distribution"),
            title: format!("Distribution of {}", metric.name),
            caption: format!(
                "The share of samples up to each value, over the trials whose tail counts. Where no trial's does, the \
                 curve is that of all valid trials, and ends at the median.{left_out}"
            ),
            svg: chart.svg()?,
        });
    }
    Ok(figures)
}
