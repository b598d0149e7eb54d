//! The commands that a user's program runs on a CN.

pub mod connection;
pub mod render;
pub mod view;
