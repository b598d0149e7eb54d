//! Flaws that strike only some trials. An interval knows nothing of one that has not struck yet.

use statrs::distribution::{Beta, Binomial, ContinuousCDF, DiscreteCDF};

use super::ALPHA;
use super::subject::Subject;
use crate::results::measure::{Direction, Kind};

/// A flaw that strikes this share of trials must not pass.
const SHARE: f64 = 0.2;

/// The fewest pairs that such a flaw spares with a chance below `ALPHA`: 0.8¹⁴ is 4.4%.
pub const PAIRS_FOR_A_PASS: usize = 14;

/// A trial is struck if it is worse than its twin by this share: halfway to twice as bad.
const STRIKE: f64 = 0.5;

/// The pairs in which one side was far worse than the other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strikes {
    pub base: usize,
    pub head: usize,
    pub pairs: usize,
}

impl Strikes {
    /// From whether each pair's base and head were struck.
    pub fn count(struck: impl IntoIterator<Item = [bool; 2]>) -> Self {
        let mut strikes = Self::default();
        for [base, head] in struck {
            strikes.base += usize::from(base && !head);
            strikes.head += usize::from(head && !base);
            strikes.pairs += 1;
        }
        strikes
    }

    /// From each pair's base and head. An infinite value stands for a range without an end.
    pub fn of(pairs: &[(f64, f64)], subject: &Subject, better: Direction, threshold: f64) -> Self {
        let margin = match subject.kind {
            Kind::Outcomes => 0.0,
            _ => STRIKE.max(threshold),
        };
        let exceeds = |one: f64, other: f64| {
            let excess = one - other;
            excess == f64::INFINITY || (excess > margin * other.abs() && excess >= subject.floor)
        };
        Self::count(pairs.iter().map(|&(base, head)| match better {
            Direction::Higher => [exceeds(head, base), exceeds(base, head)],
            _ => [exceeds(base, head), exceeds(head, base)],
        }))
    }

    /// The chance that equal sides share the strikes out so unevenly against the head: a sign test.
    pub fn chance(self) -> f64 {
        let fair = Binomial::new(0.5, (self.base + self.head) as u64);
        fair.map_or(1.0, |fair| fair.cdf(self.base as u64))
    }

    /// The most that chance can do to strike the head alone in every one of so many pairs. That is
    /// where each trial is struck half of the time, and so the head alone in one pair of four.
    pub fn chance_of_a_run(pairs: usize) -> f64 {
        0.25_f64.powi(pairs as i32)
    }

    /// Whether the head was struck, and so often that one trial in five remains possible.
    pub fn may_be_frequent(self, alpha: f64) -> bool {
        let flaw = Binomial::new(SHARE, self.pairs as u64);
        self.head > 0 && flaw.is_ok_and(|flaw| flaw.cdf(self.head as u64) > alpha)
    }

    /// The least share of struck trials that these pairs rule out, by Clopper and Pearson's bound.
    pub fn share_ruled_out(self) -> f64 {
        let share = Beta::new(self.head as f64 + 1.0, (self.pairs - self.head) as f64);
        share.map_or(1.0, |share| share.inverse_cdf(1.0 - ALPHA))
    }

    /// The winnings of a bet of 1 that strikes hit the head: mostly that all do, and the rest that
    /// four in five do. Between equal sides, they ever reach `x` with a chance of at most `1 / x`.
    pub fn odds_against_head(self) -> f64 {
        let bet = |on_head: f64| {
            let [won, lost] = [on_head, 1.0 - on_head].map(|stake| 2.0 * stake);
            won.powi(self.head as i32) * lost.powi(self.base as i32)
        };
        0.9 * bet(1.0) + 0.1 * bet(0.8)
    }
}
