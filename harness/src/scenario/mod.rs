//! Scenarios: parsing, importing and validation.

pub mod import;
mod problem;

pub use problem::{Problem, nearest};
