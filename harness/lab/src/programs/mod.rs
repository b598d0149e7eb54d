//! The programs of a lab: where they run, and how they are stopped and measured.

mod command;
pub mod environment;
mod handle;
pub mod interiors;
mod streams;

pub use command::Command;
pub use handle::{Gate, NotRun, Process};
