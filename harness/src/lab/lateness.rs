//! How late a shaper delivered its packets.

use std::time::Duration;

/// Buckets for each doubling, so that a quantile is right to about 3%.
const STEPS: u64 = 32;

#[derive(Clone, Debug)]
pub struct Lateness {
    buckets: Vec<u64>,
    worst: Duration,
}

impl Default for Lateness {
    fn default() -> Self {
        Self {
            buckets: vec![0; 64 * STEPS as usize],
            worst: Duration::ZERO,
        }
    }
}

impl Lateness {
    pub fn record(&mut self, late: Duration) {
        self.worst = self.worst.max(late);
        let nanos = late.as_nanos() as u64;
        let shift = (nanos / STEPS).max(1).ilog2();
        self.buckets[(u64::from(shift) * STEPS + (nanos >> shift)) as usize] += 1;
    }

    /// Zero if nothing was recorded.
    pub fn median(&self) -> Duration {
        let half = self.buckets.iter().sum::<u64>().div_ceil(2);
        let mut seen = 0;
        let middle = self.buckets.iter().position(|count| {
            seen += count;
            seen >= half
        });
        let bucket = middle.unwrap_or(0) as u64;
        let shift = (bucket / STEPS).saturating_sub(1);
        Duration::from_nanos((bucket - shift * STEPS) << shift)
    }

    pub fn worst(&self) -> Duration {
        self.worst
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_close_at_every_scale_and_ignores_an_outlier() {
        for nanos in [0, 40, 9_999, 2_000_000, 70_000_000_000] {
            let mut lateness = Lateness::default();
            for late in [nanos / 2, nanos, 100 * nanos] {
                lateness.record(Duration::from_nanos(late));
            }
            let median = lateness.median().as_nanos() as u64;
            assert!(
                (nanos - nanos / 30..=nanos).contains(&median),
                "{nanos}: {median}"
            );
            assert_eq!(lateness.worst(), Duration::from_nanos(100 * nanos));
        }
    }
}
