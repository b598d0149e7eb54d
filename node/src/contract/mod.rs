//! How the harness drives a node, outside the shaped links.
//!
//! It starts `skewlab-node serve CONFIG` on a CN and `skewlab-node agent CONFIG` on a router, where
//! `CONFIG` is a JSON file. It writes one [`Command`] per line to standard input, and reads one
//! [`Record`] per line from standard output. A node exits when its input closes.

mod command;
mod config;
mod history;
mod jobs;
mod record;
mod timers;
mod true_time;

pub use command::*;
pub use config::*;
pub use history::*;
pub use jobs::*;
pub use record::*;
pub use timers::*;
pub use true_time::TrueTime;

/// A node refuses a configuration of any other version.
pub const VERSION: u32 = 1;

/// The TCP port on which every CN and every agent listens, at its own address.
pub const PORT: u16 = 7400;

/// The interfaces of the lab's links have this index or a higher one. Lower ones go to the loopback,
/// to the devices that tunnel modules put into every namespace, and to those that programs make.
pub const FIRST_LINK_INDEX: u32 = 100;
