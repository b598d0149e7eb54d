//! A result folder, reduced to a few numbers per trial and grouped by cell.

pub mod cell_table;
pub mod claims;
mod factor;
pub mod failures;
mod metric;
mod reduce;
pub mod standing;
pub mod stats;
pub mod table;
pub mod wording;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

pub use self::factor::Factor;
pub use self::metric::{LONGEST_GAP, Metric, Part, STATISTICS};
pub use self::reduce::{Measured, OF_EVERY_TRIAL, Reducer};
use self::stats::Estimate;
use crate::results::measure::Measure;
use crate::results::rows::TrialRow;
use crate::results::{Cell, Manifest, MetricDeclaration, Results, implied};

pub struct Study {
    pub results: Results,
    pub factors: Vec<Factor>,
    /// The cells of which the folder holds a trial, in order.
    pub cells: Vec<CellStudy>,
    pub metrics: BTreeSet<Metric>,
    /// The metrics that are known to be times, whatever their names and units.
    pub timed: BTreeSet<String>,
    /// The names of all measures, in the order of their first appearance.
    pub measures: Vec<String>,
    /// What the reducers have to say of them.
    pub remarks: BTreeSet<String>,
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
    pub(crate) fn of(results: Results, mut reducers: Vec<Reducer>) -> Result<Self> {
        let (factors, levels) = factor::factors(&results.manifest);
        let mut trials = results.trials()?;
        trials.sort_by_key(|row| (row.cell, row.repeat, row.attempt));

        let mut study = Self {
            results,
            factors,
            cells: Vec::new(),
            metrics: BTreeSet::new(),
            timed: BTreeSet::new(),
            measures: Vec::new(),
            remarks: BTreeSet::new(),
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
                    let mut measured = Measured::of(row, &study.results.layout.measures);
                    reducers
                        .iter_mut()
                        .try_for_each(|reduce| reduce(row, &mut measured))?;
                    study.metrics.extend(measured.metrics);
                    study.remarks.extend(measured.remarks);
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

    /// The two cells whose `label` has these names, wherever they differ only in `factor`.
    pub fn rivals<'a>(
        &self,
        cells: &[&'a CellStudy],
        factor: Option<usize>,
        label: &Measure<String>,
        names: [&str; 2],
    ) -> Vec<[&'a CellStudy; 2]> {
        let rivals = |setting: Vec<&'a CellStudy>| {
            let [ours, theirs] = names.map(|name| {
                let mut cells = setting.iter().copied();
                cells.find(|cell| cell.label(label).as_deref() == Some(name))
            });
            Some([ours?, theirs?])
        };
        let settings = self.groups(cells.iter().copied(), &[factor]);
        settings.into_iter().filter_map(rivals).collect()
    }

    /// The cells in which a trial that counts has this measure.
    pub fn cells_with<'a>(&'a self, measure: &str) -> Vec<&'a CellStudy> {
        let has = |cell: &&CellStudy| cell.samples.contains_key(measure);
        self.cells.iter().filter(has).collect()
    }

    /// Each metric as a whole.
    pub fn pooled(&self) -> impl Iterator<Item = &Metric> {
        self.metrics
            .iter()
            .filter(|metric| metric.part == Part::All)
    }

    /// The parts into which labels split a metric.
    pub fn labelled<'a>(&'a self, whole: &'a Metric) -> impl Iterator<Item = &'a Metric> {
        let parts = self
            .metrics
            .range(whole..)
            .take_while(|part| part.name == whole.name);
        parts.filter(|part| matches!(part.part, Part::Labels(_)))
    }

    /// The length of a metric's unit in ms, if it is a time.
    pub fn time_unit(&self, metric: &Metric) -> Option<f64> {
        let timed = self.timed.contains(&metric.name).then_some(1.0);
        timed.or_else(|| implied::time_unit(&metric.name, self.declaration(metric)))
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

    /// A curve shows the tail, so it is drawn from the trials whose tail counts. Where none does,
    /// this gives all that count, and false.
    pub fn trials_for_a_curve(&self) -> (Vec<&TrialRow>, bool) {
        let has_tail = |trial: &&TrialRow| trial.tail_valid != Some(false);
        let any = self.trials.iter().any(|trial| has_tail(&trial));
        (
            self.trials
                .iter()
                .filter(|trial| !any || has_tail(trial))
                .collect(),
            any,
        )
    }

    /// Every trial, whether or not it counts.
    pub fn all_trials(&self) -> impl Iterator<Item = &TrialRow> {
        let left_out = self.distorted.iter().chain(&self.failed);
        self.trials.iter().chain(left_out)
    }

    /// What a label is in this cell.
    pub fn label(&self, label: &Measure<String>) -> Option<String> {
        self.all_trials().find_map(|row| row.get(label))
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
