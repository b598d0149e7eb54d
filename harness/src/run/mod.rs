//! Running trials: drive the lab, and record what happens.

mod clock;
mod director;
pub mod exec;
mod folders;
pub mod history;
mod jobs;
mod messages;
pub mod nodes;
mod partition;
mod performance;
mod processes;
mod punctuality;
mod runner;
mod stage;
pub mod sweep;
mod trial;
mod usage;
pub mod views;
mod workload;

pub use self::clock::Clock;
pub use self::performance::{Performance, Purpose};
pub use self::runner::{Attempt, Runner};
pub use self::stage::Stage;
pub use self::workload::{Applied, Progress, Workload};
