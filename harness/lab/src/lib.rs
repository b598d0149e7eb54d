//! Runs real programs and sockets on an emulated network, from an ordinary `#[test]`.
//!
//! Each host of a [`Lab`] is a Linux network namespace, and each link can delay, limit, lose and be
//! cut. Nothing is simulated: the code under test uses the kernel's own TCP, in real time.
//!
//! The key decision is that a lab lives in a sandbox of processes, and never in the test runner.
//! [`isolate()`] runs a test's body in a copy of the test program, which has namespaces of its own.
//! So a test needs no root, tests run in parallel, and however one ends, the kernel removes all
//! that it has made.
//!
//! ```
//! use std::net::UdpSocket;
//!
//! use skewlab_lab::{Lab, Result, isolate};
//!
//! # fn main() -> Result<()> {
//! isolate(|| -> Result<()> {
//!     let lab = Lab::builder()
//!         .hosts(["a", "b"])
//!         .link("a", "b", "delay=10ms")
//!         .build()?;
//!     let server = lab.enter("b", || UdpSocket::bind("b:7"))??;
//!     let client = lab.enter("a", || UdpSocket::bind("a:0"))??;
//!     client.send_to(b"hello", "b:7")?;
//!     assert_eq!(server.recv(&mut [0; 16])?, 5);
//!     Ok(())
//! })
//! # }
//! ```
//!
//! The crate's root has all that a test needs. With the feature `tokio`, a host also runs tasks.
//! The module [`runner`] is for a program that runs trials, as `skewlab` does.
//!
//! The crate prints nothing of its own. It tells what it is doing through `tracing`.

#![allow(unsafe_code)]
#![deny(missing_docs, clippy::print_stdout, clippy::print_stderr)]

mod api;
mod doctor;
mod error;
mod health;
mod host;
mod link;
mod observe;
mod process;
pub mod runner;
mod sandbox;
mod shaper;
mod storage;
mod sys;

pub use skewlab_net::Problem;
pub use skewlab_net::addressing::Ip;
#[cfg(feature = "tokio")]
pub use tokio;

pub use self::api::{Builder, Lab, NamedLink, Settings, ToHost};
pub use self::error::{Error, Result};
pub use self::health::Verdict;
pub use self::observe::counters::Counters;
pub use self::observe::stall::Cause;
pub use self::process::command::Command;
pub use self::process::handle::Process;
pub use self::sandbox::isolate::{Outcome, isolate};
pub use self::shaper::Shaper;
pub use self::shaper::choice::ShaperChoice;
