//! The lab's side of the modelled disks: it mounts them, and gives orders to their server.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use nix::mount::{MntFlags, umount2};
use serde::de::DeserializeOwned;

use super::catch;
use super::device::Device;
use super::protocol::{self, DIED, Disk, LISTENERS, Late, Mounted, Order, Start, folder};
use crate::observe::stall::{Cause, Stall};
use crate::sys::ipc::{self, Received};
use crate::sys::priority::is_real_time_allowed;

/// All modelled disks of one lab. Dropping it unmounts them, and ends their server.
pub struct Disks {
    control: Mutex<OwnedFd>,
    folders: Vec<PathBuf>,
}

/// Says whether this machine can model disks. An error names the cause and the remedy.
pub fn check_storage() -> Result<()> {
    Device::open()?;
    catch::check()
}

impl Disks {
    /// Mounts a disk at the [`folder`] of each host, which is given with its network namespace.
    /// `control` leads to a new server.
    ///
    /// Call it before any host has its private mount namespace, so that they inherit the mounts.
    pub fn start(control: OwnedFd, disks: &[(&str, &File, Disk)]) -> Result<Self> {
        check_storage()?;
        let mut started = Self {
            control: Mutex::new(control.try_clone()?),
            folders: Vec::new(),
        };
        let listeners = UnixDatagram::bind(LISTENERS)?;
        fs::set_permissions(LISTENERS, Permissions::from_mode(0o600))?;
        let start = Start {
            disks: disks.len(),
            is_real_time: is_real_time_allowed(),
        };
        ipc::send(&control, &start, &[listeners.as_fd()]).context(DIED)?;
        for &(host, network, disk) in disks {
            let mounted = Mounted {
                host: host.into(),
                network: network.metadata()?.ino(),
                disk,
            };
            let device = started.mount(host);
            let device = device.with_context(|| format!("cannot give {host} its disk"))?;
            ipc::send(&control, &mounted, &[device.as_fd()]).context(DIED)?;
        }
        protocol::receive_answer::<()>(&control)?;
        Ok(started)
    }

    fn mount(&mut self, host: &str) -> Result<Device> {
        let at = folder(host);
        fs::create_dir_all(&at)?;
        self.folders.push(at.clone());
        if let Some(all) = at.parent() {
            // Whatever the user's umask, a program that runs as another user must find its way.
            fs::set_permissions(all, Permissions::from_mode(0o755))?;
        }
        let device = Device::open()?;
        device.mount(&at)?;
        Ok(device)
    }

    /// A sync that has begun takes at most the new time from now. A disk that holds more than its new size is full.
    pub fn set(&self, host: &str, disk: Disk) -> Result<()> {
        let host = host.into();
        self.ask::<()>(&Order::Set { host, disk }).map(drop)
    }

    /// Cuts the disk's power. Call it just after SIGKILL was sent to the host's processes.
    ///
    /// Pending syncs fail. When this returns, the mount shows only what was durable, and whatever
    /// was open below its root has become stale.
    pub fn crash(&self, host: &str) -> Result<()> {
        let (names, mut files) = self.ask::<Vec<OsString>>(&Order::Crash { host: host.into() })?;
        let device = Device::from(files.pop().context("an answer has no device")?);
        let expired = names.iter().try_for_each(|name| device.expire_name(name));
        (expired.and_then(|()| device.expire_root()))
            .with_context(|| format!("cannot clear the kernel's cache of the disk of {host}"))?;
        drop(device);

        // The first to look a name up again frees all the pages that were cached below it. That can
        // take a while, so it is best not left to the event loop or to a restarted program.
        let root = folder(host);
        std::thread::Builder::new().spawn(move || {
            for name in names {
                fs::symlink_metadata(root.join(name)).ok();
            }
        })?;
        Ok(())
    }

    /// All times so far at which the machine made a sync complete late. It fails if the server has.
    pub fn stalls(&self) -> Result<Vec<Stall>> {
        let (all, _) = self.ask::<Vec<Late>>(&Order::Stalls)?;
        let stall = |Late { start, end, delay }| Stall {
            start,
            end,
            delay,
            cause: Cause::Outside,
        };
        Ok(all.into_iter().map(stall).collect())
    }

    fn ask<T: DeserializeOwned>(&self, order: &Order) -> Result<Received<T>> {
        let control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
        ipc::send(&*control, order, &[]).context(DIED)?;
        protocol::receive_answer(&control)
    }
}

impl Drop for Disks {
    fn drop(&mut self) {
        // What this misses goes with the sandbox.
        fs::remove_file(LISTENERS).ok();
        for folder in &self.folders {
            umount2(folder, MntFlags::MNT_DETACH).ok();
            fs::remove_dir(folder).ok();
        }
    }
}
