//! Finds and signals every descendant of the calling process, while they fork and exit.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{self, Signal};
use nix::unistd::{Pid, getpgid};
use procfs::ProcError;
use procfs::process::Process;

/// How long a process may go on running although it was told to stop.
const PATIENCE: Duration = Duration::from_secs(10);

/// How long to wait for a process that is held in the kernel, by a disk or by its `vfork`. It will
/// run no more of its own code, but may be in the middle of a fork.
const PATIENCE_IF_HELD: Duration = Duration::from_millis(20);

/// What the liveliest thread of the tree is doing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Motion {
    Still,
    Held,
    Moving,
}

/// `None` for a process that has just gone.
pub fn unless_gone<T>(read: Result<T, ProcError>) -> Result<Option<T>> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(ProcError::NotFound(_) | ProcError::Incomplete(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Every descendant, parents first. Zombies are among them.
pub fn list() -> Result<Vec<Pid>> {
    walk(|_| Ok(()))
}

/// Calls `visit` with each descendant before it looks for that one's children.
fn walk(mut visit: impl FnMut(Pid) -> Result<()>) -> Result<Vec<Pid>> {
    let own = Process::myself()?.task_main_thread()?.children();
    let mut pending =
        own.context("cannot list children (the kernel needs CONFIG_PROC_CHILDREN)")?;
    let mut found = Vec::new();
    // The youngest first: it is the one that may be running away.
    while let Some(pid) = pending.pop() {
        let pid = Pid::from_raw(pid as i32);
        visit(pid)?;
        found.push(pid);
        for thread in threads(pid)? {
            pending.extend(unless_gone(thread.children())?.unwrap_or_default());
        }
    }
    Ok(found)
}

/// One at a time, because each holds a file open.
fn threads(pid: Pid) -> Result<impl Iterator<Item = procfs::process::Task>> {
    let threads = unless_gone(Process::new(pid.as_raw()).and_then(|process| process.tasks()))?;
    Ok(threads.into_iter().flatten().flatten())
}

fn motion(pid: Pid) -> Result<Motion> {
    let mut most = Motion::Still;
    for thread in threads(pid)? {
        most = most.max(match unless_gone(thread.stat())?.map(|stat| stat.state) {
            None | Some('T' | 't' | 'Z' | 'X') => Motion::Still,
            Some('D' | 'I') => Motion::Held,
            Some(_) => Motion::Moving,
        });
    }
    Ok(most)
}

fn send(pid: Pid, signal: Signal) -> Result<()> {
    match signal::kill(pid, signal) {
        Err(Errno::ESRCH) => Ok(()),
        sent => sent.with_context(|| format!("cannot send {signal} to process {pid}")),
    }
}

/// A signal to a group also reaches the child of a fork that is under way, so nothing can outrun it.
fn send_with_group(pid: Pid, signal: Signal, groups: &mut HashSet<Pid>) -> Result<()> {
    if let Ok(group) = getpgid(Some(pid))
        && group != Pid::this()
        && groups.insert(group)
    {
        send(Pid::from_raw(-group.as_raw()), signal)?;
    }
    // The kernel calls a signal to a group sent if any member got it.
    send(pid, signal)
}

/// Stops them all. Says whether that is certain, or should be done again in a moment.
pub fn pause() -> Result<bool> {
    let (start, mut before) = (Instant::now(), None);
    loop {
        let (mut most, mut groups) = (Motion::Still, HashSet::new());
        let found = walk(|pid| {
            send_with_group(pid, Signal::SIGSTOP, &mut groups)?;
            most = most.max(motion(pid)?);
            Ok(())
        })?;
        // A list that is read while it changes may have gaps, so two must agree.
        let is_whole = before.as_ref() == Some(&found);
        match most {
            Motion::Still if is_whole => return Ok(true),
            Motion::Held if is_whole && start.elapsed() > PATIENCE_IF_HELD => return Ok(false),
            // They need a core to stop on.
            _ if is_whole => std::thread::sleep(Duration::from_micros(100)),
            _ => {}
        }
        ensure!(
            start.elapsed() < PATIENCE,
            "its processes did not stop within {PATIENCE:?}"
        );
        before = Some(found);
    }
}

/// Children come first, so that no parent finds its child stopped.
pub fn resume() -> Result<()> {
    list()?
        .into_iter()
        .rev()
        .try_for_each(|pid| send(pid, Signal::SIGCONT))
}

/// Sends each one SIGTERM, once. `last_look` is called while they stand still.
pub fn terminate(last_look: impl FnOnce()) -> Result<()> {
    pause()?;
    last_look();
    list()?
        .into_iter()
        .try_for_each(|pid| send(pid, Signal::SIGTERM))?;
    resume()
}

/// When it returns, none of them will run again. `last_look` is called while they stand still.
pub fn kill(last_look: impl FnOnce()) -> Result<()> {
    // Otherwise one could see another die, and act on it. And a dying process hands its children
    // on, which a walk can miss.
    let paused = pause();
    last_look();
    let mut killed = HashSet::new();
    loop {
        let mut found = list()?;
        found.retain(|&pid| killed.insert(pid));
        if found.is_empty() {
            return paused.map(drop);
        }
        found
            .into_iter()
            .try_for_each(|pid| send(pid, Signal::SIGKILL))?;
    }
}
