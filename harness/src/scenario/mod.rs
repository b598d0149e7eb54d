//! Scenarios: parsing, importing and validation.

pub mod builtin;
pub mod import;
pub mod load;
mod problem;
pub mod tables;

pub use problem::{Problem, nearest};
