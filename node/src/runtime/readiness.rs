//! Waiting on descriptors that tokio has no type for.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Watches a duplicate of the descriptor, which is ready whenever the original is.
pub fn watch(fd: &impl AsFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    let duplicate = fd.as_fd().try_clone_to_owned()?;
    // SAFETY: the `AsyncFd` owns the duplicate, which nothing else can close or replace.
    Ok(unsafe { AsyncFd::register_with_interest(duplicate, interest) }?)
}
