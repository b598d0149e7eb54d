//! Running trials: drive the lab, and record what happens.

mod bar;
mod drivers;
mod events;
pub mod exec;
mod instant;
pub mod live;
mod partition;
mod punctuality;
mod record;
mod runner;
mod running;
pub mod sweep;

pub(crate) use self::bar::Bar;
pub use self::record::Attempt;
pub use self::runner::Runner;
pub use self::running::Running;
