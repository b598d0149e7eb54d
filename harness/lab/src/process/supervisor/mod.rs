//! A supervisor is the parent of one run of a program, and of all the orphans that it leaves.
//!
//! Whatever a descendant does to its session, group, parent or user, it stays below its supervisor. So
//! the supervisor can signal and measure all of them, without root and without a cgroup.

mod meter;
mod program;
pub mod tree;

use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::WaitOptions;
use serde::{Deserialize, Serialize};

use self::meter::Meter;
pub use self::meter::Usage;
pub use self::program::{Program, User};
use super::confinement;
use crate::host::private::PrivateNamespaces;
use crate::sys::ipc;
use crate::sys::moment::Moment;

/// What `ps` calls a supervisor. The manual gives this name.
pub const NAME: &CStr = c"keeper";
/// After an order that a process may slip past, the supervisor looks again this soon, and then after
/// twice as long each time.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// For how long after a resume it still does.
const STRAGGLING: Duration = Duration::from_millis(500);

/// A confined program, such as `tcpdump`, takes signals only from the profiles that its own names.
pub const APPARMOR_SIGNALS: &str = "If skewlab has an AppArmor profile, confined programs must \
    accept its signals. Have an administrator put\n  signal (receive) peer=skewlab,\n\
    into /etc/apparmor.d/abstractions/base.d/skewlab and run `systemctl reload apparmor`";

/// The signals by which a program crashes.
const CRASHES: [i32; 5] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
];

/// What can be done to all the processes of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// SIGSTOP.
    Pause,
    /// SIGCONT.
    Resume,
    /// SIGTERM, also to those that are paused.
    Terminate,
    /// SIGKILL.
    Kill,
    /// Says whether their CPU time counts from now on.
    CountCpu(bool),
    /// Sends this signal to the group of the first process.
    Signal(i32),
    /// Lets them live on when their owner is gone.
    Disown,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// It waits at its barrier.
    Prepared,
    Started,
    /// The program could not be run, for this `errno`.
    NotRun(i32),
    /// The last order is in force.
    Done,
    /// The last order failed, or else the supervisor itself.
    Failed(String),
    /// The first process has ended.
    Exited(Exit),
    /// The first of the processes that had lost their parents has crashed.
    OrphanCrashed(Exit),
    /// No process is left.
    Gone(Remains),
}

/// The end of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// When its supervisor learnt of it.
    pub at: Moment,
    status: i32,
}

/// What is known of a program once none of its processes is left.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remains {
    /// Of the process that lived longest.
    pub last: Exit,
    /// Of all of them together.
    pub usage: Usage,
}

impl Exit {
    /// How it ended.
    pub fn status(self) -> ExitStatus {
        ExitStatus::from_raw(self.status)
    }

    /// Whether a signal such as SIGSEGV ended it, or a shell's status says that of its command.
    pub fn is_crash(self) -> bool {
        let status = self.status();
        let signal = status.signal();
        (signal.or(status.code().map(|code| code - 128))).is_some_and(|it| CRASHES.contains(&it))
    }
}

struct Supervisor<'a> {
    owner: &'a OwnedFd,
    first: Pid,
    meter: Option<Meter>,
    unsettled: Option<Unsettled>,
    has_seen_crash: bool,
    is_gone: bool,
    is_disowned: bool,
}

/// An order that a process may yet slip past, and when to look again.
#[derive(Clone, Copy)]
struct Unsettled {
    order: Order,
    since: Instant,
    due: Instant,
}

/// Runs the program in `files`, and takes orders until `owner` is closed. Then it kills what is left.
pub fn run(
    owner: &OwnedFd,
    host: (&str, &PrivateNamespaces),
    files: impl Iterator<Item = OwnedFd>,
) -> Result<()> {
    let Err(error) = supervise(owner, host, files) else {
        return Ok(());
    };
    let reported = ipc::send(owner, &Report::Failed(format!("{error:#}")), &[]);
    tree::kill(|| {}).and(reported)
}

fn supervise(
    owner: &OwnedFd,
    host: (&str, &PrivateNamespaces),
    files: impl Iterator<Item = OwnedFd>,
) -> Result<()> {
    let exits = prepare(host.1)?;
    let (program, [input, output, errors, barrier]) = Program::read(files)?;
    let mut meter = Meter::new(program.is_followed);
    let theirs = owner.try_clone()?;
    // The supervisor itself stays free of the limits, so that faults are not held back.
    let confine = confinement::prepare(host.0)?;
    let wait = move || confine().and_then(|()| await_barrier(&barrier, &theirs));
    // SAFETY: a supervisor is the child of a fork, and starts no thread.
    let first = match unsafe { program.spawn([input, output, errors], wait) } {
        Ok(first) => first,
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
            ipc::send(owner, &Report::NotRun(errno), &[])?;
            // An order may have crossed that, and an unread one would cost the owner the report.
            loop {
                ipc::receive::<Order>(owner)?;
                ipc::send(owner, &Report::Done, &[])?;
            }
        }
    };
    meter.begin();
    let mut supervisor = Supervisor {
        owner,
        first,
        meter: Some(meter),
        unsettled: None,
        has_seen_crash: false,
        is_gone: false,
        is_disowned: false,
    };
    supervisor.report(&Report::Started)?;
    supervisor.serve(&exits)
}

