//! Finds and signals every descendant of the calling process, while they fork and exit.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::sys::signal::{self, Signal};
use nix::unistd::{Pid, getpgid};
use procfs::ProcError;
use procfs::process::Process;

use super::APPARMOR_SIGNALS;

/// How long a process may go on running although it was told to stop.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// How long to wait for a process that is held in the kernel, by a disk or by its `vfork`. It will
/// run no more of its own code, but may be in the middle of a fork.
const PATIENCE_IF_HELD: Duration = Duration::from_millis(2);

/// If this many orphans come during a pause, something is running away.
const ORPHANS_BEFORE_CHASE: usize = 3;

/// A chase sweeps at most this often between two passes, each time from so many of the youngest.
const SWEEPS: usize = 100;
const YOUNGEST: usize = 4;

/// What the liveliest thread of the tree is doing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Motion {
    Still,
    Held,
    Moving,
}

/// `None` for a process that has just gone.
fn unless_gone<T>(read: Result<T, ProcError>) -> Result<Option<T>> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(ProcError::NotFound(_) | ProcError::Incomplete(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Every descendant, parents first. Zombies are among them.
pub fn list() -> Result<Vec<Pid>> {
    walk(|_| Ok(true))
}

fn own_children() -> Result<Vec<u32>> {
    let own = Process::myself()?.task_main_thread()?.children();
    own.context("cannot list children (the kernel needs CONFIG_PROC_CHILDREN)")
}

/// Calls `visit` with each descendant, and then looks for that one's children if it says so.
fn walk(visit: impl FnMut(Pid) -> Result<bool>) -> Result<Vec<Pid>> {
    walk_from(own_children()?, visit)
}

fn walk_from(
    mut pending: Vec<u32>,
    mut visit: impl FnMut(Pid) -> Result<bool>,
) -> Result<Vec<Pid>> {
    let mut found = Vec::new();
    // The youngest first: it is the one that may be running away.
    while let Some(pid) = pending.pop() {
        let pid = Pid::from_raw(pid as i32);
        found.push(pid);
        if visit(pid)? {
            for thread in threads(pid)? {
                pending.extend(unless_gone(thread.children())?.unwrap_or_default());
            }
        }
    }
    Ok(found)
}

/// One at a time, because each holds a file open.
fn threads(pid: Pid) -> Result<impl Iterator<Item = procfs::process::Task>> {
    let threads = unless_gone(Process::new(pid.as_raw()).and_then(|process| process.tasks()))?;
    Ok(threads.into_iter().flatten().flatten())
}

fn motions(pid: Pid) -> Result<Vec<(i32, Motion)>> {
    let of = |thread: procfs::process::Task| {
        let motion = match unless_gone(thread.stat())?.map(|stat| stat.state) {
            None | Some('T' | 't' | 'Z' | 'X') => Motion::Still,
            Some('D' | 'I') => Motion::Held,
            Some(_) => Motion::Moving,
        };
        Ok((thread.tid, motion))
    };
    threads(pid)?.map(of).collect()
}

fn liveliest(motions: &[(i32, Motion)]) -> Motion {
    motions.iter().map(|it| it.1).max().unwrap_or(Motion::Still)
}

/// What a process does that has been sent SIGSTOP. If the kernel gave that to a thread which is held,
/// as by a sync, the others are told too.
pub fn follow_stop(pid: Pid) -> Result<Motion> {
    let motions = motions(pid)?;
    let is_held = motions.iter().any(|it| it.1 == Motion::Held);
    for (thread, _) in motions
        .iter()
        .filter(|it| is_held && it.1 == Motion::Moving)
    {
        // SAFETY: the call takes only numbers. It fails only if the thread has gone.
        unsafe { libc::syscall(libc::SYS_tgkill, pid.as_raw(), *thread, libc::SIGSTOP) };
    }
    Ok(liveliest(&motions))
}

pub fn send(pid: Pid, signal: Signal) -> Result<()> {
    match signal::kill(pid, signal) {
        Err(Errno::ESRCH) => Ok(()),
        // Of all that can forbid a signal, only a security module gives this error.
        Err(Errno::EACCES) => bail!("cannot send {signal} to process {pid}. {APPARMOR_SIGNALS}"),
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

/// Signals a process's group once, as a terminal would.
pub fn signal_group(pid: Pid, signal: Signal) -> Result<()> {
    send(Pid::from_raw(-getpgid(Some(pid))?.as_raw()), signal)
}

/// Signals these children and all below them, each with its group. Gives them, parents first.
fn sweep(children: Vec<u32>, signal: Signal) -> Result<Vec<Pid>> {
    let mut groups = HashSet::new();
    walk_from(children, |pid| {
        send_with_group(pid, signal, &mut groups).map(|()| true)
    })
}

/// Signals the youngest orphans and their descendants until no new ones come. A process that forks
/// and exits over and over is seldom an orphan before it exits, and its zombies slow a whole walk.
fn chase(signal: Signal) -> Result<()> {
    let mut before = None;
    for _ in 0..SWEEPS {
        let orphans = own_children()?;
        let youngest = &orphans[orphans.len().saturating_sub(YOUNGEST)..];
        sweep(youngest.to_vec(), signal)?;
        if before.replace(orphans.len()) == Some(orphans.len()) {
            break;
        }
    }
    Ok(())
}

/// Stops them all. Says whether that is certain, or should be done again in a moment.
///
/// A parent stands still before its children are touched. A shell that saw a child stop would give
/// it up, and `su` would stop itself.
pub fn pause() -> Result<bool> {
    let (start, mut before) = (Instant::now(), None);
    let at_first = own_children()?.len();
    let mut orphans = at_first;
    loop {
        let is_chasing = orphans >= at_first + ORPHANS_BEFORE_CHASE;
        if is_chasing {
            chase(Signal::SIGSTOP)?;
        }
        let (mut most, mut groups) = (Motion::Still, HashSet::new());
        let found = walk(|pid| {
            match is_chasing {
                true => send_with_group(pid, Signal::SIGSTOP, &mut groups)?,
                false => send(pid, Signal::SIGSTOP)?,
            }
            let motion = follow_stop(pid)?;
            most = most.max(motion);
            Ok(motion != Motion::Moving)
        })?;
        let now = own_children()?.len();
        let is_steady = std::mem::replace(&mut orphans, now) == now;
        // A list that is read while it changes may have gaps, so two must agree.
        let is_whole = is_steady && before.as_ref() == Some(&found);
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

/// Resumes only those that are stopped. A parent is told that its child was, and may stop in turn.
pub fn resume_stragglers() -> Result<()> {
    for pid in list()?.into_iter().rev() {
        if liveliest(&motions(pid)?) == Motion::Still {
            send(pid, Signal::SIGCONT)?;
        }
    }
    Ok(())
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

/// When it returns, none of them will run again. `last_look` is called before they die.
pub fn kill(last_look: impl FnOnce()) -> Result<()> {
    // Otherwise one could see another die, and act on it.
    let stopped = sweep(own_children()?, Signal::SIGSTOP)?;
    last_look();
    // Children first, because the kernel wakes a stopped group that loses its parent.
    stopped
        .iter()
        .rev()
        .try_for_each(|&pid| send(pid, Signal::SIGKILL))?;
    let mut known: HashSet<_> = stopped.into_iter().collect();
    // A dying process hands its children on, which one walk can miss.
    let mut quiet_sweeps = 0;
    while quiet_sweeps < 2 {
        let count = known.len();
        known.extend(sweep(own_children()?, Signal::SIGKILL)?);
        quiet_sweeps = if known.len() == count {
            quiet_sweeps + 1
        } else {
            chase(Signal::SIGKILL)?;
            0
        };
    }
    Ok(())
}
