//! How much a latency rises for each millisecond that is added to a delay.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::study::stats::ALPHA;

/// Steps whose slopes differ by less than this many crossings, or a tenth, have the same critical path.
const SAME_PATH: f64 = 0.25;

/// A pair of trials: the step, and how much later the latency was with it. Both are in ms.
pub type Pair = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slope {
    pub value: f64,
    /// Half the width of the 95% interval. There is none for one pair, nor where even the two
    /// smallest steps disagree.
    pub margin: Option<f64>,
    /// Those that it rests on.
    pub pairs: usize,
    /// The smallest step that was seen to change the critical path. Such steps are left out.
    pub bend: Option<f64>,
}

impl Slope {
    /// The line through the origin that fits best.
    pub fn of(pairs: &[Pair]) -> Option<Self> {
        let mut pairs = pairs.to_vec();
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        // The noise is what differs between pairs of one step, whatever the line.
        let steps = || pairs.chunk_by(|a, b| a.0 == b.0);
        let noise = margin(
            steps().map(|same| fit(same).2).sum(),
            pairs.len() - steps().count(),
        );
        let (mut kept, mut bend) = (&pairs[..], None);
        loop {
            let step = kept.last()?.0;
            let (smaller, largest) = kept.split_at(kept.partition_point(|pair| pair.0 < step));
            let (value, weight, squares) = fit(kept);
            let (low, high) = (fit(smaller), fit(largest));
            let allowed = noise.map(|noise| {
                (noise * (1.0 / low.1 + 1.0 / high.1).sqrt())
                    .max(SAME_PATH)
                    .max(low.0.abs() / 10.0)
            });
            if !smaller.is_empty()
                && allowed.is_some_and(|allowed| (high.0 - low.0).abs() > allowed)
            {
                (kept, bend) = (smaller, Some(step));
                continue;
            }
            let margin = margin(squares, kept.len() - 1).map(|margin| margin / weight.sqrt());
            return Some(Self {
                value,
                margin: margin.filter(|_| bend.is_none() || !smaller.is_empty()),
                pairs: kept.len(),
                bend,
            });
        }
    }
}

/// The slope, the sum of the steps' squares, and that of the residuals' squares.
fn fit(pairs: &[Pair]) -> (f64, f64, f64) {
    let weight: f64 = pairs.iter().map(|(step, _)| step * step).sum();
    let slope = pairs.iter().map(|(step, rise)| step * rise).sum::<f64>() / weight;
    let squares = pairs
        .iter()
        .map(|(step, rise)| (rise - slope * step).powi(2));
    (slope, weight, squares.sum())
}

/// Student's margin for one pair's noise.
fn margin(squares: f64, freedom: usize) -> Option<f64> {
    let student = StudentsT::new(0.0, 1.0, freedom as f64).ok()?;
    Some(student.inverse_cdf(1.0 - ALPHA / 2.0) * (squares / freedom as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_distr::{Distribution, Normal};

    use super::*;

    #[test]
    fn the_interval_covers_the_true_slope_about_19_times_in_20() {
        let (mut random, noise) = (
            rand_chacha::ChaCha8Rng::seed_from_u64(1),
            Normal::new(0.0, 0.3).unwrap(),
        );
        let covers = |_: &u32| {
            let slope = Slope::of(
                &[8.0, 4.0, 8.0, 4.0].map(|step| (step, 2.0 * step + noise.sample(&mut random))),
            )
            .unwrap();
            slope
                .margin
                .is_some_and(|margin| (slope.value - 2.0).abs() <= margin)
        };
        assert!((1_860..=1_940).contains(&(0..2_000).filter(covers).count()));
    }

    #[test]
    fn steps_that_change_the_critical_path_are_left_out() {
        // The link is 6 ms short of being critical.
        let pairs = |steps: &[f64]| {
            let twice = steps.iter().flat_map(|&step| {
                [0.01, -0.01].map(|noise| (step, (2.0 * step - 6.0).max(0.0) + noise))
            });
            Slope::of(&Vec::from_iter(twice)).unwrap()
        };
        let unsure = pairs(&[8.0, 4.0]);
        assert_eq!((unsure.margin, unsure.bend), (None, Some(8.0)));
        let sure = pairs(&[8.0, 4.0, 2.0, 1.0]);
        assert_eq!((sure.bend, sure.pairs), (Some(4.0), 4));
        assert!(sure.value.abs() + sure.margin.unwrap() < 0.05);
    }
}
