//! The job queues in virtual time.

mod faults;
mod policies;
mod scene;
