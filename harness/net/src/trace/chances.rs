//! The milliseconds at which one full IP packet, or several small ones, may leave.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::units::Rate;

/// The IP packet that fills a chance. Rates count these bytes.
pub const FULL_PACKET: u64 = 1_500;
/// Mahimahi reads packets from a TUN device, and counts the header that this puts before each.
pub const TUN_HEADER: u64 = 4;
const CHANCE_BYTES: u64 = FULL_PACKET + TUN_HEADER;
const NANOS_PER_MILLI: u64 = 1_000_000;

/// The last millisecond is the period, and is not zero.
#[derive(Default)]
pub struct Chances {
    /// Each millisecond that has chances, and their number up to its end.
    totals: Vec<(u32, u32)>,
}

impl Chances {
    /// At the last millisecond, or after it.
    pub fn add(&mut self, time: u32) {
        match self.totals.last_mut() {
            Some((last, total)) if *last == time => *total += 1,
            _ => self.totals.push((time, self.last().1 + 1)),
        }
    }

    /// The last millisecond, and the number of chances.
    pub fn last(&self) -> (u32, u32) {
        self.totals.last().copied().unwrap_or_default()
    }

    pub fn period(&self) -> Duration {
        Duration::from_millis(self.last().0.into())
    }

    pub fn capacity(&self) -> u128 {
        (u64::from(self.last().1) * CHANCE_BYTES).into()
    }

    /// The mean, and that of the slowest whole second which has a chance.
    pub fn rates(&self) -> (Rate, Rate) {
        let bits = |amount: u128| amount as u64 / CHANCE_BYTES * FULL_PACKET * 8;
        let mean = bits(self.capacity()) * 1_000 / u64::from(self.last().0);
        let until = |second: u64| bits(self.offered_before(second * 1_000 * NANOS_PER_MILLI));
        let seconds = (0..self.period().as_secs()).map(|it| until(it + 1) - until(it));
        let slowest = seconds.filter(|&bits| bits > 0).fold(mean, u64::min);
        (Rate(mean), Rate(slowest))
    }

    pub fn offered_before(&self, nanos: u64) -> u128 {
        let is_past = |&(time, _): &(u32, u32)| u64::from(time) * NANOS_PER_MILLI < nanos;
        let past = &self.totals[..self.totals.partition_point(is_past)];
        past.last()
            .map_or(0, |&(_, total)| (u64::from(total) * CHANCE_BYTES).into())
    }

    pub fn time_to_carry(&self, bytes: u128) -> u64 {
        let needed = (bytes as u64).div_ceil(CHANCE_BYTES);
        let falls_short = |&(_, total): &(u32, u32)| u64::from(total) < needed;
        u64::from(self.totals[self.totals.partition_point(falls_short)].0) * NANOS_PER_MILLI
    }

    pub fn hash(&self, hasher: &mut Sha256) {
        hasher.update("chances");
        for &(time, total) in &self.totals {
            hasher.update((u64::from(time) << 32 | u64::from(total)).to_le_bytes());
        }
    }
}
