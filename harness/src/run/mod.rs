//! Running trials: drive the lab, and record what happens.

mod clock;
pub mod history;
pub mod views;

pub use self::clock::Clock;
