//! Turns Ctrl-C and its kin into a request to stop.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use anyhow::Result;
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use nix::unistd::Pid;

const STOPS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static SENT: AtomicI32 = AtomicI32::new(0);

/// Whether Ctrl-C, SIGTERM or SIGHUP has asked the program to stop.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// The last request to stop, unless it was Ctrl-C, which the terminal gives to the whole group.
pub fn take_sent_signal() -> Option<Signal> {
    Signal::try_from(SENT.swap(0, Ordering::Relaxed)).ok()
}

fn supervised() -> SigSet {
    // With SIGTTOU blocked, a process may take the terminal back from the background.
    let others = [Signal::SIGCHLD, Signal::SIGTTOU];
    STOPS.into_iter().chain(others).collect()
}

/// Holds signals back until each process is ready for them.
pub fn block() -> Result<()> {
    // SAFETY: the default action runs no code of ours. An inherited "ignore" would hide exits.
    unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    Ok(supervised().thread_block()?)
}

/// Passes signals on to `child` and reaps orphans, until `child` ends. Gives its exit status.
pub fn supervise(child: Pid) -> i32 {
    loop {
        // SAFETY: all zeros are a valid `siginfo_t`, and both pointers outlive the call.
        let (number, info) = unsafe {
            let mut info = std::mem::zeroed();
            (libc::sigwaitinfo(supervised().as_ref(), &mut info), info)
        };
        match Signal::try_from(number) {
            Ok(Signal::SIGCHLD) => {
                if let Some(status) = reap(child) {
                    return status;
                }
            }
            Ok(signal) if STOPS.contains(&signal) && !is_ctrl_c(&info) => {
                signal::kill(child, signal).ok();
            }
            _ => {}
        }
    }
}

fn reap(child: Pid) -> Option<i32> {
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. nix's wrapper fails on real-time signals.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            ..=0 => return None,
            pid if pid != child.as_raw() => {}
            _ if libc::WIFEXITED(status) => return Some(libc::WEXITSTATUS(status)),
            _ => return Some(128 + libc::WTERMSIG(status)),
        }
    }
}

fn is_ctrl_c(info: &libc::siginfo_t) -> bool {
    info.si_signo == libc::SIGINT && info.si_code == libc::SI_KERNEL
}

extern "C" fn note(number: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    INTERRUPTED.store(true, Ordering::Relaxed);
    // SAFETY: with SA_SIGINFO the kernel passes a valid pointer.
    if !is_ctrl_c(unsafe { &*info }) {
        SENT.store(number, Ordering::Relaxed);
    }
}

pub fn catch() -> Result<()> {
    let flags = SaFlags::SA_RESTART;
    let action = SigAction::new(SigHandler::SigAction(note), flags, SigSet::empty());
    for stop in STOPS {
        // SAFETY: the handler only stores to atomics.
        let before = unsafe { signal::sigaction(stop, &action) }?;
        if stop == Signal::SIGHUP && matches!(before.handler(), SigHandler::SigIgn) {
            // SAFETY: this puts back what `nohup` asked for, which runs no code.
            unsafe { signal::sigaction(stop, &before) }?;
        }
    }
    Ok(supervised().thread_unblock()?)
}
