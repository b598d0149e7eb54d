//! Runs experiments in a lab, stores their results, and reports and compares them.
//!
//! It names no workload but the user's own processes. Each is a [`Workload`], which brings its
//! scenario keys, driver, measures, checks and figures, and a [`Catalogue`] lists those of one program.
//!
//! Data flows one way: [`scenario`], [`plan`], [`trial`], [`results`]. From there on, [`check`],
//! [`report`] and [`compare`] read only the result folder.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod breakdown;
mod catalogue;
pub mod check;
pub mod compare;
mod expectations;
mod experiment;
pub mod explain;
pub mod figure;
pub mod plan;
pub mod processes;
pub mod report;
pub mod results;
pub mod run;
pub mod scenario;
mod status;
pub mod study;
pub mod traffic;
pub mod trial;
mod violation;
pub mod workload;

pub use self::catalogue::Catalogue;
pub use self::experiment::Experiment;
pub use self::status::{EventFailed, ProcessFailed, Status};
pub use self::violation::Violation;
pub use self::workload::Workload;
