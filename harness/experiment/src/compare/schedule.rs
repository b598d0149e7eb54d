//! The order of a comparison's trials, and when it looks at them.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::change::ENOUGH_PAIRS;

/// Each look comes after this many times the pairs of the last.
const GROWTH: f64 = 1.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    Head,
}

/// The pairs before a look, each with the order of its sides, its cell and its repeat.
/// They end early once the budget is spent.
pub type Trials<'a> = &'a mut dyn Iterator<Item = ([Side; 2], u32, u32)>;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// For each side of each cell.
    pub trials: u32,
    /// No new pair starts after this, once the first look has been reached.
    pub time: Duration,
}

pub struct Schedule {
    budget: Budget,
    started: Instant,
    random: ChaCha8Rng,
    pairs: u32,
    looks: u32,
}

impl Schedule {
    pub fn new(budget: Budget, seed: u64) -> Self {
        Self {
            budget,
            started: Instant::now(),
            random: ChaCha8Rng::seed_from_u64(seed),
            pairs: 0,
            looks: 0,
        }
    }

    /// Returns whether another look can follow this one.
    pub fn run_to_next_look(
        &mut self,
        cells: &[u32],
        run: &mut impl FnMut(Trials) -> Result<bool>,
    ) -> Result<bool> {
        let due = (f64::from(self.pairs) * GROWTH).ceil() as u32;
        let due = due.max(ENOUGH_PAIRS as u32);
        self.looks += 1;
        let first = self.pairs;
        let pairs = std::iter::from_fn(|| {
            let is_wanted = self.pairs == first || self.pairs < due && !self.is_spent();
            is_wanted.then(|| self.next_pair(cells))
        });
        Ok(run(&mut pairs.flatten())? && !self.is_spent())
    }

    fn next_pair(&mut self, cells: &[u32]) -> Vec<([Side; 2], u32, u32)> {
        self.pairs += 1;
        let of_cell = |&cell| {
            // The two run back to back or together, so drift in the machine hits both, and neither always goes first.
            let mut sides = [Side::Base, Side::Head];
            sides.shuffle(&mut self.random);
            (sides, cell, self.pairs)
        };
        cells.iter().map(of_cell).collect()
    }

    /// 1/2, 1/6, 1/12 and so on. These add up to less than 1 however many looks there are.
    pub fn share_of_alpha(&self) -> f64 {
        1.0 / f64::from(self.looks * (self.looks + 1))
    }

    fn is_spent(&self) -> bool {
        let late = self.started.elapsed() >= self.budget.time;
        self.pairs >= self.budget.trials || (late && self.pairs >= ENOUGH_PAIRS as u32)
    }
}
