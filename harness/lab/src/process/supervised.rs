//! A run of a program as the lab sees it, through the socket to its supervisor.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::Context;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::command::Command;
use super::request::{self, Request};
use super::supervisor::{Exit, Order, Program, Remains, Report, User};
use crate::error::{Error, Result};
use crate::sys::ipc;

const SUPERVISOR_LOST: &str = "the program's supervisor process is gone";

/// What is behind a [`Process`](crate::Process). Its orders can be given first and confirmed later,
/// so that many programs are hit at once. Dropping it kills whatever is left of the program.
#[derive(Debug)]
pub struct Supervised {
    program: OsString,
    host: String,
    /// Closed once no process is left, which lets the supervisor go.
    supervisor: Option<OwnedFd>,
    phase: Phase,
    exit: Option<Exit>,
    crash: Option<Exit>,
    remains: Option<Remains>,
    unconfirmed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Preparing,
    Prepared,
    Started,
    NotRun(i32),
}

/// Holds prepared processes back, and lets them all start at a stroke.
pub struct Barrier(EventFd);

/// The program is missing or cannot be run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotRun(pub io::Error);

impl Barrier {
    /// A barrier that is closed.
    pub fn new() -> Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC);
        event
            .map(Self)
            .context("cannot hold processes back")
            .map_err(Error::of)
    }

    /// Lets its processes start, also those that are prepared later.
    pub fn open(&self) -> Result<()> {
        let written = self.0.write(1).context("cannot let processes start");
        written.map(drop).map_err(Error::of)
    }
}

/// It can be read once it is open.
impl AsFd for Barrier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// How a [`Command`] is started.
#[non_exhaustive]
pub struct Launch<'a> {
    /// Its standard input, output and errors, in place of the command's own.
    pub streams: [OwnedFd; 3],
    /// With a barrier, the program starts once that is open, and takes no order before then.
    pub barrier: Option<&'a Barrier>,
    /// Whom it runs as, if not the user of the lab.
    pub user: Option<User>,
    /// Whether it may have many processes, whose use is to be followed closely.
    pub is_followed: bool,
    /// Whether it may send DNS queries. A host whose programs send none is spared the resolver.
    pub resolves: bool,
    /// Whether its input is a terminal that is to be its controlling terminal.
    pub(crate) takes_terminal: bool,
    /// In place of the lab's.
    pub(crate) umask: Option<u32>,
    /// The socket of the sandbox's PID 1.
    pub(crate) init: &'a Path,
}

impl Launch<'_> {
    /// At once, with these streams.
    pub fn new(streams: [OwnedFd; 3]) -> Self {
        Self {
            streams,
            barrier: None,
            user: None,
            is_followed: false,
            resolves: true,
            takes_terminal: false,
            umask: None,
            init: request::SOCKET.as_ref(),
        }
    }
}

impl Supervised {
    /// Without a barrier, it returns once the program has started.
    pub(crate) fn launch(
        (host, network): (&str, &File),
        command: &Command,
        launch: Launch,
    ) -> anyhow::Result<Self> {
        let Some(barrier) = launch.barrier else {
            let open = Barrier::new()?;
            open.open()?;
            let barrier = Some(&open);
            let mut run = Self::launch((host, network), command, Launch { barrier, ..launch })?;
            run.await_start()?;
            return Ok(run);
        };
        let program = Program {
            user: launch.user,
            is_followed: launch.is_followed,
            takes_terminal: launch.takes_terminal,
            umask: launch.umask,
            ..command.program(host)?
        };
        let (request, written) = (
            Request::Supervise {
                host: host.into(),
                resolves: launch.resolves,
            },
            program.write()?,
        );
        let [input, output, errors] = launch.streams.each_ref().map(AsFd::as_fd);
        let files = [
            network.as_fd(),
            written.as_fd(),
            input,
            output,
            errors,
            barrier.0.as_fd(),
        ];
        Ok(Self {
            program: program.name,
            host: host.into(),
            supervisor: Some(request::ask_at(launch.init, &request, &files)?.0),
            phase: Phase::Preparing,
            exit: None,
            crash: None,
            remains: None,
            unconfirmed: 0,
        })
    }

