//! Describes a network: its names, units, link settings, addresses and routes, the changes that
//! can happen to it, and the importers that read one from a published file.
//!
//! Nothing here needs a namespace or a privilege, so a network can be planned, checked and shown on
//! any machine. `skewlab-lab` builds it.

pub mod addresses;
pub mod addressing;
pub mod change;
pub mod either;
pub mod host_limits;
pub mod import;
pub mod ip;
pub mod jitter;
pub mod keys;
pub mod limits;
pub mod link;
mod link_names;
pub mod name_patterns;
pub mod names;
pub mod netem;
pub mod network;
mod prefixes;
mod problem;
pub mod queue;
pub mod routes;
pub mod segments;
pub mod shape;
pub mod tcp;
pub mod topology;
pub mod trace;
pub mod trace_file;
pub mod units;
pub mod wording;
pub mod words;

pub use self::problem::{BadInput, Problem, nearest};
