//! What happened around the faults of one trial.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Figure, MOST_METRICS, thin, thinned};
use crate::report::draw::{Axis, Chart, INK, Look, Marker, Panel, Point, Series, Style};
use crate::report::measures::{FAULTS, is_fault};
use crate::report::study::{CellStudy, Study};
use crate::results::rows::{EventRow, MetricRow, Outcome, RequestRow, StallRow, TrialRow};

const MOST_TRIALS: usize = 5;
const MOST_SOURCES: usize = 7;
const MOST_INSTANTS: usize = 200;

/// With fewer requests, the space-time diagram has shown everything.
const FEWEST_REQUESTS: f64 = 10.0;

/// Of the points in one box of this grid over a panel, one is drawn.
const GRID: (f64, f64) = (250.0, 60.0);
const MOST_DOTS: usize = 1500;

/// A trial's faults as labelled instants, in units of `unit_ms`.
pub fn instants(events: &[EventRow], unit_ms: f64) -> Vec<(f64, String)> {
    let instant = |fault: &EventRow| {
        let subject = fault.host.as_deref().unwrap_or("");
        let label = format!("{} {subject}", fault.event);
        (fault.at_ms / unit_ms, label.trim_end().to_owned())
    };
    let faults = events.iter().filter(|event| is_fault(event));
    thin(faults.map(instant).collect(), MOST_INSTANTS)
}

/// A trial's stalls as stretches, in units of `unit_ms`.
pub fn bands(stalls: &[StallRow], unit_ms: f64) -> Vec<(f64, f64)> {
    let band = |stall: &StallRow| {
        (
            stall.at_ms / unit_ms,
            (stall.at_ms + stall.length_ms) / unit_ms,
        )
    };
    stalls.iter().map(band).collect()
}

/// Names the trial that a panel shows.
pub fn trial_title(study: &Study, cell: &CellStudy, trial: &TrialRow) -> String {
    match study.describe(cell, &[]).as_str() {
        "" => format!("trial {}", trial.trial.0),
        setting => format!("{setting} (trial {})", trial.trial.0),
    }
}

pub fn views(study: &Study) -> Result<Vec<Figure>> {
    let mut cells = study.cells_with("requests");
    cells.retain(|c| c.total(FAULTS) > Some(0.0) && c.mean("requests") >= Some(FEWEST_REQUESTS));
    if cells.is_empty() {
        return Ok(Vec::new());
    }
    let left_out = thinned(cells.len(), MOST_TRIALS, "cells");
    let mut requests = study.results.by_trial()?;
    let mut events = study.results.by_trial()?;
    let mut stalls = study.results.by_trial()?;
    let mut panels = Vec::new();
    let mut pcns = Vec::new();
    for cell in thin(cells, MOST_TRIALS) {
        let trial = &cell.trials[0];
        panels.push(Panel {
            title: trial_title(study, cell, trial),
            series: answers(&requests.rows(trial.trial)?, &mut pcns),
            instants: instants(&events.rows(trial.trial)?, 1e3),
            bands: bands(&stalls.rows(trial.trial)?, 1e3),
        });
    }
    let (x, y) = (
        Axis::fitted("time of the request (s)"),
        Axis::from_zero("latency (ms)"),
    );
    Ok(vec![Figure {
        name: "timeline".into(),
        title: "Requests and faults over time".into(),
        caption: format!(
            "The first valid trial of each cell. Vertical lines are faults, and shaded stretches are stalls of the \
             machine. Failed requests lie on \
             the axis, and of points that would cover each other one is drawn.{left_out}"
        ),
        svg: Chart::new(x, y, panels).stacked().svg()?,
    }])
}

