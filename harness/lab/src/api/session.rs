//! A user's command or shell in a host, attached to the user's terminal.

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, getpid, tcsetpgrp};
use skewlab_net::network::HostId;

use super::Lab;
use crate::error::Result;
use crate::process::exec_in_host::{report_failure_to_start, shell_status};
use crate::sandbox;
use crate::sys::mounts::PRIVATE;

/// How long a command may take to end once it was told to.
const GRACE: Duration = Duration::from_secs(2);

/// The user's own start-up file comes first, because it may set both variables.
const BASHRC: &str = r#"[ ! -f ~/.bashrc ] || . ~/.bashrc
PATH=/run/skewlab/bin:$PATH
PS1='[$SKEWLAB_HOST] \w\$ '
"#;

/// A user's command or shell in a host, attached to the user's terminal.
///
/// Ctrl-C belongs to the command, as in a shell. So do not end a session because of
/// [`interrupted`](sandbox::interrupted): [`Session::poll`] passes signals on, and says when it is over.
pub struct Session {
    /// The status, if the command could not be started.
    child: Result<Child, u8>,
    is_shell: bool,
    kill_at: Option<Instant>,
}

impl Session {
    /// Starts `words` in `host`, or the user's shell if there are none.
    pub fn start(lab: &Lab, host: HostId, words: &[OsString]) -> Result<Self> {
        let mut command = match words.split_first() {
            Some((program, arguments)) => {
                let mut command = lab.command_in_group(host, program)?;
                command.args(arguments);
                command
            }
            None => shell(lab, host)?,
        };
        let child = command.spawn();
        Ok(Self {
            child: child.map_err(|e| report_failure_to_start(command.get_program(), &e)),
            is_shell: words.is_empty(),
            kill_at: None,
        })
    }

    /// The command's exit status once it has ended, as a shell would give it.
    pub fn poll(&mut self) -> Result<Option<u8>> {
        let child = match &mut self.child {
            Ok(child) => child,
            Err(status) => return Ok(Some(*status)),
        };
        if let Some(status) = child.try_wait()? {
            return Ok(Some(shell_status(status)));
        }
        if let Some(signal) = sandbox::take_sent_signal() {
            // An interactive shell ignores all but a hang-up.
            let signal = if self.is_shell {
                Signal::SIGHUP
            } else {
                signal
            };
            kill(Pid::from_raw(child.id() as i32), signal).map_err(std::io::Error::from)?;
            self.kill_at.get_or_insert(Instant::now() + GRACE);
        }
        if self.kill_at.is_some_and(|at| Instant::now() > at) {
            child.kill()?;
        }
        Ok(None)
    }
}

fn shell(lab: &Lab, host: HostId) -> Result<Command> {
    let chosen = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
    let program = chosen.unwrap_or_else(|| "/bin/sh".into());
    let mut command = lab.command_in_group(host, &program)?;
    command.env("PS1", "[$SKEWLAB_HOST] $ ");
    if Path::new(&program).file_name() == Some(OsStr::new("bash")) {
        let start_up = format!("{PRIVATE}/bashrc");
        std::fs::write(&start_up, BASHRC)?;
        command.args(["--rcfile", &start_up]);
    }
    if sandbox::in_foreground() && std::io::stdin().is_terminal() {
        // Job control needs a process group that the sandbox can name.
        command.process_group(0);
        // SAFETY: `take_terminal` only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(take_terminal) };
    }
    Ok(command)
}

fn take_terminal() -> std::io::Result<()> {
    let from_background = SigSet::from(Signal::SIGTTOU);
    from_background.thread_block()?;
    // SAFETY: standard input is open, for it was found to be a terminal.
    let terminal = unsafe { BorrowedFd::borrow_raw(libc::STDIN_FILENO) };
    tcsetpgrp(terminal, getpid())?;
    Ok(from_background.thread_unblock()?)
}
