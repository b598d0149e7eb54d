//! The fate of each message.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skewlab_contract::Peer;

use crate::protocol::message::Packet;

/// A message on its way.
#[derive(Clone, Debug)]
pub struct Flight {
    pub from: Peer,
    pub to: Peer,
    pub serial: u64,
    pub packet: Packet,
}

impl Flight {
    pub fn kind(&self) -> &'static str {
        self.packet.message.kind()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Deliver,
    Drop,
    /// On top of the path's delay.
    Delay(Duration),
    /// It arrives twice, which the real transport never lets happen.
    Repeat,
}

pub type Rule = Box<dyn FnMut(&Flight) -> Fate>;

pub struct Network {
    pub cuts: BTreeSet<(Peer, Peer)>,
    /// The paths that do not have their planned delay.
    pub delays: BTreeMap<(Peer, Peer), Duration>,
    pub loss: f64,
    pub jitter: Duration,
    pub rule: Option<Rule>,
    rng: ChaCha8Rng,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        Self {
            cuts: BTreeSet::new(),
            delays: BTreeMap::new(),
            loss: 0.0,
            jitter: Duration::ZERO,
            rule: None,
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    pub fn fate(&mut self, flight: &Flight) -> Fate {
        let is_cut = self.cuts.contains(&(flight.from, flight.to));
        if is_cut || (self.loss > 0.0 && self.rng.random_bool(self.loss)) {
            return Fate::Drop;
        }
        match self
            .rule
            .as_mut()
            .map_or(Fate::Deliver, |rule| rule(flight))
        {
            Fate::Deliver if !self.jitter.is_zero() => {
                Fate::Delay(self.rng.random_range(Duration::ZERO..=self.jitter))
            }
            fate => fate,
        }
    }
}