/// `pcns` lists the names seen so far, so that a PCN looks the same in every panel.
fn answers(requests: &[RequestRow], pcns: &mut Vec<String>) -> Vec<Series> {
    let point = |r: &RequestRow| Point::new(r.issued_ms / 1e3, r.latency_ms.unwrap_or(0.0));
    let mut by_pcn = BTreeMap::<_, Vec<_>>::new();
    for request in requests.iter().filter(|r| r.outcome == Outcome::Ok) {
        let name = match &request.pcn {
            Some(pcn) => format!("answered by {pcn}"),
            None => "answered".into(),
        };
        by_pcn.entry(name).or_default().push(point(request));
    }
    let mut series = Vec::new();
    for (name, points) in by_pcn {
        if !pcns.contains(&name) {
            pcns.push(name.clone());
        }
        let look = Look::nth(pcns.iter().position(|known| *known == name).unwrap_or(0));
        series.push(Series::new(name, look, Style::Dots, visible(points)));
    }
    let marked = |name: &str, marker, chosen: fn(&&RequestRow) -> bool| {
        let points = visible(requests.iter().filter(chosen).map(point).collect());
        Series::new(
            name,
            Look {
                colour: INK,
                marker,
            },
            Style::Markers,
            points,
        )
    };
    series.push(marked("failed", Marker::Cross, |r| {
        r.outcome != Outcome::Ok
    }));
    series.push(marked("inversion", Marker::Ring, |r| {
        r.inverted == Some(true)
    }));
    series
}

pub fn metrics(study: &Study) -> Result<Vec<Figure>> {
    let mut samples = study.results.by_trial::<MetricRow>()?;
    let mut events = study.results.by_trial()?;
    let mut stalls = study.results.by_trial()?;
    let pooled = study.metrics.iter().filter(|m| m.source.is_none());
    let mut figures = Vec::new();
    for (number, metric) in (1..=MOST_METRICS).zip(pooled) {
        let count = metric.measure("samples");
        let mut cells = study.cells_with(&count);
        // In a sweep without faults, the figure against the swept key says it all.
        let telling = |c: &&CellStudy| study.factors.is_empty() || c.total(FAULTS) > Some(0.0);
        cells.retain(|cell| cell.max(&count) > Some(1.0) && telling(cell));
        let left_out = thinned(cells.len(), MOST_TRIALS, "cells");
        let mut panels = Vec::new();
        for cell in thin(cells, MOST_TRIALS) {
            let trial = &cell.trials[0];
            let mut sources = BTreeMap::<_, Vec<_>>::new();
            samples.each(trial.trial, |row| {
                if row.metric == metric.name {
                    let points = sources.entry(format!("{} on {}", row.process, row.host));
                    points
                        .or_default()
                        .push(Point::new(row.at_ms / 1e3, row.value));
                }
            })?;
            if sources.len() > MOST_SOURCES {
                sources = [(String::new(), sources.into_values().flatten().collect())].into();
            }
            let series = sources.into_iter().enumerate().map(|(at, (name, points))| {
                Series::new(name, Look::nth(at), Style::Dots, visible(points))
            });
            panels.push(Panel {
                title: trial_title(study, cell, trial),
                series: series.collect(),
                instants: instants(&events.rows(trial.trial)?, 1e3),
                bands: bands(&stalls.rows(trial.trial)?, 1e3),
            });
        }
        if panels.is_empty() {
            continue;
        }
        let (x, y) = (
            Axis::fitted("time (s)"),
            Axis::from_zero(study.metric_title(metric)),
        );
        figures.push(Figure {
            name: format!("metric-{number}-over-time"),
            title: format!("{} over time", metric.name),
            caption: format!(
                "The samples of the first valid trial. Vertical lines are faults, and shaded stretches are stalls of the \
                 machine. Of points \
                 that would cover each other one is drawn.{left_out}"
            ),
            svg: Chart::new(x, y, panels).stacked().svg()?,
        });
    }
    Ok(figures)
}

/// Drops points that lie close to another. Unlike sampling, this keeps every outlier.
pub fn visible(mut points: Vec<Point>) -> Vec<Point> {
    let extent = |of: fn(&Point) -> f64| {
        let (least, most) =
            (points.iter().map(of)).fold((0.0, 0.0), |(a, b), v| (v.min(a), v.max(b)));
        most - least
    };
    let mut cell = (extent(|p| p.x) / GRID.0, extent(|p| p.y) / GRID.1);
    loop {
        let mut taken = BTreeSet::new();
        points.retain(|p| taken.insert(((p.x / cell.0) as i64, (p.y / cell.1) as i64)));
        if points.len() <= MOST_DOTS {
            return points;
        }
        cell = (cell.0 * 1.5, cell.1 * 1.5);
    }
}
