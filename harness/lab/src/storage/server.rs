//! The process that serves all disks of a lab. Each disk has a thread for requests and one for time.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use fuser::{Config, Session, SessionACL};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid, getppid};
use serde::de::DeserializeOwned;

use super::catch;
use super::device::Device;
use super::drive::{Drive, Wreck};
use super::fuse::Mount;
use super::protocol::{Disk, Late, Mounted, Order, Start, send_answer};
use crate::sys::fork::{leave, split};
use crate::sys::ipc::{self, Received};
use crate::sys::limits::name_limit;
use crate::sys::priority::{Priority, RaisedPriority, forgo_real_time};

struct Server {
    disks: HashMap<String, (Arc<Drive>, Device)>,
    /// The child that answers `sync` and `syncfs`.
    catcher: Pid,
}

/// Serves until `control` closes. The calling process must have one thread, and end afterwards.
pub fn serve(control: &OwnedFd) -> Result<()> {
    let server = match Server::start(control) {
        Ok(server) => server,
        Err(error) => return send_answer::<()>(control, Err(name_limit(error))),
    };
    let _priority = RaisedPriority::ask(Priority::Timeline);
    let plain = |answer| (answer, Vec::new());
    send_answer(control, Ok(plain(())))?;
    while let Ok((order, _)) = ipc::receive(control) {
        match order {
            Order::Set { host, disk } => send_answer(control, server.set(&host, disk).map(plain)),
            Order::Crash { host } => send_answer(control, server.crash(&host)),
            Order::Stalls => send_answer(control, server.stalls()),
        }?;
    }
    Ok(())
}

impl Server {
    fn start(control: &OwnedFd) -> Result<Self> {
        prctl::set_name(c"storage")?;
        let (start, listeners) = receive_with_file::<Start>(control)?;
        if !start.is_real_time {
            forgo_real_time();
        }
        let mounts = (0..start.disks).map(|_| receive_with_file::<Mounted>(control));
        let (mounts, devices): (Vec<_>, Vec<_>) = mounts.collect::<Result<_>>()?;

        let parent = getpid();
        // SAFETY: the process had one thread, and has started none since.
        let Some(catcher) = (unsafe { split() })? else {
            drop(devices);
            leave_on_failure(|| {
                prctl::set_pdeathsig(Signal::SIGKILL)?;
                // The server may have died before that call.
                match getppid() == parent {
                    true => catch::serve(&listeners, &mounts),
                    false => Ok(()),
                }
            });
            leave(0);
        };

        let mut disks = HashMap::new();
        for (Mounted { host, disk, .. }, device) in mounts.into_iter().zip(devices) {
            let drive = Arc::new(Drive::new(disk)?);
            let (mount, own) = (Mount(drive.clone()), device.as_fd().try_clone_to_owned()?);
            let session = Session::from_fd(mount, own, SessionACL::All, Config::default())?;
            spawn(move || Ok(session.run()?))?;
            let timed = drive.clone();
            spawn(move || timed.journal.keep_time())?;
            disks.insert(host, (drive, device.into()));
        }
        Ok(Self { disks, catcher })
    }

    fn disk(&self, host: &str) -> Result<&(Arc<Drive>, Device)> {
        (self.disks.get(host)).with_context(|| format!("{host} has no modelled disk"))
    }

    fn set(&self, host: &str, disk: Disk) -> Result<()> {
        Ok(self.disk(host)?.0.set(disk)?)
    }

    fn crash(&self, host: &str) -> Result<Received<Vec<OsString>>> {
        let (drive, device) = self.disk(host)?;
        let clone = device.open_clone()?;
        let Wreck { names, lost } = drive.crash()?;
        spawn(move || {
            drop(lost);
            Ok(())
        })?;
        Ok((names, vec![clone.into()]))
    }

    fn stalls(&self) -> Result<Received<Vec<Late>>> {
        ensure!(
            waitpid(self.catcher, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive),
            "the process that passes `sync` on to the modelled storage has died"
        );
        let drives = self.disks.values().map(|(drive, _)| drive);
        let mut stalls = Vec::from_iter(drives.flat_map(|drive| drive.journal.stalls()));
        stalls.sort_by_key(|stall| stall.start);
        Ok((stalls, Vec::new()))
    }
}

fn receive_with_file<T: DeserializeOwned>(control: &OwnedFd) -> Result<(T, OwnedFd)> {
    let (message, mut files) = ipc::receive(control)?;
    Ok((message, files.pop().context("a message has no file")?))
}

fn spawn(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    std::thread::Builder::new().spawn(|| leave_on_failure(work))?;
    Ok(())
}

/// If a part of the server fails, all of it ends. Then no program waits for it, and the lab finds out.
fn leave_on_failure(work: impl FnOnce() -> Result<()>) {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("a thread panicked"))) {
        tracing::error!("the modelled storage has failed: {:#}", name_limit(error));
        leave(1);
    }
}
