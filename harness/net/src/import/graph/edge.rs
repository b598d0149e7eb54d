//! What an edge's attributes say about its link, and a node's about the hosts that attach to it.

use std::time::Duration;

use super::drawing::Attributes;
use super::geography::fibre_delay;
use super::reading::Reader;
use crate::Problem;
use crate::import::quantity::Quantity::{self, *};
use crate::shape::{self, Shape};
use crate::units::{self, Share};

impl<'a> Reader<'a> {
    /// An edge's delay, if it states one, and the rest of its shape.
    pub fn link(&mut self, edge: &'a Attributes) -> Result<(Option<Duration>, Shape), Problem> {
        self.reject_others(edge, &[Delay, RoundTrip, Jitter, Loss, Rate], "an edge");
        let duration = |nanos: f64| Duration::from_nanos(nanos.round() as u64);
        let delay = match self.read(edge, &[Delay, RoundTrip])? {
            Some(nanos) => Some(duration(nanos)),
            None => self.read(edge, &[Length])?.map(fibre_delay),
        };
        let jitter = duration(self.read(edge, &[Jitter])?.unwrap_or(0.0));
        let shape = self.loss_and_rate(edge, Rate)?;
        Ok((delay, Shape { jitter, ..shape }))
    }

    /// Shadow gives each node the speeds and the loss of the hosts that attach to it: from a host,
    /// and to it.
    pub fn access(&mut self, node: &'a Attributes) -> Result<[Shape; 2], Problem> {
        self.reject_others(node, &[RateUp, RateDown, Loss], "a node");
        let [up, down] = [RateUp, RateDown].map(|rate| self.loss_and_rate(node, rate));
        Ok([up?, down?])
    }

    fn loss_and_rate(&mut self, of: &'a Attributes, rate: Quantity) -> Result<Shape, Problem> {
        let rounded = |bits: f64| units::Rate(bits.round() as u64);
        Ok(Shape {
            loss: shape::Loss::Independent(Share(self.read(of, &[Loss])?.unwrap_or(0.0))),
            rate: self.read(of, &[rate])?.map(rounded),
            ..Shape::default()
        })
    }
}
