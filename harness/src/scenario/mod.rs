//! Scenarios: parsing, importing and validation.

mod problem;

pub use problem::{Problem, nearest};
