//! What is compared, and how each metric can decide the outcome.

use anyhow::{Result, bail};
use skewlab_net::BadInput;

use super::Criteria;
use crate::results::implied;
use crate::results::measure::{About, Direction, Kind};
use crate::study::{CellStudy, Part, Statistic, Study};

/// A user's metric with this many samples in a trial has its tail compared too.
const SAMPLES_FOR_A_TAIL: f64 = 20.0;

#[derive(Clone, Debug)]
pub struct Metric {
    pub title: String,
    pub measure: String,
    pub kind: Kind,
    pub direction: Direction,
    /// For a tail or a number of samples, the measure of the median that it belongs to.
    pub median: Option<String>,
}

impl Metric {
    /// One of which less is better.
    pub fn new(title: impl Into<String>, measure: impl Into<String>, kind: Kind) -> Self {
        Self {
            title: title.into(),
            measure: measure.into(),
            kind,
            direction: Direction::Lower,
            median: None,
        }
    }

    pub fn is_tail(&self) -> bool {
        self.kind == Kind::Watched && self.median.is_some()
    }
}

pub fn all(base: &Study, head: &Study, criteria: &Criteria) -> Result<Vec<Metric>> {
    let mut metrics: Vec<_> = head
        .results
        .layout
        .measures
        .iter()
        .filter_map(declared)
        .collect();
    let users = std::collections::BTreeSet::from_iter(base.pooled().chain(head.pooled()));
    let users: Vec<_> = users
        .into_iter()
        .filter(|metric| metric.part == Part::All)
        .collect();
    let measured = base.cells.iter().any(|cell| !cell.trials.is_empty());
    let options = [
        ("higher", &criteria.higher_is_better, Direction::Higher),
        ("lower", &criteria.lower_is_better, Direction::Lower),
    ];
    for (option, names, _) in options {
        let is_reported = |name: &&String| users.iter().any(|metric| metric.name == **name);
        if let Some(name) = names.iter().find(|name| measured && !is_reported(name)) {
            bail!(BadInput(format!(
                "--{option}-is-better: no process reported `{name}`"
            )));
        }
    }
    for metric in users {
        let given = options.iter().find(|o| o.1.contains(&metric.name));
        let declared = [head, base]
            .into_iter()
            .filter_map(|study| study.declaration(metric));
        // A side that states the direction goes before one that only has a unit.
        let declared =
            declared.min_by_key(|d| !(d.higher_is_better || d.lower_is_better == Some(true)));
        let direction = match given.map_or(implied::direction(&metric.name, declared), |o| o.2) {
            Direction::Unknown if head.time_unit(metric).is_some() => Direction::Lower,
            direction => direction,
        };
        let title = head.metric_title(metric);
        let (median, samples) = (
            metric.measure(Statistic::Median),
            metric.measure(Statistic::Count),
        );
        metrics.push(Metric {
            direction,
            ..Metric::new(&title, &median, Kind::Amount)
        });
        // A label that only some trials have, such as a version, says nothing of a change.
        let is_everywhere = |part: &&crate::study::Metric| {
            let of_part = part.measure(Statistic::Median);
            let mut cells = base.cells.iter().chain(&head.cells);
            cells.all(|cell| cell.values(&of_part).len() == cell.values(&median).len())
        };
        metrics.extend(
            head.labelled(metric)
                .filter(is_everywhere)
                .map(|part| Metric {
                    direction,
                    ..Metric::new(
                        format!("{title}, {}", part.part),
                        part.measure(Statistic::Median),
                        Kind::Watched,
                    )
                }),
        );
        let has_tail = |cell: &CellStudy| cell.mean(&samples) >= Some(SAMPLES_FOR_A_TAIL);
        if direction != Direction::Higher && base.cells.iter().any(has_tail) {
            metrics.push(Metric {
                direction,
                median: Some(median.clone()),
                ..Metric::new(
                    format!("p99 {title}"),
                    metric.measure(Statistic::P99),
                    Kind::Watched,
                )
            });
        }
        metrics.push(Metric {
            direction: Direction::Higher,
            median: Some(median),
            ..Metric::new(
                format!("samples of {}", metric.name),
                samples,
                Kind::Operations,
            )
        });
    }
    Ok(metrics)
}

fn declared(about: &About) -> Option<Metric> {
    let (title, kind) = about.compared?;
    Some(Metric {
        direction: about.direction,
        median: about.median.map(Into::into),
        ..Metric::new(about.with_unit(title), about.name, kind)
    })
}
