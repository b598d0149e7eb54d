//! The throughput and the queue of one trial's busiest links, over time.

use std::collections::BTreeMap;

use anyhow::Result;

use super::rows::SeriesRow;
use crate::figure::draw::{Look, Panel, Point, Series, Style};
use crate::results::Results;
use crate::results::rows::TrialRow;

const MOST_DIRECTIONS: usize = 5;
/// Neighbouring intervals are joined until there are no more than this.
const MOST_STEPS: f64 = 400.0;
/// The looks before this are left to the metrics.
const FIRST_LOOK: usize = 7;

/// Several intervals of one direction.
#[derive(Clone, Copy, Default)]
struct Step {
    bytes: f64,
    queue_ms: Option<f64>,
}

pub fn panels(results: &Results, trial: &TrialRow) -> Result<Vec<Panel>> {
    let mut rows = results.by_trial::<SeriesRow>()?;
    let name = |row: &SeriesRow| match &row.name {
        Some(link) => format!("{} → {} ({link})", row.from, row.to),
        None => format!("{} → {}", row.from, row.to),
    };
    let is_shown =
        |row: &SeriesRow| (0.0..trial.duration_ms).contains(&row.at_ms) && row.bytes.is_some();
    // Where a path is equally busy throughout, the link at which packets wait matters most.
    let (mut totals, mut longest) = (BTreeMap::<_, (f64, f64)>::new(), 0.0);
    rows.each(trial.trial, |row| {
        if is_shown(&row) {
            let (bytes, queue_ms) = totals.entry(name(&row)).or_default();
            *bytes += row.bytes.unwrap_or(0) as f64;
            *queue_ms = queue_ms.max(row.queue_ms.unwrap_or(0.0));
            longest = row.length_ms.max(longest);
        }
    })?;
    let mut ranked = Vec::from_iter(totals.into_iter().filter(|(_, (bytes, _))| *bytes > 0.0));
    ranked.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
    let queued = usize::from(ranked.first().is_some_and(|first| first.1.1 > 0.0));
    ranked[queued..].sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
    ranked.truncate(MOST_DIRECTIONS);
    if ranked.is_empty() || longest <= 0.0 {
        return Ok(Vec::new());
    }

    let width = longest * (trial.duration_ms / longest / MOST_STEPS).ceil();
    let count = (trial.duration_ms / width).ceil() as usize;
    let mut steps = vec![vec![Step::default(); count]; ranked.len()];
    rows.each(trial.trial, |row| {
        let place = ranked
            .iter()
            .position(|ranked| is_shown(&row) && ranked.0 == name(&row));
        if let Some(step) =
            place.and_then(|place| steps[place].get_mut((row.at_ms / width) as usize))
        {
            step.bytes += row.bytes.unwrap_or(0) as f64;
            step.queue_ms = [step.queue_ms, row.queue_ms]
                .into_iter()
                .flatten()
                .reduce(f64::max);
        }
    })?;
    let most = steps
        .iter()
        .flatten()
        .map(|step| step.bytes * 8.0 / width)
        .fold(0.0, f64::max);
    let (unit, kbit) = if most < 1e3 {
        ("kbit/s", 1.0)
    } else {
        ("Mbit/s", 1e3)
    };
    let panel = |y_title: String, value: &dyn Fn(&Step) -> Option<f64>| {
        let series = ranked
            .iter()
            .zip(&steps)
            .enumerate()
            .map(|(at, ((name, _), steps))| {
                let level = |(index, step)| {
                    let value = value(step)?;
                    Some(
                        [index, index + 1]
                            .map(|edge: usize| Point::new(edge as f64 * width / 1e3, value)),
                    )
                };
                let points = steps.iter().enumerate().filter_map(level).flatten();
                Series::new(name, Look::nth(FIRST_LOOK + at), Style::Curve, points)
            });
        Panel {
            y_title: Some(y_title),
            series: series.collect(),
            ..Panel::default()
        }
    };
    let mut panels = vec![panel(format!("throughput ({unit})"), &|step| {
        Some(step.bytes * 8.0 / width / kbit)
    })];
    panels.extend((queued > 0).then(|| panel("queue (ms)".into(), &|step| step.queue_ms)));
    Ok(panels)
}
