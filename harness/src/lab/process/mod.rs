//! The programs of a lab: where they run, and how they are stopped and measured.

mod command;
mod session;
pub mod usage;

pub(super) use command::Interiors;
pub use command::on;
pub use session::Session;
