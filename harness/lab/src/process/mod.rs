//! The programs of a lab: how they are started in a host, signalled and measured.

pub mod command;
pub mod confinement;
pub mod directory;
pub mod environment;
pub mod exec_in_host;
pub mod from_outside;
pub mod handle;
pub mod output;
mod relayed_terminal;
pub mod request;
pub mod residents;
mod streams;
pub mod supervised;
pub mod supervisor;
