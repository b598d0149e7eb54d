//! What a scenario would build and do. Pure: nothing here needs a namespace.

pub mod addresses;
mod cell;
pub mod control;
pub mod duplication;
mod experiment;
pub mod history;
pub mod jobs;
pub mod names;
pub mod network;
mod prefixes;
pub mod processes;
pub mod routes;
pub mod shape;
pub mod tcp;
#[cfg(test)]
mod tests;
pub mod timeline;
mod topology;
pub mod views;

pub use cell::{Plan, random, trial_seed};
pub use experiment::Experiment;
pub use network::{MAX_HOSTS, MAX_LINKS};
