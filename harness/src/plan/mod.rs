//! What a scenario would build and do. Pure: nothing here needs a namespace.

pub mod addresses;
pub mod network;
mod prefixes;
pub mod routes;
pub mod shape;
pub mod tcp;

pub use network::{MAX_HOSTS, MAX_LINKS};
