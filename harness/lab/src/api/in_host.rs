//! Running code and programs in a host.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use skewlab_net::network::HostId;

use super::Lab;
use super::names::ToHost;
use crate::error::{Error, Result};
use crate::process::directory::namespaces_of;
use crate::process::handle::Process;
use crate::process::supervised::{Launch, Supervised};
use crate::process::{command, confinement, environment};
use crate::sys::limits::name_limit;

impl Lab {
    /// Runs `work` on this thread, in the host's network.
    ///
    /// A socket that it opens belongs to the host for good, whichever thread uses it later. So do
    /// the threads that it starts. The host's name and its `/run` are only for programs.
    pub fn enter<T>(&self, host: impl ToHost, work: impl FnOnce() -> T) -> Result<T> {
        let host = host.find_in(self.planned())?;
        self.directory
            .resolve_in(&self.hosts, host)
            .map_err(Error::of)?;
        self.hosts.namespace(host).enter(work).map_err(Error::of)
    }

    /// An ordinary command that will run in `host`, for its `output`, its `status` or its `spawn`.
    ///
    /// It gets a process group of its own, and what it leaves running lives as long as the lab.
    /// For a program that is to be paused or killed, or to run as another user, use [`Lab::spawn`].
    pub fn command(&self, host: impl ToHost, program: impl AsRef<OsStr>) -> Result<Command> {
        let host = host.find_in(self.planned())?;
        let mut command = self.command_in_group(host, program.as_ref())?;
        command.process_group(0);
        Ok(command)
    }

    /// Starts `command` in `host`, as a process that can be paused and killed with all its
    /// descendants.
    pub fn spawn(&self, host: impl ToHost, command: &mut command::Command) -> Result<Process> {
        let host = host.find_in(self.planned())?;
        let (streams, (stdin, stdout, stderr)) = command.open_streams()?;
        Ok(Process {
            run: self.start(host, command, Launch::new(streams))?,
            stdin,
            stdout,
            stderr,
        })
    }

    pub(super) fn start(
        &self,
        host: HostId,
        command: &command::Command,
        launch: Launch,
    ) -> Result<Supervised> {
        let place = (self.planned().name(host), self.hosts.namespace(host).file());
        Supervised::launch(place, command, launch).map_err(|error| Error::of(name_limit(error)))
    }

    /// A command that will run in `host`, in the caller's process group.
    pub(super) fn command_in_group(&self, host: HostId, program: &OsStr) -> Result<Command> {
        let name = self.planned().name(host);
        tracing::debug!("preparing {} in {name}", program.display());
        let namespaces =
            namespaces_of(name, self.hosts.namespace(host).file()).map_err(Error::of)?;
        let mut command = environment::command(name, program);
        let confine = confinement::prepare(name)?;
        // SAFETY: both only make system calls, and allocate nothing.
        unsafe { command.pre_exec(move || namespaces.enter().and_then(|()| confine())) };
        Ok(command)
    }
}
