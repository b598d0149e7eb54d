//! A stored trial's samples, by metric and by the parts of each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::processes::labels;
use crate::results::rows::{MetricRow, Phase, TrialId};
use crate::results::{ByTrial, Results};
use crate::study::Part;

/// A label with more values than this, in a whole folder, splits nothing.
pub const MOST_VALUES: usize = 24;
/// Labels are also taken together where that can give no more parts than this.
const MOST_COMBINATIONS: usize = 48;
const MOST_KEYS: usize = 16;

/// A sample's time in ms, and its value.
pub type Timed = (f64, f64);

pub struct Samples {
    rows: ByTrial<MetricRow>,
    /// By metric and key.
    labels: BTreeMap<String, BTreeMap<String, Label>>,
}

#[derive(Default)]
struct Label {
    values: BTreeSet<String>,
    last: (TrialId, String),
    /// Whether one trial has had two of them.
    varies: bool,
}

/// One metric in one trial.
#[derive(Default)]
pub struct Sampled {
    /// Those that count.
    pub parts: BTreeMap<Part, Vec<Timed>>,
    /// Those of a warm-up or a setup.
    pub left_out: BTreeMap<Part, Vec<Timed>>,
    /// Whether all that count are of a setup.
    pub is_of_setup: bool,
}

impl Label {
    fn splits(&self) -> bool {
        self.varies && self.values.len() <= MOST_VALUES
    }
}

impl Samples {
    pub fn open(results: &Results) -> Result<Self> {
        let mut all = BTreeMap::<_, BTreeMap<_, Label>>::new();
        for row in results.rows::<MetricRow>()? {
            let MetricRow {
                trial,
                metric,
                labels: Some(text),
                ..
            } = row?
            else {
                continue;
            };
            let keys = all.entry(metric).or_default();
            for (key, value) in labels::split(&text).take(MOST_KEYS) {
                let label = keys.entry(key.to_owned()).or_default();
                if label.values.len() <= MOST_VALUES {
                    label.values.insert(value.to_owned());
                    label.varies |= label.last.0 == trial && label.last.1 != value;
                    label.last = (trial, value.to_owned());
                }
            }
        }
        Ok(Self {
            rows: results.by_trial()?,
            labels: all,
        })
    }

    /// The keys of a metric's labels that have too many values.
    pub fn too_varied(&self, metric: &str) -> impl Iterator<Item = &str> {
        let keys = self.labels.get(metric).into_iter().flatten();
        keys.filter_map(|(key, label)| (label.values.len() > MOST_VALUES).then_some(key.as_str()))
    }

    pub fn of(&mut self, trial: TrialId) -> Result<BTreeMap<String, Sampled>> {
        // Those of the trial itself, and those of a setup.
        let mut metrics = BTreeMap::<String, [Sampled; 2]>::new();
        self.rows.each(trial, |row| {
            let parts = parts(&row, self.labels.get(&row.metric));
            let both = metrics.entry(row.metric).or_default();
            let sampled = &mut both[usize::from(row.phase == Some(Phase::Setup))];
            let kept = match row.phase {
                Some(Phase::Warmup) => &mut sampled.left_out,
                _ => &mut sampled.parts,
            };
            for part in parts {
                kept.entry(part).or_default().push((row.at_ms, row.value));
            }
        })?;
        let choose = |(name, [mut own, setup]): (String, [Sampled; 2])| {
            if own.parts.is_empty() && own.left_out.is_empty() {
                return (
                    name,
                    Sampled {
                        is_of_setup: true,
                        ..setup
                    },
                );
            }
            for (part, samples) in setup.parts {
                own.left_out.entry(part).or_default().extend(samples);
            }
            (name, own)
        };
        Ok(metrics.into_iter().map(choose).collect())
    }
}

fn parts(row: &MetricRow, keys: Option<&BTreeMap<String, Label>>) -> Vec<Part> {
    let mut parts = vec![Part::All, Part::Source(source(&row.process, &row.host))];
    let (mut together, mut combinations) = (Vec::new(), 1usize);
    for (key, text) in labels::split(row.labels.as_deref().unwrap_or_default()) {
        if let Some(label) = keys
            .and_then(|keys| keys.get(key))
            .filter(|label| label.splits())
        {
            parts.push(Part::Labels(text.to_owned()));
            together.push(text);
            combinations = combinations.saturating_mul(label.values.len());
        }
    }
    if together.len() > 1 && combinations <= MOST_COMBINATIONS {
        parts.push(Part::Labels(together.join(" ")));
    }
    parts
}

pub fn source(process: &str, host: &str) -> String {
    format!("{process} on {host}")
}

impl Sampled {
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
        let first = self.parts.keys().find_map(key);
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
