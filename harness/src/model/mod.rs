//! What the formulas say a measurement should be. Pure.

pub mod views;
