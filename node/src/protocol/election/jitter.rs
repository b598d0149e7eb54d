//! The random waits that keep CNs from standing at the same time.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skewlab_contract::CnConfig;

/// A trait, so that the model checker can try every wait where a CN draws one.
pub trait Jitter {
    fn between(&mut self, shortest: Duration, longest: Duration) -> Duration;
}

/// Each run of each CN has draws of its own, and a seed repeats them.
pub struct Seeded(ChaCha8Rng);

impl Seeded {
    pub fn new(config: &CnConfig, incarnation: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(config.seed.wrapping_add(incarnation));
        rng.set_stream(config.id.0.into());
        Self(rng)
    }
}

impl Jitter for Seeded {
    fn between(&mut self, shortest: Duration, longest: Duration) -> Duration {
        self.0.random_range(shortest..=longest.max(shortest))
    }
}
