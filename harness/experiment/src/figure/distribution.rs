//! The share of values up to each value, as a curve, in bounded memory.

use super::draw::Point;
use super::thin;
use crate::study::stats::Sorted;

/// The most values held for one curve. Beyond it, each trial gives evenly spaced quantiles.
const MOST_VALUES: f64 = 50_000.0;
const MOST_STEPS: usize = 200;

pub struct Distribution {
    kept_share: f64,
    kept: Vec<f64>,
    values: usize,
    failures: usize,
}

impl Distribution {
    /// For about so many values.
    pub fn of_about(count: f64) -> Self {
        Self {
            kept_share: (MOST_VALUES / count).min(1.0),
            kept: Vec::new(),
            values: 0,
            failures: 0,
        }
    }

    /// Takes one trial's. Each failure keeps the curve from reaching 100%.
    pub fn add(&mut self, values: Vec<f64>, failures: usize) {
        let kept = (values.len() as f64 * self.kept_share).ceil() as usize;
        self.values += values.len();
        self.failures += failures;
        self.kept
            .extend(thin(Sorted::new(values).values().to_vec(), kept));
    }

    /// In percent. Without its tail, the curve ends at the median.
    pub fn steps(self, has_tail: bool) -> Vec<Point> {
        let sorted = Sorted::new(self.kept);
        let count = sorted.values().len();
        let step = 100.0 * self.values as f64 / (self.values + self.failures) as f64 / count as f64;
        let shown = if has_tail { count } else { count.div_ceil(2) };
        let ranked = (1..).zip(sorted.values()).take(shown).collect();
        let (mut points, mut below) = (Vec::new(), 0.0);
        for (rank, &value) in thin(ranked, MOST_STEPS) {
            let share = f64::from(rank) * step;
            points.extend([Point::new(value, below), Point::new(value, share)]);
            below = share;
        }
        points
    }
}
