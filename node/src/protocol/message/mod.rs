//! Everything that nodes say to each other.
//!
//! The messages of the election, the jobs, the pings and the views are here, below the outbox that
//! those write to. The history service and the reports use no outbox, and keep their own.

pub mod election;
pub(super) mod jobs;
pub(super) mod ping;
pub(super) mod views;

use serde::{Deserialize, Serialize};
use skewlab_contract::{Class, Epoch};

use super::{history, report};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packet {
    /// The highest epoch that the sender has seen. A higher one than its own demotes the receiver.
    pub epoch: Epoch,
    pub message: Message,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Election(election::Message),
    View(views::Message),
    Report(report::Message),
    Jobs(jobs::Message),
    History(history::Message),
    Ping(ping::Message),
}

impl Message {
    /// Each class has a connection of its own, so that a poll never waits behind bulk data.
    pub fn class(&self) -> Class {
        match self {
            Self::Election(_) => Class::Election,
            Self::View(_) => Class::View,
            Self::Report(_) => Class::Report,
            Self::Jobs(_) => Class::Jobs,
            Self::History(_) => Class::History,
            Self::Ping(message) => message.class(),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Election(message) => message.kind(),
            Self::View(message) => message.kind(),
            Self::Report(message) => message.kind(),
            Self::Jobs(message) => message.kind(),
            Self::History(message) => message.kind(),
            Self::Ping(message) => message.kind(),
        }
    }
}

impl From<election::Message> for Message {
    fn from(message: election::Message) -> Self {
        Self::Election(message)
    }
}

impl From<views::Message> for Message {
    fn from(message: views::Message) -> Self {
        Self::View(message)
    }
}

impl From<jobs::Message> for Message {
    fn from(message: jobs::Message) -> Self {
        Self::Jobs(message)
    }
}

impl From<ping::Message> for Message {
    fn from(message: ping::Message) -> Self {
        Self::Ping(message)
    }
}

impl From<report::Message> for Message {
    fn from(message: report::Message) -> Self {
        Self::Report(message)
    }
}
