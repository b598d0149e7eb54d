//! What this machine can do, and what a result must record of it.

mod capacity;
mod description;
mod doctor;

pub use self::description::{Machine, buffer_limits};
pub use self::doctor::{Finding, doctor};
pub use crate::limits::name_limit;
