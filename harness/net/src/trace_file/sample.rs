//! A made-up trace that needs no file.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::trace::chances::{Chances, FULL_PACKET};

pub const CELLULAR: &str = "sample:cellular";

const SEED: u64 = 1;
const PERIOD_MS: u32 = 8_000;
const HANDOVER_MS: std::ops::Range<u32> = 4_000..4_300;
const STEADY_MS: u32 = 100;
const LEAST_BITS: f64 = 2e6;
const MOST_BITS: f64 = 16e6;

/// A rate that wanders as a phone's does, with one gap for a handover.
pub fn cellular() -> Chances {
    let mut random = ChaCha8Rng::seed_from_u64(SEED);
    let (mut chances, mut bits, mut credit) = (Chances::default(), MOST_BITS / 2.0, 0.0);
    for time in (1..PERIOD_MS).filter(|time| !HANDOVER_MS.contains(time)) {
        if time % STEADY_MS == 0 {
            bits = (bits * random.random_range(0.75..1.3)).clamp(LEAST_BITS, MOST_BITS);
        }
        credit += bits / 8e3 / FULL_PACKET as f64;
        while credit >= 1.0 {
            chances.add(time);
            credit -= 1.0;
        }
    }
    chances.add(PERIOD_MS);
    chances
}
