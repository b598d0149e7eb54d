//! Runs experiments in a lab, stores their results, and reports and compares them.
//!
//! It names no workload but the user's own processes. Each is a [`Workload`], which brings its
//! scenario keys, its drivers and its [`Output`], and a [`Registry`] lists those of one program.
//!
//! Data flows one way: [`scenario`], [`plan`], [`trial`], [`results`]. From there on, [`aggregate`],
//! [`check`], [`report`] and [`compare`] read only the result folder.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod aggregate;
pub mod breakdown;
pub mod check;
pub mod compare;
mod expectations;
mod experiment;
pub mod explain;
pub mod figure;
pub mod hunt;
pub mod inputs;
pub mod operations;
pub mod output;
pub mod plan;
pub mod processes;
mod registry;
pub mod report;
pub mod results;
pub mod run;
pub mod scenario;
pub mod seeds;
mod shrink;
mod status;
pub mod timeline;
pub mod traffic;
pub mod trial;
mod violation;
pub mod workload;

pub use self::experiment::Experiment;
pub use self::output::Output;
pub use self::registry::Registry;
pub use self::status::{EventFailed, ProcessFailed, Status};
pub use self::violation::Violation;
pub use self::workload::Workload;
