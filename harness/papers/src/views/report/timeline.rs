//! The requests around the faults of one trial.

use std::collections::BTreeMap;

use anyhow::Result;
use skewlab_experiment::figure::draw::{
    Axis, Chart, INK, Look, Marker, Panel, Point, Series, Style,
};
use skewlab_experiment::figure::timeline::{MOST_TRIALS, bands, instants, trial_title, visible};
use skewlab_experiment::figure::{Figure, thin, thinned};
use skewlab_experiment::study::Study;
use skewlab_experiment::traffic::FAULTS;

use crate::cluster::rows::Outcome;
use crate::views::measures::REQUESTS;
use crate::views::rows::RequestRow;

/// With fewer requests, the space-time diagram has shown everything.
const FEWEST_REQUESTS: f64 = 10.0;

pub fn figures(study: &Study) -> Result<Vec<Figure>> {
    let mut cells = study.cells_with(&REQUESTS);
    cells.retain(|c| c.total(&FAULTS) > Some(0.0) && c.mean(&REQUESTS) >= Some(FEWEST_REQUESTS));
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
            ..Panel::default()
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
        let look = Look::of(&name, pcns);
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