    /// Waits until the program runs. It fails if the program cannot be run.
    pub fn await_start(&mut self) -> Result<()> {
        self.wait_until(|process| matches!(process.phase, Phase::Started | Phase::NotRun(_)))?;
        let refuse = |NotRun(cause)| Error::NotRun {
            program: self.program.clone(),
            cause,
        };
        self.has_started().map(drop).map_err(refuse)
    }

    /// Waits until only its barrier holds it back.
    pub fn await_prepared(&mut self) -> Result<()> {
        self.wait_until(|process| process.phase != Phase::Preparing)
    }

    /// Whether the program runs or has run, as far as is known.
    pub fn has_started(&self) -> Result<bool, NotRun> {
        match self.phase {
            Phase::NotRun(errno) => Err(NotRun(io::Error::from_raw_os_error(errno))),
            phase => Ok(phase == Phase::Started),
        }
    }

    /// How its first process ended, as far as is known.
    pub fn exit(&self) -> Option<Exit> {
        self.exit
    }

    /// The first crash of a process that had lost its parent, as a daemon has.
    pub fn crash(&self) -> Option<Exit> {
        self.crash
    }

    /// Known once no process is left.
    pub fn remains(&self) -> Option<Remains> {
        self.remains
    }

    /// It can be read when there is something to [`refresh`](Self::refresh).
    pub(super) fn bell(&self) -> Option<BorrowedFd<'_>> {
        self.supervisor.as_ref().map(AsFd::as_fd)
    }

    /// Learns what has happened, without waiting.
    pub fn refresh(&mut self) -> Result<()> {
        while let Some(supervisor) = &self.supervisor
            && let Some((report, _)) = ipc::try_receive(supervisor).map_err(lost)?
        {
            self.take(report)?;
        }
        Ok(())
    }

    /// Sets an order going, so that many processes can be hit at once.
    pub fn order(&mut self, order: Order) -> Result<()> {
        if let Some(supervisor) = &self.supervisor {
            ipc::send(supervisor, &order, &[]).map_err(lost)?;
            self.unconfirmed += 1;
            tracing::debug!(
                "ordered {order:?} for {} in {}",
                self.program.display(),
                self.host
            );
        }
        Ok(())
    }

    /// Waits until every order is in force. Processes that are already gone are no error.
    pub fn confirm(&mut self) -> Result<()> {
        self.wait_until(|process| process.unconfirmed == 0)
    }

    /// Gives an order, and waits until it is in force.
    pub fn carry_out(&mut self, order: Order) -> Result<()> {
        self.order(order).and_then(|()| self.confirm())
    }

    /// Waits until no process is left.
    pub fn await_remains(&mut self) -> Result<Remains> {
        self.wait_until(|process| process.remains.is_some())?;
        self.remains.ok_or_else(|| Error::failed(SUPERVISOR_LOST))
    }

    pub(super) fn await_exit(&mut self) -> Result<Exit> {
        self.wait_until(|process| process.exit.is_some())?;
        self.exit.ok_or_else(|| Error::failed(SUPERVISOR_LOST))
    }

    fn wait_until(&mut self, is_over: impl Fn(&Self) -> bool) -> Result<()> {
        while let Some(supervisor) = self.supervisor.as_ref().filter(|_| !is_over(self)) {
            let (report, _) = ipc::receive(supervisor).map_err(lost)?;
            self.take(report)?;
        }
        Ok(())
    }

    fn take(&mut self, report: Report) -> Result<()> {
        let (program, host) = (self.program.display(), &self.host);
        match report {
            Report::Exited(exit) => {
                tracing::debug!("{program} in {host} ended with {}", exit.status());
                self.exit = Some(exit);
            }
            Report::OrphanCrashed(exit) => self.crash = Some(exit),
            Report::Gone(remains) => self.remains = Some(remains),
            Report::Done => self.unconfirmed -= 1,
            Report::Failed(why) => {
                self.unconfirmed = self.unconfirmed.saturating_sub(1);
                return Err(Error::failed(why));
            }
            Report::Prepared => self.phase = Phase::Prepared,
            Report::Started => {
                tracing::debug!("started {program} in {host}");
                self.phase = Phase::Started;
            }
            Report::NotRun(errno) => self.phase = Phase::NotRun(errno),
        }
        if self.remains.is_some() && self.unconfirmed == 0 {
            self.supervisor = None;
        }
        Ok(())
    }
}

fn lost(error: anyhow::Error) -> Error {
    Error::of(error.context(SUPERVISOR_LOST))
}
