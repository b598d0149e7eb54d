//! The process that answers the calls that the filters hold. It uses the disks as any program does.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use libc::{seccomp_notif, seccomp_notif_resp};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use procfs::process::Stat;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::filter::SYNC;
use crate::storage::protocol::{COUNT_WRITEBACKS, Mounted, SYNC_ALL, folder};
use crate::sys::moment::Moment;
use crate::sys::priority::{Priority, RaisedPriority};
use crate::sys::{ipc, proc};

/// Each round lets the server take as many writes as the kernel queues at once. The limit is for
/// programs that keep more writes coming.
const MOST_ROUNDS: usize = 256;

/// A disk, and the two ways in which a call can mean it.
struct Target {
    root: PathBuf,
    network: u64,
    device: (u32, u32),
}

/// Takes listeners from `socket`, and answers each call on a thread of its own.
pub fn serve(socket: &OwnedFd, mounts: &[Mounted]) -> Result<()> {
    let _priority = RaisedPriority::ask(Priority::Timeline);
    let target = |mounted: &Mounted| {
        let root = folder(&mounted.host);
        Ok(Target {
            device: device_of(&root)?,
            network: mounted.network,
            root,
        })
    };
    let targets: Arc<[Target]> = mounts.iter().map(target).collect::<Result<_>>()?;
    let mut listeners: Vec<Arc<OwnedFd>> = Vec::new();
    loop {
        let all = listeners.iter().map(AsFd::as_fd).chain([socket.as_fd()]);
        let mut all = Vec::from_iter(all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        match poll(&mut all, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        let began = Moment::now();
        let events = all
            .iter()
            .map(|it| it.revents().unwrap_or(PollFlags::empty()));
        let events = Vec::from_iter(events);

        for (listener, events) in listeners.iter().zip(&events) {
            if events.contains(PollFlags::POLLIN)
                && let Some(call) = receive(listener)?
            {
                let (listener, targets) = (listener.clone(), targets.clone());
                std::thread::Builder::new().spawn(move || {
                    let _priority = RaisedPriority::ask(Priority::Timeline);
                    respond(&listener, call.id, carry_out(&call, began, &targets));
                })?;
            }
        }
        // A listener hangs up once the last process with its filter has ended.
        let mut events = events.into_iter();
        listeners.retain(|_| {
            !events
                .next()
                .is_some_and(|it| it.contains(PollFlags::POLLHUP))
        });
        if events.any(|it| it.contains(PollFlags::POLLIN)) {
            let ((), new) = ipc::receive(socket)?;
            listeners.extend(new.into_iter().map(Arc::new));
        }
    }
}

/// Gives the call's result, or nothing if the kernel is to carry it out.
fn carry_out(call: &seccomp_notif, began: Moment, targets: &[Target]) -> Option<nix::Result<()>> {
    // A program may have made a network namespace of its own, and still belongs to its ancestors' host.
    let of_host = || {
        let parent = |id: &i32| Some(proc::read::<Stat>(&format!("{id}/stat")).ok()??.ppid);
        std::iter::successors(Some(call.pid as i32), parent).find_map(|id| {
            let network = fs::metadata(format!("/proc/{id}/ns/net")).ok()?;
            targets.iter().find(|it| it.network == network.ino())
        })
    };
    if SYNC.contains(&(call.data.nr as u32)) {
        return Some(sync(&of_host()?.root, began));
    }
    let file = format!("/proc/{}/fd/{}", call.pid, call.data.args[0] as i32);
    match device_of(file.as_ref()) {
        Ok(device) => {
            let target = targets.iter().find(|it| it.device == device)?;
            Some(sync(&target.root, began))
        }
        // A process can hide its descriptors from us. It may have meant its host's disk, or another.
        Err(rustix::io::Errno::ACCESS) => sync(&of_host()?.root, began).err().map(Err),
        Err(_) => None,
    }
}

/// This asks no file system's server, which might be slow to answer.
fn device_of(path: &Path) -> rustix::io::Result<(u32, u32)> {
    let found = statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    Ok((found.stx_dev_major, found.stx_dev_minor))
}

fn sync(root: &Path, began: Moment) -> nix::Result<()> {
    let root = File::open(root).map_err(|error| Errno::try_from(error).unwrap_or(Errno::EIO))?;
    // The kernel now sends the dirty pages of all mappings, but does not wait until they arrive.
    // Requests are served in order, so they have arrived once none comes between two of ours.
    let written_back = nix::unistd::syncfs(&root);
    // SAFETY: this request has no argument.
    let count = || Errno::result(unsafe { libc::ioctl(root.as_raw_fd(), COUNT_WRITEBACKS, 0) });
    let mut last = count()?;
    for _ in 0..MOST_ROUNDS {
        if std::mem::replace(&mut last, count()?) == last {
            break;
        }
    }
    // SAFETY: the call reads one `u64`, which outlives it.
    Errno::result(unsafe { libc::ioctl(root.as_raw_fd(), SYNC_ALL, &raw const began.0) })?;
    written_back
}

/// Gives nothing if the caller has been interrupted or killed meanwhile.
fn receive(listener: &OwnedFd) -> nix::Result<Option<seccomp_notif>> {
    // SAFETY: the structure holds only numbers, and the kernel wants it zeroed.
    let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
    let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
    // SAFETY: the request's number gives the structure's size, and the kernel writes no more.
    match Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw mut call) }) {
        Err(Errno::ENOENT | Errno::EINTR) => Ok(None),
        received => received.map(|_| Some(call)),
    }
}

fn respond(listener: &OwnedFd, id: u64, result: Option<nix::Result<()>>) {
    let (error, flags) = match result {
        Some(Ok(())) => (0, 0),
        Some(Err(errno)) => (-(errno as i32), 0),
        None => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let response = seccomp_notif_resp {
        id,
        val: 0,
        error,
        flags,
    };
    let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: the kernel only reads the structure. The call fails only if the caller has gone.
    unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw const response) };
}
