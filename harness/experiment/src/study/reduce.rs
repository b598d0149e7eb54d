//! Reduces a trial to named numbers. The trial is the unit of every statistic.

use anyhow::Result;

use super::metric::{LONGEST_GAP, Metric};
use super::stats::Sorted;
use crate::results::measure::{About, Measure};
use crate::results::rows::TrialRow;

/// The measures that no workload declares.
pub const OF_EVERY_TRIAL: [&str; 4] = [
    "duration_ms",
    "added_delay_ms",
    "cpu_ms",
    "peak_memory_bytes",
];

/// Adds what one workload works out from a stored trial's rows.
pub type Reducer = Box<dyn FnMut(&TrialRow, &mut Measured) -> Result<()>>;

/// The numbers of one trial.
#[derive(Default)]
pub struct Measured {
    pub(super) values: Vec<(String, f64)>,
    pub(super) metrics: Vec<Metric>,
    pub(super) remarks: Vec<String>,
    has_tail: bool,
}

impl Measured {
    /// What `trials.csv` has of it.
    pub(super) fn of(row: &TrialRow, measures: &[About]) -> Self {
        let mut measured = Self {
            has_tail: row.tail_valid != Some(false),
            ..Self::default()
        };
        let [duration, added_delay, cpu, peak_memory] = OF_EVERY_TRIAL;
        measured.push(duration, Some(row.duration_ms));
        measured.push(added_delay, row.added_delay_ms);
        for about in measures {
            measured.add_about(
                about,
                row.measures
                    .get(about.name)
                    .and_then(|value| value.number()),
            );
        }
        measured.push(cpu, row.cpu_ms);
        measured.push(peak_memory, row.peak_memory_bytes.map(|bytes| bytes as f64));
        measured
    }

    pub fn add(&mut self, measure: &Measure<f64>, value: impl Into<Option<f64>>) {
        self.add_about(&measure.about, value.into());
    }

    /// Adds the statistics of a metric's samples.
    pub fn add_metric(
        &mut self,
        metric: Metric,
        samples: impl IntoIterator<Item = f64>,
        longest_gap_ms: Option<f64>,
    ) {
        let sorted = Sorted::new(samples);
        self.push(&metric.measure("median"), sorted.median());
        self.push(&metric.measure("mean"), sorted.mean());
        self.push(
            &metric.measure("p99"),
            sorted.quantile(0.99).filter(|_| self.has_tail),
        );
        self.push(
            &metric.measure("samples"),
            Some(sorted.values().len() as f64),
        );
        self.push(&metric.measure(LONGEST_GAP), longest_gap_ms);
        self.metrics.push(metric);
    }

    /// A sentence for the summary, which says it once however many trials do.
    pub fn remark(&mut self, sentence: String) {
        self.remarks.push(sentence);
    }

    fn add_about(&mut self, about: &About, value: Option<f64>) {
        self.push(
            about.name,
            value.filter(|_| self.has_tail || about.median.is_none()),
        );
    }

    fn push(&mut self, name: &str, value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            self.values.push((name.to_owned(), value));
        }
    }
}
