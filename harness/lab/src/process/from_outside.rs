//! Runs a command in a host for a caller outside the sandbox.
//!
//! A supervisor starts it, so it has the same rights and limits as the lab's other programs. The
//! caller stands in for it: signals are passed on, and killing the caller kills the command.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, anyhow};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use procfs::process::Status;

use super::command::Command;
use super::exec_in_host::{report_failure_to_start, shell_status};
use super::relayed_terminal::RelayedTerminal;
use super::supervised::{Launch, Supervised};
use super::supervisor::Order;
use crate::error::{Error, Result};
use crate::sys::mounts::path_to;
use crate::sys::proc;

const PASSED_ON: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
];

/// Gives the command's status as a shell would. The `entrance` is from
/// [`TrialLab::entrance`](crate::runner::TrialLab::entrance). Call it before any thread starts.
pub fn run(host: &str, entrance: Vec<OwnedFd>, words: &[OsString]) -> Result<u8> {
    match attend(host, entrance, words).map_err(Error::of) {
        Err(Error::NotRun { program, cause }) => Ok(report_failure_to_start(&program, &cause)),
        ended => ended,
    }
}

fn attend(host: &str, entrance: Vec<OwnedFd>, words: &[OsString]) -> anyhow::Result<u8> {
    let files = <[_; 2]>::try_from(entrance);
    let [init, network] = files.map_err(|_| anyhow!("the lab gave no way into {host}"))?;
    let (program, arguments) = words.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command.args(arguments);

    let passed_on = SigSet::from_iter(PASSED_ON);
    passed_on.thread_block()?;
    let signals = SignalFd::with_flags(&passed_on, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    let (terminal, slave) = RelayedTerminal::open()?.unzip();
    let [input, output, errors] = {
        use rustix::stdio::{stderr, stdin, stdout};
        [stdin(), stdout(), stderr()].map(|own| match &slave {
            Some(slave) if own.is_terminal() => slave.try_clone(),
            _ => own.try_clone_to_owned(),
        })
    };
    let (mut launch, init) = (
        Launch::new([input?, output?, errors?]),
        (path_to(&init), init),
    );
    (launch.takes_terminal, launch.init) = (slave.is_some(), &init.0);
    launch.umask = proc::read::<Status>("self/status")?.and_then(|own| own.umask);
    drop(slave);
    let mut process = Supervised::launch((host, &File::from(network)), &command, launch)?;
    loop {
        process.refresh().context("the lab has ended")?;
        if let Some(exit) = process.exit() {
            // As in the lab itself, what a command leaves running lives as long as the lab.
            process.carry_out(Order::Disown)?;
            drop(terminal);
            // A shell ends its loop, and Python gives a negative status, only for a real signal.
            if let Some(signal) = exit.status().signal() {
                die_of(signal)?;
            }
            return Ok(shell_status(exit.status()));
        }
        let sources = process.bell().into_iter().chain([signals.as_fd()]);
        let mut sources = Vec::from_iter(sources.map(|it| PollFd::new(it, PollFlags::POLLIN)));
        poll(&mut sources, PollTimeout::NONE).map_err(io::Error::from)?;
        while let Some(number) = signals.read_signal()?.map(|it| it.ssi_signo as i32) {
            match &terminal {
                Some(terminal) if number == libc::SIGWINCH => terminal.resize(),
                _ => process.carry_out(Order::Signal(number))?,
            }
        }
    }
}

fn die_of(number: i32) -> nix::Result<()> {
    // The command has dumped its own core, if that is wanted.
    nix::sys::prctl::set_dumpable(false)?;
    // SAFETY: the default action runs no code of ours.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
    SigSet::all().thread_unblock()
}
