//! The user's metrics over the time of one trial.

use anyhow::Result;

use super::samples::{Samples, Timed};
use super::{MOST_LINES, MOST_METRICS};
use crate::figure::draw::{GREY, Look, Marker, Panel, Point, Series, Style};
use crate::figure::timeline::visible;
use crate::results::rows::TrialRow;
use crate::study::{Metric, Part, Study};

/// A panel for each metric that has more than one sample.
pub fn over_time(study: &Study, trial: &TrialRow) -> Result<Vec<Panel>> {
    let dots = |name: &str, look, samples: &[Timed]| {
        let points = samples
            .iter()
            .map(|&(at_ms, value)| Point::new(at_ms / 1e3, value));
        Series::new(name, look, Style::Dots, visible(points.collect()))
    };
    let (mut panels, mut names) = (Vec::new(), Vec::new());
    for (name, sampled) in Samples::open(&study.results)?.of(trial.trial)? {
        let lines = sampled.lines(MOST_LINES);
        if lines.iter().map(|line| line.1.len()).sum::<usize>() + sampled.left_out(&Part::All).len()
            < 2
        {
            continue;
        }
        let early = Look {
            colour: GREY,
            marker: Marker::Cross,
        };
        let mut series = vec![dots(
            "left out as early",
            early,
            sampled.left_out(&Part::All),
        )];
        for (part, samples) in lines {
            let part = part.to_string();
            series.push(dots(&part, Look::of(&part, &mut names), samples));
        }
        panels.push(Panel {
            y_title: Some(study.metric_title(&Metric::pooled(&name))),
            series,
            ..Panel::default()
        });
    }
    panels.truncate(MOST_METRICS);
    Ok(panels)
}
