//! What the runtime and the simulator do alike when they drive the state machines.

pub mod clock;
pub mod frame;
pub mod journal;
