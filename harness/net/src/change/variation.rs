//! Other delays than the scenario's, by which `explain` finds the critical path.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host_limits::Storage;
use crate::network::{Direction, HostId, LinkId};
use crate::shape::{Buffer, Shape};
use crate::units::{Size, Span};

/// It holds for a whole trial, on top of all other changes. Routes stay as they were planned.
#[derive(Clone, Debug, Default)]
pub struct Variation {
    pub directions: BTreeSet<Direction>,
    /// The hosts whose syncs take another time.
    pub disks: BTreeSet<HostId>,
    pub change: DelayChange,
}

/// What a latency can wait for, and a variation can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Delay {
    Link(LinkId),
    /// Of that host's modelled disk.
    Sync(HostId),
}

#[derive(Clone, Copy, Debug, Default)]
pub enum DelayChange {
    #[default]
    None,
    Plus(Duration),
    Times(f64),
}

impl Variation {
    pub(super) fn of(&self, direction: Direction, mut shape: Shape) -> Shape {
        if self.directions.contains(&direction) {
            // By default a buffer grows with the delay, and a full one would pass for more crossings.
            let bytes = shape.buffer_bytes().map(|bytes| Buffer::Bytes(Size(bytes)));
            shape.buffer = shape.buffer.or(bytes);
            shape.delay = self.change.of(&shape);
        }
        shape
    }

    pub(super) fn of_storage(&self, host: HostId, mut storage: Storage) -> Storage {
        if self.disks.contains(&host) {
            storage.sync = Some(Span(self.change.of(&storage.as_link())));
        }
        storage
    }
}

impl DelayChange {
    /// The delay that takes the place of the shape's. No delay may be less than its jitter.
    pub fn of(self, shape: &Shape) -> Duration {
        match self {
            Self::None => shape.delay,
            Self::Plus(step) => shape.delay + step,
            Self::Times(factor) => shape.delay.mul_f64(factor).max(shape.jitter),
        }
    }
}
