//! skewlab's own node: the control node (CN), the router agent, and their client commands.

pub mod cli;
pub mod contract;
pub mod protocol;
