//! What a scenario would build and do. Nothing here needs a namespace.

mod cell;
mod describe;
mod disk;
mod parts;
mod programs;
mod seeds;
pub mod timeline;
mod variation;

pub use self::cell::Plan;
pub use self::disk::Disk;
pub use self::parts::Parts;
pub use self::programs::{Alias, Program, ProgramId};
pub use self::seeds::{random, trial_seed};
pub use self::variation::{DelayChange, Variation};
