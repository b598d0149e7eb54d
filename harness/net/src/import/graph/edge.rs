//! What an edge's attributes say about its link, and a node's about the hosts that attach to it.

use std::time::Duration;

use super::drawing::Attributes;
use super::geography::fibre_delay;
use super::reading::Reader;
use crate::Problem;
use crate::import::quantity::Quantity;
use crate::import::quantity::Quantity::{Delay, Jitter, Length, Loss, RateDown, RateUp, RoundTrip};
use crate::units::{Rate, Share};

#[derive(Clone, Copy, Debug)]
pub struct Stated {
    pub delay: Option<Duration>,
    pub jitter: Duration,
    pub loss: Share,
    pub rate: Option<Rate>,
}

/// Shadow gives each node the speeds and the loss of the hosts that attach to it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Access {
    /// From the host, and to it.
    pub rates: [Option<Rate>; 2],
    pub loss: Share,
}

impl Stated {
    pub fn read<'a>(reader: &mut Reader<'a>, edge: &'a Attributes) -> Result<Self, Problem> {
        let used = [Delay, RoundTrip, Jitter, Loss, Quantity::Rate];
        reader.reject_others(edge, &used, "an edge");
        let delay = match reader.read(edge, &[Delay, RoundTrip])? {
            Some(nanos) => Some(duration(nanos)),
            None => reader.read(edge, &[Length])?.map(fibre_delay),
        };
        Ok(Self {
            delay,
            jitter: duration(reader.read(edge, &[Jitter])?.unwrap_or(0.0)),
            loss: Share(reader.read(edge, &[Loss])?.unwrap_or(0.0)),
            rate: reader.read(edge, &[Quantity::Rate])?.map(rate),
        })
    }
}

impl Access {
    pub fn read<'a>(reader: &mut Reader<'a>, node: &'a Attributes) -> Result<Self, Problem> {
        reader.reject_others(node, &[RateUp, RateDown, Loss], "a node");
        let rates = [
            reader.read(node, &[RateUp])?,
            reader.read(node, &[RateDown])?,
        ];
        Ok(Self {
            rates: rates.map(|bits| bits.map(rate)),
            loss: Share(reader.read(node, &[Loss])?.unwrap_or(0.0)),
        })
    }
}

fn duration(nanos: f64) -> Duration {
    Duration::from_nanos(nanos.round() as u64)
}

fn rate(bits: f64) -> Rate {
    Rate(bits.round() as u64)
}
