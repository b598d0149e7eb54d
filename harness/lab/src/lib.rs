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
//! The modules are for a program that runs trials, as `skewlab` does: it calls [`sandbox::enter`]
//! once, and then for each trial [`Lab::build`], [`health::Watch::start`], its processes and
//! events, [`health::Watch::finish`] and [`Lab::finish`].
//!
//! The crate prints nothing of its own. It tells what it is doing through `tracing`.

#![allow(unsafe_code)]
#![deny(missing_docs, clippy::print_stdout, clippy::print_stderr)]

pub mod health;
pub mod machine;
pub mod process;
pub mod sandbox;
pub mod trial;

mod announcements;
mod batch;
mod builtin;
mod capture;
mod checksums;
mod choice;
mod congestion;
mod counters;
mod datagram;
mod discovery;
mod ends;
mod error;
mod forwarding;
mod headers;
mod hosts;
mod interface;
mod isolate;
mod lab;
mod lateness;
mod limits;
mod moment;
mod monitor;
mod namespace;
mod netem;
mod netlink;
mod observer;
mod offload;
mod order;
#[cfg(feature = "tokio")]
mod panics;
mod partition;
mod priority;
mod probe;
mod programs;
mod refusals;
mod resolver;
mod ring;
mod settings;
mod shaping;
mod sieve;
mod stall;
mod upkeep;
mod vlan;
mod wall_clock;
mod wire;

/// Networks as data: ids, link settings, addresses and routes.
pub use skewlab_net as net;
pub use skewlab_net::addressing::Ip;
#[cfg(feature = "tokio")]
pub use tokio;

pub use self::choice::ShaperChoice;
pub use self::counters::Counters;
pub use self::error::{Error, Result};
pub use self::isolate::{Outcome, isolate};
pub use self::lab::{Builder, Lab, NamedLink, ToHost};
pub use self::monitor::Verdict;
pub use self::programs::{Command, Process};
pub use self::shaping::Shaper;
pub use self::stall::Cause;
