//! The history service in virtual time, and its files. The random fault schedules are in the
//! harness's tests, next to the checker.

mod archive;
mod damage;
mod delays;
mod failover;
mod files;
mod placement;
mod scene;
mod topics;
