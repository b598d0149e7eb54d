//! What the formulas say a measurement should be. Pure.

pub mod jobs;
pub mod views;
