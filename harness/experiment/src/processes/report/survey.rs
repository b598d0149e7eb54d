//! What a whole folder says of its metrics: which series there are, and which processes report each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::aggregate::Part;
use crate::results::Results;
use crate::results::labels;
use crate::results::rows::{LostRow, MetricRow, Phase, TrialId};

/// A label with more values than this, in a whole folder, splits nothing.
pub const MOST_VALUES: usize = 24;
/// Labels are also taken together where that can give no more parts than this.
const MOST_COMBINATIONS: usize = 48;
const MOST_KEYS: usize = 16;

#[derive(Default)]
pub struct Survey {
    /// By metric and key.
    labels: BTreeMap<String, BTreeMap<String, Label>>,
    /// By metric, the processes that gave or lost a sample of it.
    reporters: BTreeMap<String, BTreeSet<String>>,
    /// Whether a process is a setup. It is none if it has a sample in any trial proper.
    setups: BTreeMap<String, bool>,
}

#[derive(Default)]
struct Label {
    values: BTreeSet<String>,
    last: (TrialId, String),
    /// Whether one trial has had two of the values.
    varies: bool,
}

impl Survey {
    pub fn of(results: &Results) -> Result<Self> {
        let mut survey = Self::default();
        for row in results.rows::<MetricRow>()? {
            let row = row?;
            if let Some(text) = &row.labels {
                let keys = survey.labels.entry(row.metric.clone()).or_default();
                for (key, value) in labels::split(text).take(MOST_KEYS) {
                    keys.entry(key.to_owned())
                        .or_default()
                        .add(row.trial, value);
                }
            }
            survey.add(Some(row.metric), row.process, row.phase);
        }
        for row in results.rows::<LostRow>()? {
            let row = row?;
            survey.add(row.metric, row.process, row.phase);
        }
        Ok(survey)
    }

    fn add(&mut self, metric: Option<String>, process: String, phase: Option<Phase>) {
        if phase != Some(Phase::Warmup) {
            *self.setups.entry(process.clone()).or_insert(true) &= phase.is_some();
        }
        if let Some(metric) = metric {
            self.reporters.entry(metric).or_default().insert(process);
        }
    }

    pub fn is_setup(&self, process: &str) -> bool {
        self.setups.get(process) == Some(&true)
    }

    pub fn is_only_of_setups(&self, metric: &str) -> bool {
        let mut processes = self.reporters.get(metric).into_iter().flatten();
        processes.all(|process| self.is_setup(process))
    }

    /// Each metric with each process that reported it.
    pub fn reporters(&self) -> impl Iterator<Item = (&String, &String)> {
        let all = self.reporters.iter();
        all.flat_map(|(metric, processes)| processes.iter().map(move |process| (metric, process)))
    }

    pub fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    /// The keys of a metric's labels that have too many values.
    pub fn too_varied(&self, metric: &str) -> impl Iterator<Item = &str> {
        let keys = self.labels.get(metric).into_iter().flatten();
        keys.filter_map(|(key, label)| (label.values.len() > MOST_VALUES).then_some(key.as_str()))
    }

    /// Whether these labels tell some samples of a trial from others, as a version or a seed does not.
    pub fn splits(&self, metric: &str, labels: &str) -> bool {
        let label = |key| self.labels.get(metric)?.get(key);
        labels::split(labels).all(|(key, _)| label(key).is_some_and(|label| label.varies))
    }

    /// The parts by label that a sample belongs to.
    pub fn labelled_parts(&self, row: &MetricRow) -> Vec<Part> {
        let (Some(keys), Some(all)) = (self.labels.get(&row.metric), &row.labels) else {
            return Vec::new();
        };
        let (mut parts, mut together, mut combinations) = (Vec::new(), Vec::new(), 1usize);
        for (key, text) in labels::split(all) {
            let Some(label) = keys.get(key).filter(|it| it.values.len() <= MOST_VALUES) else {
                continue;
            };
            parts.push(Part::Labels(text.to_owned()));
            if label.varies {
                together.push(text);
                combinations = combinations.saturating_mul(label.values.len());
            }
        }
        if together.len() > 1 && combinations <= MOST_COMBINATIONS {
            parts.push(Part::Labels(together.join(" ")));
        }
        parts
    }
}

impl Label {
    fn add(&mut self, trial: TrialId, value: &str) {
        if self.values.len() <= MOST_VALUES {
            self.values.insert(value.to_owned());
            self.varies |= self.last.0 == trial && self.last.1 != value;
            self.last = (trial, value.to_owned());
        }
    }
}
