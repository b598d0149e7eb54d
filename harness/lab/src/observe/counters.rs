//! The counts of one direction of a link.

use std::time::Duration;

/// What one direction of a link has done with its packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Delivered, duplicates among them.
    pub packets: u64,
    /// Of whole frames: the IP length plus 14.
    pub bytes: u64,
    /// Dropped as the scenario asked: by `loss`, a cut, a partition, or a link or an interface
    /// that was down.
    pub dropped_loss: u64,
    /// Dropped because the rate's buffer was full, or by CoDel.
    pub dropped_queue: u64,
    /// Dropped by the machine of its own accord.
    pub dropped_host: u64,
    /// Marked by CoDel with ECN, in place of being dropped.
    pub marked: u64,
    /// The mean time that packets spent on the link, where the shaper can tell.
    pub achieved_delay: Option<Duration>,
}

impl Counters {
    /// Leaves out the traffic between two earlier readings. Drops by the machine always count.
    pub fn leave_out(&mut self, from: &Self, until: &Self) {
        let rest =
            |count: fn(&Self) -> u64| (count(self) + count(from)).saturating_sub(count(until));
        *self = Self {
            packets: rest(|it| it.packets),
            bytes: rest(|it| it.bytes),
            dropped_loss: rest(|it| it.dropped_loss),
            dropped_queue: rest(|it| it.dropped_queue),
            marked: rest(|it| it.marked),
            ..*self
        };
    }
}
