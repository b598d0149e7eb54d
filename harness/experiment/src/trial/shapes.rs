//! The links' settings as the scenario has them, apart from what `explain` does to a delay.

use std::collections::BTreeSet;

use skewlab_lab::trial::LinkChange;
use skewlab_net::network::{Direction, LinkId};
use skewlab_net::shape::{Buffer, Shape};
use skewlab_net::units::Size;

use crate::plan::{Plan, Variation};

pub struct Shapes {
    /// By direction.
    present: Vec<Shape>,
    variation: Variation,
    /// The links whose delay an event has changed.
    pub moved: BTreeSet<LinkId>,
}

impl Shapes {
    pub fn of(plan: &Plan) -> Self {
        Self {
            present: plan
                .network
                .directions()
                .map(|d| *plan.network.shape(d))
                .collect(),
            variation: plan.variation.clone().unwrap_or_default(),
            moved: BTreeSet::new(),
        }
    }

    pub fn of_link(&self, link: LinkId) -> [Shape; 2] {
        Direction::both(link).map(|direction| self.present[direction.index()])
    }

    /// Takes a direction's new shape, and gives what the lab must do for it.
    pub fn change(&mut self, direction: Direction, mut shape: Shape) -> LinkChange {
        if std::mem::replace(&mut self.present[direction.index()], shape).delay != shape.delay {
            self.moved.insert(direction.link);
        }
        if self.variation.directions.contains(&direction) {
            // By default a buffer grows with the delay, and a full one would pass for more crossings.
            shape.buffer = shape
                .buffer
                .or(shape.buffer_bytes().map(|bytes| Buffer::Bytes(Size(bytes))));
            shape.delay = self.variation.change.of(&shape);
        }
        LinkChange::Shape(direction, shape)
    }
}
