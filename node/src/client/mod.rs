//! The commands that a user's program runs on a CN.

pub mod connection;
pub mod publish;
pub mod render;
pub mod subscribe;
pub mod view;
