//! What a lab, its storage server and the server's child tell each other, and where they meet.

use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sys::ipc::{self, Received};
use crate::sys::moment::Moment;
use crate::sys::mounts::PRIVATE;

/// A process sends its seccomp listener here. The socket exists only while a lab has disks.
pub const LISTENERS: &str = "/run/skewlab/syncs";

/// An `ioctl` on a disk's root, which returns a number that changes with each write of mapped pages.
pub const COUNT_WRITEBACKS: libc::Ioctl = libc::_IO(IOCTL_TYPE, 1);
/// An `ioctl` on a disk's root, which syncs the whole disk. It takes the [`Moment`] when that began.
pub const SYNC_ALL: libc::Ioctl = libc::_IOW::<u64>(IOCTL_TYPE, 2);
const IOCTL_TYPE: u32 = 0xd5;

/// The settings of a host's modelled disk.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Disk {
    /// How long each sync takes.
    pub sync: Duration,
    /// In bytes. Without it, the disk holds half of the machine's memory, as a tmpfs does.
    pub size: Option<u64>,
}

/// The first message, which comes with the socket at [`LISTENERS`]. A [`Mounted`] for each disk
/// follows, and then the server answers `()`.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub disks: usize,
    /// Whether the lab uses real-time priority.
    pub is_real_time: bool,
}

/// It comes with the mount's device.
#[derive(Serialize, Deserialize)]
pub struct Mounted {
    pub host: String,
    /// The inode number of the host's network namespace.
    pub network: u64,
    pub disk: Disk,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The answer is `()`.
    Set { host: String, disk: Disk },
    /// The answer is the names that the root had, with a clone of the device to expire them through.
    Crash { host: String },
    /// The answer is a list of [`Late`].
    Stalls,
}

/// A stretch of time in which syncs completed late.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Late {
    pub start: Moment,
    pub end: Moment,
    /// The most by which one of the syncs was late.
    pub delay: Duration,
}

/// Where a host's modelled disk is mounted. Every host sees it there.
pub fn folder(host: &str) -> PathBuf {
    Path::new(PRIVATE).join("disks").join(host)
}

/// Some answers are longer than a message, so each travels in a file.
pub fn send_answer<T: Serialize>(socket: &OwnedFd, answer: Result<Received<T>>) -> Result<()> {
    let (answer, files) = match answer {
        Ok((answer, files)) => (Ok(answer), files),
        Err(error) => (Err(format!("{error:#}")), Vec::new()),
    };
    let mut text = File::from(memfd_create("answer", MemfdFlags::CLOEXEC)?);
    text.write_all(&serde_json::to_vec(&answer)?)?;
    text.rewind()?;
    let files = Vec::from_iter(files.iter().map(AsFd::as_fd).chain([text.as_fd()]));
    ipc::send(socket, &(), &files)
}

pub fn receive_answer<T: DeserializeOwned>(socket: &OwnedFd) -> Result<Received<T>> {
    let ((), mut files) = ipc::receive(socket).context(DIED)?;
    let text = File::from(files.pop().context("an answer has no text")?);
    let answer: Result<T, String> = serde_json::from_reader(BufReader::new(text))?;
    Ok((answer.map_err(|why| anyhow!(why))?, files))
}

pub const DIED: &str = "the server of the modelled storage has died";
