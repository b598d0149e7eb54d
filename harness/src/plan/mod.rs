//! What a scenario would build and do. Pure: nothing here needs a namespace.

pub mod network;
pub mod shape;
