//! The namespaces that hold every lab, so that nothing gets out and nothing outlives the command.
//!
//! Three processes take part. The outer one stays where the user started it. Its child is PID 1 of
//! the sandbox, and when that dies the kernel removes all the rest. The inner one does the work.

mod init;
pub mod isolate;
mod privileges;
mod signals;
pub mod worker;

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getegid, geteuid, getpgrp, pipe2, tcgetpgrp, tcsetpgrp};
use procfs::process::Stat;

use self::init::Init;
use self::signals::Reaper;
pub use self::signals::{interrupted, take_sent_signal};
use crate::error::{self, Error};
use crate::host::private::account::Account;
use crate::host::private::cover;
use crate::host::private::run_folder::RunFolder;
use crate::sys::fork::{die_with_parent, leave, split};
use crate::sys::{IDS_FOR_SYSTEMD, IN_SANDBOX, is_before_linux, mounts, proc};

static IN_FOREGROUND: AtomicBool = AtomicBool::new(false);

/// Moves the program into a sandbox. Call it once, before any thread starts.
///
/// It returns `Ok` only in the inner process, whose exit status becomes the program's. An error
/// names the cause and the remedy.
///
/// From then on Ctrl-C, SIGTERM and SIGHUP only set [`interrupted`]. A test has threads, and
/// uses [`isolate`](crate::isolate()) instead.
pub fn enter() -> error::Result<()> {
    descend().and_then(|()| signals::catch()).map_err(Error::of)
}

/// The same, but signals keep their usual effect.
pub fn enter_unguarded() -> Result<()> {
    descend()?;
    signals::unblock()
}

/// An older kernel ignores some settings that it does not know, and would then shape wrongly.
fn check_kernel() -> Result<()> {
    let system = nix::sys::utsname::uname()?;
    let release = system.release().to_string_lossy();
    ensure!(
        !is_before_linux(5, 10),
        "skewlab needs Linux 5.10 or later, and this is Linux {release}"
    );
    Ok(())
}

fn check_one_thread() -> Result<()> {
    let own = proc::read::<Stat>("self/stat")?.context("cannot read /proc")?;
    ensure!(
        own.num_threads == 1 && !is_entered(),
        "the sandbox must be entered once, before any thread starts"
    );
    Ok(())
}

fn descend() -> Result<()> {
    check_one_thread()?;
    check_kernel()?;
    let in_foreground = tcgetpgrp(std::io::stdin()) == Ok(getpgrp());
    IN_FOREGROUND.store(in_foreground, Ordering::Relaxed);
    let account = Account::look_up(geteuid(), getegid());
    privileges::unshare()?;
    signals::block()?;

    let (lifeline, held) = pipe2(OFlag::O_CLOEXEC)?;
    // SAFETY: the process was found to have one thread, and has started none since.
    if let Some(init) = unsafe { split() }? {
        let status = Reaper::of(init)?.wait()?;
        let group = tcgetpgrp(std::io::stdin());
        if in_foreground && group.is_ok_and(|group| nix::sys::signal::killpg(group, None).is_err())
        {
            // A shell in the lab took the terminal, and could not name our group to give it back.
            tcsetpgrp(std::io::stdin(), getpgrp()).ok();
        }
        leave(status);
    }
    drop(held);
    die_with_parent(&lifeline)?;
    drop(lifeline);
    let outer_proc = mounts::handle_on("/proc")?;
    let outer = |file| mounts::path_to(&outer_proc).join(file);
    let outer_id = || Some(std::fs::read_link(outer("self")).ok()?.to_str()?.to_owned());
    let has_systemd = std::fs::read(outer("1/comm")).is_ok_and(|name| name == b"systemd\n");
    let init_id = outer_id().filter(|_| has_systemd);
    mounts::mount_proc().map_err(privileges::explain)?;
    let run = RunFolder::read().context("cannot read /run")?;
    mounts::prepare().map_err(privileges::explain)?;
    cover::prepare()?;
    account.add()?;
    privileges::settle()?;
    let init = Init::open(run)?;
    // SAFETY: the child of a fork has one thread.
    if let Some(inner) = unsafe { split() }? {
        drop(outer_proc);
        leave(init.serve(inner)?);
    }
    drop(init);
    if let Some(ids) = init_id.zip(outer_id()) {
        IDS_FOR_SYSTEMD.get_or_init(|| ids.into());
    }
    IN_SANDBOX.store(true, Ordering::Relaxed);
    tracing::debug!("entered the sandbox, as user {}", geteuid());
    Ok(())
}

pub fn is_entered() -> bool {
    IN_SANDBOX.load(Ordering::Relaxed)
}

/// Whether the program had the terminal when it started.
pub fn in_foreground() -> bool {
    IN_FOREGROUND.load(Ordering::Relaxed)
}

/// Kills every process of the sandbox but PID 1 and the caller, however it detached itself.
pub fn kill_others() -> Result<()> {
    // Outside the sandbox's PID namespace, this would hit the user's other programs.
    ensure!(is_entered(), "there is no sandbox");
    match kill(Pid::from_raw(-1), Signal::SIGKILL) {
        Err(Errno::ESRCH) => Ok(()),
        killed => killed.context("cannot end the lab's processes"),
    }
}
