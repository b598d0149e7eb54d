//! A network-emulation testbed. Data flows one way: scenario, plan, lab, run, results, then check
//! and report.

// First, so that its macros replace the standard ones in every module below.
#[macro_use]
mod console;

pub mod check;
pub mod cli;
pub mod compare;
pub mod exit;
pub mod lab;
pub mod model;
pub mod plan;
pub mod report;
pub mod results;
pub mod run;
pub mod scenario;
pub mod units;
