//! A keeper is the parent of one run of a program, and of all the orphans that it leaves.
//!
//! Whatever a descendant does to its session, group, parent or user, it stays below its keeper. So
//! the keeper can signal and measure all of them, without root and without a cgroup.

mod meter;
mod program;
mod tree;

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::WaitOptions;
use serde::{Deserialize, Serialize};
use skewlab_node::contract::TrueTime;

use self::meter::Meter;
pub use self::meter::Usage;
pub use self::program::{Program, User};
use super::interior::Interior;
use super::message;

/// How soon the keeper looks again at processes that the kernel held up while they were signalled.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// What can be done to all the processes of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Pause,
    Resume,
    /// SIGTERM, also to those that are paused.
    Terminate,
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Started {
        keeper: u32,
        at: TrueTime,
    },
    /// The program could not be run, for this `errno`.
    NotRun(i32),
    /// The last order is in force.
    Done,
    /// The start or the last order failed.
    Failed(String),
    /// The first process has ended.
    Exited(Exit),
    /// No process is left.
    Gone(Remains),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub at: TrueTime,
    status: i32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Remains {
    /// Of the process that lived longest.
    pub last: Exit,
    pub usage: Usage,
}

impl Exit {
    pub fn status(self) -> std::process::ExitStatus {
        std::os::unix::process::ExitStatusExt::from_raw(self.status)
    }
}

struct Keeper<'a> {
    owner: &'a OwnedFd,
    first: Pid,
    meter: Option<Meter>,
    /// An order that a process may yet have slipped past.
    unsettled: Option<Order>,
    is_gone: bool,
}

/// Runs the program in `files`, and takes orders until `owner` is closed. Then it kills what is left.
pub fn run(
    owner: &OwnedFd,
    host: &Interior,
    mut files: impl Iterator<Item = OwnedFd>,
) -> Result<()> {
    let prepared = prepare(host).and_then(|exits| Ok((exits, Program::read(&mut files)?)));
    let (exits, (program, streams)) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => return message::send(owner, &Report::Failed(format!("{error:#}")), &[]),
    };
    let mut meter = program.is_measured.then(Meter::new);
    let at = TrueTime::now();
    let first = match program.spawn(streams) {
        Ok(first) => first,
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
            return message::send(owner, &Report::NotRun(errno), &[]);
        }
    };
    meter.iter_mut().for_each(Meter::begin);
    let mut keeper = Keeper {
        owner,
        first,
        meter,
        unsettled: None,
        is_gone: false,
    };
    let started = Report::Started {
        keeper: std::process::id(),
        at,
    };
    let served = keeper.report(&started).and_then(|()| keeper.serve(&exits));
    tree::kill(|| {}).and(served)
}

/// Gives the source of SIGCHLD.
fn prepare(host: &Interior) -> Result<SignalFd> {
    SigSet::all().thread_block()?;
    // In a session of its own, no descendant can join a group that holds a stranger.
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    nix::sys::prctl::set_name(c"keeper")?;
    host.enter()?;
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    Ok(SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?)
}

impl Keeper<'_> {
    fn serve(&mut self, exits: &SignalFd) -> Result<()> {
        loop {
            let sample = self
                .meter
                .as_ref()
                .map(|meter| meter.due().saturating_duration_since(Instant::now()));
            let patience = self.unsettled.map(|_| LOOK_AGAIN).or(sample);
            let mut sources =
                [self.owner.as_fd(), exits.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            ppoll(&mut sources, patience.map(Into::into), None)?;
            exits.read_signal()?;
            self.reap()?;
            if let Some((order, _)) = message::try_receive(self.owner)? {
                let report = match self.carry_out(order) {
                    Ok(()) => Report::Done,
                    Err(error) => Report::Failed(format!("{error:#}")),
                };
                self.report(&report)?;
            } else if let Some(order) = self.unsettled {
                self.carry_out(order)?;
            }
            if let Some(meter) = self
                .meter
                .as_mut()
                .filter(|meter| meter.due() <= Instant::now())
            {
                meter.sample()?;
            }
        }
    }

    fn carry_out(&mut self, order: Order) -> Result<()> {
        self.unsettled = None;
        let last_look = || self.meter.iter_mut().for_each(Meter::glance);
        match order {
            Order::Pause => self.unsettled = (!tree::pause()?).then_some(order),
            Order::Resume => tree::resume()?,
            Order::Terminate => tree::terminate(last_look)?,
            Order::Kill => tree::kill(last_look)?,
        }
        Ok(())
    }

    fn reap(&mut self) -> Result<()> {
        let (mut first, mut last) = (None, None);
        while !self.is_gone {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(None) => break,
                Ok(Some((pid, status))) => {
                    let pid = Pid::from_raw(pid.as_raw_pid());
                    self.meter.iter_mut().for_each(|meter| meter.reaped(pid));
                    last = Some(Exit {
                        at: TrueTime::now(),
                        status: status.as_raw(),
                    });
                    if pid == self.first {
                        // Its number may be given out again.
                        (first, self.first) = (last, Pid::this());
                    }
                }
                Err(Errno::CHILD) => self.is_gone = true,
                Err(error) => return Err(error.into()),
            }
        }
        if let Some(exit) = first {
            self.report(&Report::Exited(exit))?;
        }
        // Children that the first process never waited for come after it, and did not outlive it.
        if let Some(last) = first.or(last).filter(|_| self.is_gone) {
            let usage = self
                .meter
                .take()
                .map(Meter::finish)
                .transpose()?
                .unwrap_or_default();
            self.report(&Report::Gone(Remains { last, usage }))?;
        }
        Ok(())
    }

    fn report(&self, report: &Report) -> Result<()> {
        message::send(self.owner, report, &[])
    }
}
