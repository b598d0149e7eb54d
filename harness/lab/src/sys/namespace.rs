//! Network namespaces. Each lives as long as its handle, or a process or socket inside it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use netns_rs::NetNs;
use nix::sched::{CloneFlags, unshare};

pub struct Namespace(NetNs);

/// Takes the thread back to where it was, also after a panic.
struct WayBack(NetNs);

impl Namespace {
    /// Makes a namespace and runs `prepare` in it.
    pub fn create(prepare: impl FnOnce() -> Result<()>) -> Result<Self> {
        let _back = WayBack(current()?);
        unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
        prepare()?;
        Ok(Self(current()?))
    }

    /// Runs `work` on this thread, inside the namespace. Sockets made there stay there.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let _back = WayBack(current()?);
        self.settle_in()?;
        Ok(work())
    }

    /// Moves the calling thread here for good.
    pub fn settle_in(&self) -> Result<()> {
        self.0.enter().context("cannot enter a network namespace")
    }

    /// The inode by which `/proc` shows it.
    pub fn id(&self) -> std::io::Result<u64> {
        Ok(self.file().metadata()?.ino())
    }

    pub fn file(&self) -> &File {
        self.0.file()
    }
}

fn current() -> Result<NetNs> {
    netns_rs::get_from_path("/proc/thread-self/ns/net").context("cannot open a network namespace")
}

impl Drop for WayBack {
    fn drop(&mut self) {
        self.0
            .enter()
            .expect("a thread can return to the namespace that it came from");
    }
}
