//! A result folder, reduced to a few numbers per trial and grouped by cell.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::factor::{self, Factor};
use super::measures::{Metric, Reducer};
use super::stats::Estimate;
use crate::results::rows::TrialRow;
use crate::results::{Cell, Manifest, MetricDeclaration, Results};

pub struct Study {
    pub results: Results,
    pub factors: Vec<Factor>,
    /// The cells of which the folder holds a trial, in order.
    pub cells: Vec<CellStudy>,
    pub metrics: BTreeSet<Metric>,
    /// The names of all measures, in the order of their first appearance.
    pub measures: Vec<String>,
}

#[derive(Default)]
pub struct CellStudy {
    pub number: u32,
    /// A position in the levels of each factor.
    pub levels: Vec<usize>,
    /// The trials that count, by repeat.
    pub trials: Vec<TrialRow>,
    pub distorted: Vec<TrialRow>,
    pub failed: Vec<TrialRow>,
    /// For each measure, its value in each repeat that counts.
    samples: BTreeMap<String, BTreeMap<u32, f64>>,
}

impl Study {
    pub fn load(dir: &Path) -> Result<Self> {
        let results = Results::open(dir)?;
        let (factors, levels) = factor::factors(&results.manifest);
        let mut trials = results.trials()?;
        trials.sort_by_key(|row| (row.cell, row.repeat, row.attempt));
        let mut reducer = Reducer::new(&results)?;
        let mut study = Self {
            results,
            factors,
            cells: Vec::new(),
            metrics: BTreeSet::new(),
            measures: Vec::new(),
        };
        let mut known = BTreeSet::new();
        for rows in trials.chunk_by(|a, b| a.cell == b.cell) {
            let mut cell = CellStudy {
                number: rows[0].cell,
                levels: levels[rows[0].cell as usize - 1].clone(),
                ..CellStudy::default()
            };
            for row in rows {
                if row.failure.is_some() {
                    cell.failed.push(row.clone());
                } else if !row.valid {
                    cell.distorted.push(row.clone());
                } else {
                    let measured = reducer.reduce(row)?;
                    study.metrics.extend(measured.metrics);
                    for (name, value) in measured.values {
                        if known.insert(name.clone()) {
                            study.measures.push(name.clone());
                        }
                        let by_repeat = cell.samples.entry(name).or_default();
                        by_repeat.insert(row.repeat, value);
                    }
                    cell.trials.push(row.clone());
                }
            }
            study.cells.push(cell);
        }
        study.name_sizes();
        Ok(study)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.results.manifest
    }

    /// What the manifest says of a cell.
    pub fn planned(&self, cell: &CellStudy) -> &Cell {
        &self.manifest().cells[cell.number as usize - 1]
    }

    /// The position of a swept key among the factors.
    pub fn factor(&self, key: &str) -> Option<usize> {
        self.factors.iter().position(|factor| factor.key == key)
    }

    /// The factor that sweeps whole generated topologies.
    pub fn size_factor(&self) -> Option<usize> {
        self.factor("topology.generate")
    }

    /// Calls generated topologies by their CNs and routers, where that tells them apart.
    fn name_sizes(&mut self) {
        let Some(at) = self.size_factor() else { return };
        let mut sizes = self.factors[at].levels.clone();
        for cell in &self.cells {
            if let Some(size) = cell.size() {
                sizes[cell.levels[at]] = size;
            }
        }
        if sizes.iter().collect::<BTreeSet<_>>().len() == sizes.len() {
            self.factors[at].title = "size".into();
            self.factors[at].levels = sizes;
        }
    }

    pub fn level(&self, cell: &CellStudy, factor: usize) -> &str {
        &self.factors[factor].levels[cell.levels[factor]]
    }

    /// A cell's swept values in words, but for those of the factors in `except`.
    pub fn describe(&self, cell: &CellStudy, except: &[Option<usize>]) -> String {
        let shown = self.factors_except(except);
        let words = shown.map(|at| self.factors[at].describe(cell.levels[at]));
        words.collect::<Vec<_>>().join(", ")
    }

