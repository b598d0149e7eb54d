//! What [`Lab::spawn`](crate::Lab::spawn) is to run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use nix::unistd::{getegid, geteuid};

use super::environment;
use super::streams::{self, Pipes};
use super::supervisor::Program;
use crate::error::{Error, Result};

/// A program for [`Lab::spawn`](crate::Lab::spawn), with its arguments, variables, folder, standard
/// streams and user.
///
/// Each method means what the method of that name does in [`std::process::Command`]. That type
/// cannot be used here: a supervisor in another process starts the program, and a standard command
/// does not reveal all of its settings, so some would be lost without a word.
///
/// ```compile_fail
/// # fn start(lab: &skewlab_lab::Lab) {
/// let refused = lab.spawn("a", &mut std::process::Command::new("true"));
/// # }
/// ```
#[derive(Debug)]
pub struct Command {
    /// Holds the program, the arguments, the variables and the streams.
    inner: process::Command,
    inherits_env: bool,
    dir: PathBuf,
    arg0: Option<OsString>,
    uid: Option<u32>,
    gid: Option<u32>,
}

impl Command {
    /// A command that inherits the caller's variables, working folder, streams and user.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            inner: process::Command::new(program),
            inherits_env: true,
            dir: PathBuf::new(),
            arg0: None,
            uid: None,
            gid: None,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds several arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.inner.args(arguments);
        self
    }

    /// Sets the name under which the program sees itself.
    pub fn arg0(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.arg0 = Some(name.as_ref().into());
        self
    }

    /// Sets a variable.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.envs([(name, value)])
    }

    /// Sets several variables.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        self.inner.envs(variables);
        self
    }

    /// Keeps a variable from the program.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.inner.env_remove(name);
        self
    }

    /// Gives the program only the variables that are set after this call. It then also lacks the
    /// host's `PATH` and `SKEWLAB_HOST`.
    pub fn env_clear(&mut self) -> &mut Self {
        self.inner.env_clear();
        self.inherits_env = false;
        self
    }

    /// Sets the working folder, as the host sees it.
    pub fn current_dir(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.dir = dir.as_ref().into();
        self
    }

    /// Sets the standard input.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.inner.stdin(stream);
        self
    }

    /// Sets the standard output.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.inner.stdout(stream);
        self
    }

    /// Sets the standard errors.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.inner.stderr(stream);
        self
    }

    /// Runs the program as this user, without the caller's supplementary groups. Only root can name
    /// another user. The primary group stays the caller's unless [`Command::gid`] is called too.
    pub fn uid(&mut self, id: u32) -> &mut Self {
        self.uid = Some(id);
        self
    }

    /// Runs the program with this primary group. Only root can name another group.
    pub fn gid(&mut self, id: u32) -> &mut Self {
        self.gid = Some(id);
        self
    }

    /// The program as it would run if it were spawned now in `host`.
    pub(crate) fn program(&self, host: &str) -> Result<Program> {
        // An ordinary user may name their own ids, which changes nothing.
        let is_root = geteuid().is_root();
        let uid = self.uid.filter(|&id| is_root || id != geteuid().as_raw());
        let gid = self.gid.filter(|&id| id != getegid().as_raw());
        if uid.or(gid).is_some() && !is_root {
            return Err(Error::Unsupported(format!(
                "only root can start {} as another user or group. Run the test as root, or leave \
                 `uid` and `gid` out",
                self.inner.get_program().display()
            )));
        }
        let of_host = environment::command(host, self.inner.get_program());
        let mut env = BTreeMap::from_iter(std::env::vars_os().filter(|_| self.inherits_env));
        let of_host = of_host.get_envs().filter(|_| self.inherits_env);
        for (name, value) in of_host.chain(self.inner.get_envs()) {
            match value {
                Some(value) => env.insert(name.into(), value.into()),
                None => env.remove(name),
            };
        }
        // The path to the working folder may be closed to the user.
        let here = std::env::current_dir().ok().filter(|here| here.exists());
        Ok(Program {
            name: self.inner.get_program().into(),
            arguments: self.inner.get_args().map(Into::into).collect(),
            env: env.into_iter().collect(),
            dir: here.unwrap_or_else(|| ".".into()).join(&self.dir).into(),
            arg0: self.arg0.clone(),
            uid,
            gid,
            user: None,
            is_followed: false,
            takes_terminal: false,
            umask: None,
        })
    }

    pub(crate) fn open_streams(&mut self) -> Result<([OwnedFd; 3], Pipes)> {
        streams::open(&mut self.inner)
    }
}
