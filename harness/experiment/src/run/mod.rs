//! Running trials: drive the lab, and record what happens.

mod aliases;
mod bar;
mod batch;
mod drivers;
mod events;
pub mod exec;
mod gate;
mod labs;
pub mod live;
mod punctuality;
mod record;
mod runner;
mod running;
mod sandboxed;
mod setup;
pub mod sweep;
pub mod up;

pub use self::bar::Bar;
pub use self::labs::{Job, Labs};
pub use self::record::Attempt;
pub use self::runner::{Runner, Slot};
use self::running::Running;
pub use self::setup::build_trial;
