//! A stored trial's samples, by metric and by the parts of each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::survey::Survey;
use crate::aggregate::{Metric, Part};
use crate::results::labels;
use crate::results::rows::{MetricRow, Phase, TrialId};
use crate::results::{ByTrial, Results};

/// A sample's time in ms, and its value.
pub type Timed = (f64, f64);

pub struct Samples {
    rows: ByTrial<MetricRow>,
    pub survey: Survey,
}

/// A sample that counts, with what is known of when it was taken.
pub struct Reading {
    pub value: f64,
    /// Its own time if it `is_stamped`, and otherwise when it was read.
    pub at_ms: f64,
    pub read_ms: f64,
    /// Whether it gave a time of its own that is exact.
    pub is_stamped: bool,
}

/// One metric in one trial.
#[derive(Default)]
pub struct Sampled {
    /// The samples that count.
    pub parts: BTreeMap<Part, Vec<Timed>>,
    /// The samples of a warm-up, and those of a setup where the trial reports the metric too.
    pub left_out: BTreeMap<Part, Vec<Timed>>,
    /// The parts by a label that has the same value throughout every trial.
    constant: BTreeSet<Part>,
    pub readings: Vec<Reading>,
    /// Where each part's samples are among the `readings`.
    places: BTreeMap<Part, Vec<usize>>,
}

impl Samples {
    pub fn open(results: &Results) -> Result<Self> {
        Ok(Self {
            rows: results.by_trial()?,
            survey: Survey::of(results)?,
        })
    }

    /// By whole metric.
    pub fn of(&mut self, trial: TrialId) -> Result<BTreeMap<Metric, Sampled>> {
        let (mut metrics, survey) = (BTreeMap::<_, Sampled>::new(), &self.survey);
        self.rows.each(trial, |row| {
            let mut parts = survey.labelled_parts(&row);
            parts.extend([Part::All, source(&row.process, &row.host)]);
            let of_setup = survey.is_setup(&row.process) && survey.is_only_of_setups(&row.metric);
            let whole = Metric {
                name: row.metric,
                of_setup,
                part: Part::All,
            };
            let sampled = metrics.entry(whole).or_default();
            let mut kept = &mut sampled.left_out;
            if row.phase.is_none() || of_setup && row.phase == Some(Phase::Setup) {
                kept = &mut sampled.parts;
                for part in &parts {
                    let places = sampled.places.entry(part.clone()).or_default();
                    places.push(sampled.readings.len());
                }
                let is_stamped = row.time_is_rounded == Some(false);
                let read_ms = row.read_ms.unwrap_or(row.at_ms);
                sampled.readings.push(Reading {
                    value: row.value,
                    at_ms: if is_stamped { row.at_ms } else { read_ms },
                    read_ms,
                    is_stamped,
                });
            }
            for part in parts {
                kept.entry(part).or_default().push((row.at_ms, row.value));
            }
        })?;
        for (whole, sampled) in &mut metrics {
            let is_constant = |part: &&Part| matches!(part, Part::Labels(text) if !survey.splits(&whole.name, text));
            sampled.constant = sampled.parts.keys().filter(is_constant).cloned().collect();
        }
        Ok(metrics)
    }
}

pub fn source(process: &str, host: &str) -> Part {
    Part::Source(format!("{process} on {host}"))
}

impl Sampled {
    pub fn counted(&self, part: &Part) -> &[Timed] {
        self.parts.get(part).map_or(&[], Vec::as_slice)
    }

    pub fn places(&self, part: &Part) -> &[usize] {
        self.places.get(part).map_or(&[], Vec::as_slice)
    }

    pub fn left_out(&self, part: &Part) -> &[Timed] {
        self.left_out.get(part).map_or(&[], Vec::as_slice)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Part> {
        self.parts
            .keys()
            .filter(|part| matches!(part, Part::Source(_)))
    }

    /// The parts that a figure tells apart, of which each sample is in one: the values of its
    /// first label, or else its sources, or else the whole.
    pub fn lines(&self, most: usize) -> Vec<(&Part, &[Timed])> {
        fn key(part: &Part) -> Option<&str> {
            let Part::Labels(text) = part else {
                return None;
            };
            let mut all = labels::split(text);
            Some(all.next().filter(|_| all.next().is_none())?.0)
        }
        let mut splitting = self.parts.keys().filter(|&it| !self.constant.contains(it));
        let first = splitting.find_map(key);
        let labelled = Vec::from_iter(
            self.parts
                .keys()
                .filter(|part| first.is_some() && key(part) == first),
        );
        let count = |parts: &[&Part]| {
            parts
                .iter()
                .map(|part| self.parts[part].len())
                .sum::<usize>()
        };
        let whole = Vec::from_iter(self.parts.keys().take(1));
        let fits = |parts: &Vec<&Part>| parts.len() <= most && count(parts) == count(&whole);
        let chosen = [labelled, self.sources().collect()].into_iter().find(fits);
        let chosen = chosen.unwrap_or_else(|| whole.clone()).into_iter();
        chosen.map(|part| (part, &self.parts[part][..])).collect()
    }
}