    pub fn factors_except(&self, except: &[Option<usize>]) -> impl Iterator<Item = usize> {
        (0..self.factors.len()).filter(|&at| !except.contains(&Some(at)))
    }

    /// Groups the cells that differ only in the factors in `varying`, in the sweep's order.
    pub fn groups<'a>(
        &self,
        cells: impl IntoIterator<Item = &'a CellStudy>,
        varying: &[Option<usize>],
    ) -> Vec<Vec<&'a CellStudy>> {
        let mut groups = BTreeMap::<Vec<usize>, Vec<_>>::new();
        for cell in cells {
            let fixed = self.factors_except(varying).map(|at| cell.levels[at]);
            groups.entry(fixed.collect()).or_default().push(cell);
        }
        groups.into_values().collect()
    }

    /// The cells in which a trial that counts has this measure.
    pub fn cells_with<'a>(&'a self, measure: &str) -> Vec<&'a CellStudy> {
        let has = |cell: &&CellStudy| cell.samples.contains_key(measure);
        self.cells.iter().filter(has).collect()
    }

    pub fn declaration(&self, metric: &Metric) -> Option<&MetricDeclaration> {
        let mut declared = self.manifest().metrics.iter();
        declared.find(|declared| declared.name == metric.name)
    }

    /// A metric's name, with its unit if the scenario gives one.
    pub fn metric_title(&self, metric: &Metric) -> String {
        match self.declaration(metric).and_then(|d| d.unit.as_ref()) {
            Some(unit) => format!("{} ({unit})", metric.name),
            None => metric.name.clone(),
        }
    }
}

impl CellStudy {
    pub fn values(&self, measure: &str) -> Vec<f64> {
        let by_repeat = self.samples.get(measure).into_iter();
        by_repeat.flat_map(BTreeMap::values).copied().collect()
    }

    pub fn value(&self, measure: &str, repeat: u32) -> Option<f64> {
        self.samples.get(measure)?.get(&repeat).copied()
    }

    pub fn estimate(&self, measure: &str) -> Option<Estimate> {
        Estimate::of(&self.values(measure))
    }

    pub fn mean(&self, measure: &str) -> Option<f64> {
        let values = self.values(measure);
        Some(self.total(measure)? / values.len() as f64)
    }

    pub fn total(&self, measure: &str) -> Option<f64> {
        Some(self.samples.get(measure)?.values().sum())
    }

    pub fn max(&self, measure: &str) -> Option<f64> {
        self.values(measure).into_iter().reduce(f64::max)
    }

    /// This cell's and the other's value in each repeat that counts in both. They share its seed.
    pub fn pairs(&self, other: &Self, measure: &str) -> Vec<(f64, f64)> {
        let (Some(ours), Some(theirs)) = (self.samples.get(measure), other.samples.get(measure))
        else {
            return Vec::new();
        };
        let pair = |(repeat, &ours)| Some((ours, *theirs.get(repeat)?));
        ours.iter().filter_map(pair).collect()
    }

    /// Every trial, whether or not it counts.
    pub fn all_trials(&self) -> impl Iterator<Item = &TrialRow> {
        let left_out = self.distorted.iter().chain(&self.failed);
        self.trials.iter().chain(left_out)
    }

    /// The view algorithm's name.
    pub fn algorithm(&self) -> Option<String> {
        let algorithm = self.all_trials().find_map(|row| row.algorithm)?;
        Some(serde_json::to_value(algorithm).ok()?.as_str()?.to_owned())
    }

    /// CNs and routers, as in `12+105`.
    pub fn size(&self) -> Option<String> {
        let (cns, routers) = self.all_trials().find_map(|row| row.cns.zip(row.routers))?;
        Some(format!("{cns}+{routers}"))
    }

    /// Each property that a trial violated, with the number of such trials.
    ///
    /// A violation is real however distorted the timing was, so every trial is asked.
    pub fn violations(&self) -> BTreeMap<&str, usize> {
        let mut trials = BTreeMap::new();
        let lists = self.all_trials().flat_map(|row| &row.violations);
        for property in lists.flat_map(|list| list.split_whitespace()) {
            *trials.entry(property).or_default() += 1;
        }
        trials
    }
}
