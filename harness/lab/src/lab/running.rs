//! Running code and programs in a host.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use skewlab_net::network::HostId;

use super::Lab;
use super::names::ToHost;
use crate::error::Result;
use crate::limits::name_limit;
use crate::programs::interiors::interior_of;
use crate::programs::{self, Gate, Process, environment};
use crate::sandbox::keeper::Program;

impl Lab {
    /// Runs `work` on this thread, in the host's network.
    ///
    /// A socket that it opens belongs to the host for good, whichever thread uses it later. So do
    /// the threads that it starts. The host's name and its `/run` are only for programs.
    pub fn enter<T>(&self, host: impl ToHost, work: impl FnOnce() -> T) -> Result<T> {
        let host = host.find_in(self.network())?;
        self.interiors.resolve_in(&self.hosts, host)?;
        Ok(self.hosts.namespace(host).enter(work)?)
    }

    /// An ordinary command that will run in `host`, for its `output`, its `status` or its `spawn`.
    ///
    /// It gets a process group of its own, and what it leaves running lives as long as the lab.
    /// For a program that is to be paused or killed, or to run as another user, use [`Lab::spawn`].
    pub fn command(&self, host: impl ToHost, program: impl AsRef<OsStr>) -> Result<Command> {
        let host = host.find_in(self.network())?;
        let mut command = self.command_in_group(host, program.as_ref())?;
        command.process_group(0);
        Ok(command)
    }

    /// Starts `command` in `host`, as a process that can be paused and killed with all its
    /// descendants.
    pub fn spawn(&self, host: impl ToHost, command: &mut programs::Command) -> Result<Process> {
        let host = host.find_in(self.network())?;
        let program = command.program(self.network().name(host))?;
        let (streams, pipes) = command.open_streams()?;
        let started = self.start(host, &program, streams);
        let mut process = started.map_err(|error| name_limit(error.into()))?;
        (process.stdin, process.stdout, process.stderr) = pipes;
        Ok(process)
    }
}

/// For a trial runner, whose processes must start together and at no cost to itself.
impl Lab {
    /// A command with the environment of `host`, to be filled in and made a [`Program`].
    pub fn draft(&self, host: HostId, program: impl AsRef<OsStr>) -> Command {
        environment::command(self.network().name(host), program.as_ref())
    }

    /// Makes a process that runs the program once `gate` is open, and takes no order before that.
    /// `streams` are its standard input, output and errors.
    pub fn prepare(
        &self,
        host: HostId,
        program: &Program,
        streams: [OwnedFd; 3],
        gate: &Gate,
    ) -> Result<Process> {
        let place = (self.network().name(host), self.hosts.namespace(host).file());
        Process::prepare(place, program, streams, gate)
    }

    /// Prepares a process, and waits until it has started.
    pub fn start(&self, host: HostId, program: &Program, streams: [OwnedFd; 3]) -> Result<Process> {
        let gate = Gate::new()?;
        gate.open()?;
        let mut process = self.prepare(host, program, streams, &gate)?;
        process.await_start()?;
        Ok(process)
    }

    /// A command that will run in `host`, in the caller's process group.
    pub(crate) fn command_in_group(&self, host: HostId, program: &OsStr) -> Result<Command> {
        let name = self.network().name(host);
        tracing::debug!("preparing {} in {name}", program.display());
        let interior = interior_of(name, self.hosts.namespace(host).file())?;
        let mut command = environment::command(name, program);
        // SAFETY: `enter` only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(move || interior.enter()) };
        Ok(command)
    }
}
