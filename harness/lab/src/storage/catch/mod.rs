//! Makes `sync` and `syncfs` reach the modelled disks, since the kernel tells FUSE of neither.
//!
//! Each program gets a seccomp filter that holds those two calls, and sends the filter's listener to
//! a child of the server. That child does the sync, or lets a call that concerns no disk continue.

mod catcher;
mod filter;

pub use self::catcher::serve;
pub use self::filter::{catch_syncs, check};
