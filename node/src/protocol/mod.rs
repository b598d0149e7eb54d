//! State machines with no I/O, clock or ambient randomness.
//!
//! [`node::Node`] composes those of a CN, and `agent` is a router's. A driver gives them the time
//! and what happened, and carries out each [`outbox::Output`] that they return.
//!
//! The protocols `election`, `views`, `jobs` and `history` do not import each other. Those that
//! choose by delay read `round_trips`, which `pinger` measures.

pub mod address;
pub(crate) mod agent;
pub mod archived;
mod content;
mod context;
pub mod durable;
mod election;
mod encoded;
pub mod history;
mod jobs;
pub mod message;
pub mod node;
pub mod outbox;
mod pinger;
pub mod report;
mod round_trips;
pub mod standing;
pub mod time;
pub mod views;
