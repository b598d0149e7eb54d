//! The link model for one direction: duplication, loss, corruption, the buffer and the rate, and
//! then the delay. It does no I/O and reads no clock.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skewlab_node::contract::TrueTime;

use crate::lab::jitter;
use crate::plan::shape::{Loss, Shape};
use crate::units::Share;

pub struct Link {
    shape: Shape,
    /// The time that the rate takes to empty a full buffer.
    buffer: Duration,
    random: ChaCha8Rng,
    in_bad_state: bool,
    /// When the rate will have sent all that it has accepted.
    free_at: TrueTime,
    last_due: TrueTime,
    latest_arrival: TrueTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Lost,
    BufferFull,
    Passes {
        times: Times,
        /// Picks the bit to flip.
        corruption: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    /// When the rate has sent its last bit.
    pub sent: TrueTime,
    pub due: TrueTime,
}

impl Link {
    pub fn new(shape: Shape, seed: u64) -> Self {
        let mut link = Self {
            shape,
            buffer: Duration::ZERO,
            random: ChaCha8Rng::seed_from_u64(seed),
            in_bad_state: false,
            free_at: TrueTime(0),
            last_due: TrueTime(0),
            latest_arrival: TrueTime(0),
        };
        link.set_shape(shape);
        link
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn set_shape(&mut self, shape: Shape) {
        self.shape = shape;
        self.buffer = shape.time_to_send(shape.buffer_bytes().unwrap_or(0) as usize);
        self.in_bad_state = false;
    }

    /// Forgets the packets that wait for the rate. `last_due` is for the last one that remains.
    pub fn empty_buffer(&mut self, last_due: TrueTime) {
        self.free_at = TrueTime(0);
        self.last_due = last_due;
    }

    pub fn duplicates(&mut self) -> bool {
        self.chance(self.shape.duplicate)
    }

    pub fn admit(&mut self, arrival: TrueTime, bytes: usize) -> Fate {
        if self.loses() {
            return Fate::Lost;
        }
        let corruption = self
            .chance(self.shape.corrupt)
            .then(|| self.random.random());
        // A forwarded packet counts from when it was due, which a late shaper leaves far behind the
        // packets before it. That gap is not in the buffer.
        self.latest_arrival = self.latest_arrival.max(arrival);
        let wait = (self.free_at - self.latest_arrival) + self.shape.time_to_send(bytes);
        if self.shape.rate.is_some() && wait > self.buffer {
            return Fate::BufferFull;
        }
        Fate::Passes {
            times: self.schedule(arrival, bytes),
            corruption,
        }
    }

    /// Gives its times to a packet that has a place in the buffer.
    pub fn schedule(&mut self, arrival: TrueTime, bytes: usize) -> Times {
        let sending = self.shape.time_to_send(bytes);
        let sent = self.free_at.max(arrival) + sending;
        if self.shape.rate.is_some() {
            self.free_at = sent;
        }
        if self.chance(self.shape.reorder) {
            return Times { sent, due: sent };
        }
        let mut due = sent + self.draw_delay();
        if self.shape.keep_order || self.shape.jitter.is_zero() {
            due = due.max(self.last_due + sending);
        }
        self.last_due = self.last_due.max(due);
        Times { sent, due }
    }

    fn draw_delay(&mut self) -> Duration {
        if self.shape.jitter.is_zero() {
            return self.shape.delay;
        }
        let table = jitter::table(self.shape.distribution);
        jitter::delay(&self.shape, table[self.random.random_range(0..table.len())])
    }

    fn loses(&mut self) -> bool {
        match self.shape.loss {
            Loss::Independent(share) => self.chance(share),
            Loss::Bursty {
                to_bad,
                to_good,
                in_bad,
                in_good,
            } => {
                let (leave, lose) = match self.in_bad_state {
                    true => (to_good, in_bad),
                    false => (to_bad, in_good),
                };
                self.in_bad_state ^= self.chance(leave);
                self.chance(lose)
            }
        }
    }

    fn chance(&mut self, share: Share) -> bool {
        share.0 > 0.0 && self.random.random_bool(share.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::shape::Buffer;
    use crate::units::Rate;

    const MS: Duration = Duration::from_millis(1);

    fn due(fate: Fate) -> Option<Duration> {
        match fate {
            Fate::Passes { times, .. } => Some(times.due - TrueTime(0)),
            _ => None,
        }
    }

    #[test]
    fn a_burst_is_spaced_by_the_rate_until_the_buffer_is_full() {
        let mut shape = Shape::with_delay(10 * MS);
        (shape.rate, shape.buffer) = (Some(Rate(8_000_000)), Some(Buffer::Time(4 * MS)));
        let mut link = Link::new(shape, 1);
        let dues: Vec<_> = (0..5)
            .map(|_| due(link.admit(TrueTime(0), 1_000)))
            .collect();
        assert_eq!(dues[..4], [11, 12, 13, 14].map(|ms| Some(ms * MS)));
        assert_eq!(dues[4], None);
    }

    #[test]
    fn a_packet_that_counts_from_long_ago_finds_an_empty_buffer_empty() {
        let mut shape = Shape::with_delay(MS);
        shape.rate = Some(Rate(8_000_000));
        let mut link = Link::new(shape, 1);
        link.admit(TrueTime(0) + 300 * MS, 1_000);
        assert_eq!(due(link.admit(TrueTime(0), 1_000)), Some(303 * MS));
    }

    #[test]
    fn a_shorter_delay_lets_no_packet_overtake() {
        let mut link = Link::new(Shape::with_delay(10 * MS), 1);
        link.admit(TrueTime(0), 100);
        link.set_shape(Shape::with_delay(MS));
        assert_eq!(due(link.admit(TrueTime(0) + MS, 100)), Some(10 * MS));
        assert_eq!(due(link.admit(TrueTime(0) + 20 * MS, 100)), Some(21 * MS));
    }

    #[test]
    fn the_seed_decides_which_packets_are_lost() {
        let fates = |seed| {
            let loss = Loss::Independent(Share(0.5));
            let mut link = Link::new(
                Shape {
                    loss,
                    ..Shape::default()
                },
                seed,
            );
            (0..64)
                .map(|_| link.admit(TrueTime(0), 100))
                .collect::<Vec<_>>()
        };
        assert_eq!(fates(1), fates(1));
        assert_ne!(fates(1), fates(2));
    }
}
