//! What one direction of a link does to packets. It means the same under both shapers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{Rate, Share, Size};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub delay: Duration,
    pub jitter: Duration,
    pub distribution: Distribution,
    /// Whether jitter may not let a packet overtake an earlier one.
    pub keep_order: bool,
    pub loss: Loss,
    pub duplicate: Share,
    pub corrupt: Share,
    /// The share of packets that skip the delay, and so overtake those in flight.
    pub reorder: Share,
    pub rate: Option<Rate>,
    /// What may wait for the rate. Packets in flight use none of it.
    pub buffer: Option<Buffer>,
    /// The largest IP packet, in bytes.
    pub mtu: u32,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    #[default]
    Uniform,
    Normal,
    Pareto,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Independent(Share),
    /// Gilbert-Elliott: a good and a bad state, with a chance per packet to change.
    Bursty {
        to_bad: Share,
        to_good: Share,
        in_bad: Share,
        in_good: Share,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    Time(Duration),
    Bytes(Size),
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            delay: Duration::ZERO,
            jitter: Duration::ZERO,
            distribution: Distribution::Uniform,
            keep_order: true,
            loss: Loss::Independent(Share(0.0)),
            duplicate: Share(0.0),
            corrupt: Share(0.0),
            reorder: Share(0.0),
            rate: None,
            buffer: None,
            mtu: 1500,
        }
    }
}

impl Shape {
    pub fn with_delay(delay: Duration) -> Self {
        Self {
            delay,
            ..Self::default()
        }
    }
}
