//! What a supervisor is to run, and how it starts it.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{self, Gid, Pid, Uid};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::error;
use crate::host::private::account::Account;
use crate::sys::IN_SANDBOX;

/// A command in a form that can be sent.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub name: OsString,
    pub arguments: Vec<OsString>,
    /// All of its variables.
    pub env: Vec<(OsString, OsString)>,
    pub dir: OsString,
    pub arg0: Option<OsString>,
    /// A user id to take by itself, without the groups of its account.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// Whom it runs as, if not the user of the lab.
    pub user: Option<User>,
    /// Whether it may have many processes, whose use is to be followed closely.
    pub is_followed: bool,
    /// Whether it leads a session of its own, whose terminal is its input.
    pub takes_terminal: bool,
    pub umask: Option<u32>,
}

/// An account of the machine's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    /// The login name.
    pub name: String,
    /// The home folder.
    pub home: PathBuf,
    /// The user id.
    pub id: u32,
    /// The id of the primary group.
    pub group: u32,
    groups: Vec<u32>,
}

impl Program {
    /// Arguments can be far longer than a message, so they travel in a file.
    pub(crate) fn write(&self) -> Result<File> {
        let mut file = File::from(memfd_create("program", MemfdFlags::CLOEXEC)?);
        file.write_all(&serde_json::to_vec(self)?)?;
        file.rewind()?;
        Ok(file)
    }

    /// From the file that [`Program::write`] gave. Its standard streams and its barrier follow that.
    pub(super) fn read(files: impl Iterator<Item = OwnedFd>) -> Result<(Self, [OwnedFd; 4])> {
        let files = <[_; 5]>::try_from(Vec::from_iter(files));
        let [file, rest @ ..] = files.map_err(|_| anyhow!("a program's files are missing"))?;
        Ok((
            serde_json::from_reader(BufReader::new(File::from(file)))?,
            rest,
        ))
    }

    /// The new process calls `wait` when all that is left is to run the program. The caller must reap it.
    ///
    /// # Safety
    ///
    /// The calling process must have only one thread.
    pub(super) unsafe fn spawn(
        self,
        [input, output, errors]: [OwnedFd; 3],
        wait: impl Fn() -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Pid> {
        let mut command = Command::new(self.name);
        command.args(self.arguments);
        if !self.takes_terminal {
            command.process_group(0);
        }
        command.stdin(input).stdout(output).stderr(errors);
        if let Some(name) = self.arg0 {
            command.arg0(name);
        }
        command.env_clear().envs(self.env);
        let settle = move || {
            wait()?;
            if self.takes_terminal {
                unistd::setsid()?;
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            for ignored in [Signal::SIGINT, Signal::SIGTERM] {
                // SAFETY: the default action runs no code of ours.
                unsafe { signal(ignored, SigHandler::SigDfl) }?;
            }
            if let Some(mask) = self.umask {
                rustix::process::umask(rustix::fs::Mode::from_raw_mode(mask));
            }
            SigSet::empty().thread_set_mask()?;
            // An earlier process may have made the folder, and the user may be unable to reach it.
            std::env::set_current_dir(&self.dir)?;
            if let Some(id) = self.gid {
                unistd::setgid(Gid::from_raw(id))?;
            }
            if let Some(id) = self.uid {
                unistd::setgroups(&[])?;
                unistd::setuid(Uid::from_raw(id))?;
            }
            Ok(self.user.as_ref().map_or(Ok(()), User::assume)?)
        };
        // SAFETY: the caller has one thread, so the child finds no lock held.
        let child = unsafe { command.pre_exec(settle) }.spawn()?;
        Ok(Pid::from_raw(child.id() as i32))
    }
}

impl User {
    /// Finds a user by name or number. Inside the sandbox, it fails if no process can become it.
    pub fn find(name: &str) -> error::Result<Self> {
        Self::look_up(name).map_err(error::Error::of)
    }

    fn look_up(name: &str) -> Result<Self> {
        let number = name.parse().ok().map(Uid::from_raw);
        let account = match number {
            Some(id) => unistd::User::from_uid(id)?,
            None => unistd::User::from_name(name)?,
        };
        let user = match (account, number) {
            (Some(account), _) => {
                let groups = unistd::getgrouplist(&CString::new(&*account.name)?, account.gid)?;
                Self {
                    name: account.name,
                    home: account.dir,
                    id: account.uid.as_raw(),
                    group: account.gid.as_raw(),
                    groups: groups.into_iter().map(Gid::as_raw).collect(),
                }
            }
            (None, Some(id)) => Self {
                name: name.into(),
                home: "/".into(),
                id: id.as_raw(),
                group: id.as_raw(),
                groups: Vec::new(),
            },
            (None, None) => bail!("this machine has no such user"),
        };
        ensure!(
            user.is_current() || unistd::geteuid().is_root(),
            "only root can start a process as another user. Run skewlab as root, or leave `user` out"
        );
        // Credentials belong to threads, as far as the kernel is concerned, so one can try.
        let id = rustix::process::Uid::from_raw(user.id);
        let trial = std::thread::spawn(move || rustix::thread::set_thread_uid(id)).join();
        trial.map_err(|_| anyhow!("a thread panicked"))?.context(
            "the lab has no such user: skewlab runs in a user namespace or a container that \
             withholds it",
        )?;
        if IN_SANDBOX.load(Ordering::Relaxed) {
            Account::look_up(user.id.into(), user.group.into()).add()?;
        }
        Ok(user)
    }

    /// Whether the lab runs as this user.
    pub fn is_current(&self) -> bool {
        unistd::geteuid().as_raw() == self.id
    }

    fn assume(&self) -> nix::Result<()> {
        if self.is_current() {
            return Ok(());
        }
        unistd::setgroups(&Vec::from_iter(
            self.groups.iter().copied().map(Gid::from_raw),
        ))?;
        unistd::setgid(Gid::from_raw(self.group))?;
        unistd::setuid(Uid::from_raw(self.id))
    }
}
