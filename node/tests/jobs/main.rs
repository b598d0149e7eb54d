//! The job queues in virtual time.

mod delays;
mod faults;
mod policies;
mod scene;
