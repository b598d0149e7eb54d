//! Translates between the kernel's FUSE requests and a drive.
//!
//! The kernel passes each write on at once, and keeps the pages for later reads. It follows a write
//! under `O_SYNC` or `O_DSYNC` with an `fsync`, and `msync` too, so those need no code here. It
//! handles locks itself. `fuser` refuses `flush` and the extended attributes with `ENOSYS`, after
//! which the kernel no longer asks.

mod replies;
mod requests;

pub use self::requests::Mount;
