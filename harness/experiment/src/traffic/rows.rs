//! The rows of what was seen on the wire. A count is empty where packets went unseen.

use serde::{Deserialize, Serialize};

use crate::results::rows::TrialId;

crate::row_of! {
    FlowRow => "flows.csv",
    SeriesRow => "series.csv",
    PacketRow => "packets.csv",
}

/// What one host sent to another from the trial's start on, by one protocol and for one service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowRow {
    pub trial: TrialId,
    pub from: String,
    /// An address, where it is no one host's.
    pub to: String,
    pub protocol: String,
    pub port: Option<u16>,
    pub packets: Option<u64>,
    pub bytes: Option<u64>,
    pub payload_bytes: Option<u64>,
    pub retransmitted_bytes: Option<u64>,
    pub connections: Option<u64>,
}

/// One direction of a link, for one interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesRow {
    pub trial: TrialId,
    /// When the interval began.
    pub at_ms: f64,
    pub from: String,
    pub to: String,
    pub packets: Option<u64>,
    pub bytes: Option<u64>,
    pub dropped_loss: Option<u64>,
    pub dropped_queue: Option<u64>,
    pub dropped_host: Option<u64>,
    pub queue_ms: Option<f64>,
    pub length_ms: f64,
    /// The link's own, if it has one.
    pub name: Option<String>,
}

/// One packet, or one batch of TCP segments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PacketRow {
    pub trial: TrialId,
    pub sent_ms: f64,
    pub received_ms: Option<f64>,
    pub from: String,
    pub to: String,
    pub protocol: String,
    pub port: Option<u16>,
    pub packets: u64,
    pub payload_bytes: u64,
    pub retransmitted_bytes: u64,
    pub flag: Option<String>,
}
