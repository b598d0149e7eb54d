//! The result folder.

pub mod rows;
