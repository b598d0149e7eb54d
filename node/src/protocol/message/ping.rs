//! How CNs measure the round trips between them.

use serde::{Deserialize, Serialize};
use skewlab_contract::Class;

use crate::protocol::round_trips::Row;
use crate::protocol::time::Instant;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Ping(Ping),
    /// The ping, sent back at once with what the receiver has measured itself.
    Pong(Ping, Row),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ping {
    /// That of the protocol which needs the measurement, and so is charged with it.
    pub class: Class,
    /// A restart begins a new clock, on which an earlier `sent` means nothing.
    pub incarnation: u64,
    pub sent: Instant,
}

impl Message {
    pub fn class(&self) -> Class {
        let (Self::Ping(ping) | Self::Pong(ping, _)) = self;
        ping.class
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Ping(_) => "ping",
            Self::Pong(..) => "pong",
        }
    }
}