/// In the new process. It fails if the owner gives the start up.
fn await_barrier(barrier: &OwnedFd, owner: &OwnedFd) -> std::io::Result<()> {
    ipc::send(owner, &Report::Prepared, &[]).map_err(std::io::Error::other)?;
    let mut sources = [
        PollFd::new(barrier.as_fd(), PollFlags::POLLIN),
        PollFd::new(owner.as_fd(), PollFlags::empty()),
    ];
    ppoll(&mut sources, None, None)?;
    match sources[1].any() {
        Some(false) => Ok(()),
        _ => Err(Errno::CANCELED.into()),
    }
}

/// Gives the source of SIGCHLD.
fn prepare(host: &PrivateNamespaces) -> Result<SignalFd> {
    SigSet::all().thread_block()?;
    // In a session of its own, no descendant can join a group that holds a stranger.
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    nix::sys::prctl::set_name(NAME)?;
    host.enter()?;
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    Ok(SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?)
}

impl Supervisor<'_> {
    fn serve(&mut self, exits: &SignalFd) -> Result<()> {
        while !self.is_disowned {
            let wakes = [
                self.meter.as_ref().map(Meter::due),
                self.unsettled.map(|it| it.due),
            ];
            let patience = wakes
                .into_iter()
                .flatten()
                .min()
                .map(|due| due.saturating_duration_since(Instant::now()));
            let mut sources =
                [self.owner.as_fd(), exits.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            ppoll(&mut sources, patience.map(Into::into), None)?;
            exits.read_signal()?;
            self.reap()?;
            if let Some((order, _)) = ipc::try_receive(self.owner)? {
                let report = match self.carry_out(order) {
                    Ok(()) => Report::Done,
                    Err(error) => Report::Failed(format!("{error:#}")),
                };
                self.report(&report)?;
            } else if let Some(unsettled) = self.unsettled.take_if(|it| it.due <= Instant::now()) {
                self.look_again(unsettled)?;
            } else if let Some(meter) = self
                .meter
                .as_mut()
                .filter(|meter| meter.due() <= Instant::now())
            {
                meter.sample()?;
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, order: Order) -> Result<()> {
        let last_look = || self.meter.iter_mut().for_each(Meter::glance);
        let is_settled = match order {
            Order::Pause => tree::pause()?,
            Order::Resume => tree::resume().map(|()| false)?,
            Order::Terminate => tree::terminate(last_look).map(|()| false)?,
            Order::Kill => tree::kill(last_look).map(|()| false)?,
            Order::CountCpu(counts) => {
                return self
                    .meter
                    .iter_mut()
                    .try_for_each(|it| it.count_cpu(counts));
            }
            Order::Signal(_) if self.first == Pid::this() => return Ok(()),
            Order::Signal(number) => return tree::signal_group(self.first, number.try_into()?),
            Order::Disown => {
                self.is_disowned = true;
                return Ok(());
            }
        };
        let since = Instant::now();
        let due = since + LOOK_AGAIN;
        self.unsettled = (!is_settled).then_some(Unsettled { order, since, due });
        Ok(())
    }

    fn look_again(&mut self, unsettled: Unsettled) -> Result<()> {
        let age = unsettled.since.elapsed();
        let is_settled = match unsettled.order {
            _ if self.is_gone => true,
            Order::Pause => tree::pause()?,
            Order::Resume | Order::Terminate => {
                tree::resume_stragglers().map(|()| age > STRAGGLING)?
            }
            Order::Kill => tree::kill(|| {}).map(|()| false)?,
            Order::CountCpu(_) | Order::Signal(_) | Order::Disown => true,
        };
        let due = Instant::now() + age;
        self.unsettled = (!is_settled).then_some(Unsettled { due, ..unsettled });
        Ok(())
    }

    fn reap(&mut self) -> Result<()> {
        // Children that a process never waited for come after it, and did not outlive it.
        let mut eldest = None;
        while !self.is_gone {
            let (pid, status) = match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => (Pid::from_raw(pid.as_raw_pid()), status),
                Ok(None) => return Ok(()),
                Err(Errno::CHILD) => break,
                Err(error) => return Err(error.into()),
            };
            self.meter.iter_mut().for_each(|meter| meter.reaped(pid));
            let exit = Exit {
                at: Moment::now(),
                status: status.as_raw(),
            };
            if pid == self.first {
                // Its number may be given out again.
                self.first = Pid::this();
                self.report(&Report::Exited(exit))?;
            } else if exit.is_crash()
                && eldest.is_none()
                && !std::mem::replace(&mut self.has_seen_crash, true)
            {
                self.report(&Report::OrphanCrashed(exit))?;
            }
            eldest.get_or_insert(exit);
        }
        if let Some(last) = eldest {
            self.is_gone = true;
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
        ipc::send(self.owner, report, &[])
    }
}
