//! Running programs in a host, with its network, its name and its view of `/sys/class/net`.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

use crate::exit::{BadInput, Status};
use crate::lab::hosts::Hosts;
use crate::lab::sandbox::PRIVATE;
use crate::lab::{Lab, Options};
use crate::plan::network::HostId;

/// The variable that tells a program which host it runs in.
const HOST_VARIABLE: &str = "SKEWLAB_HOST";

const LONGEST_HOST_NAME: usize = 64;

/// What programs find in the hosts, besides their networks.
pub struct Interiors;

impl Interiors {
    pub fn new(hosts: &Hosts, options: &Options) -> Result<Self> {
        publish(hosts, options.node_binary.as_deref()).map(|()| Self)
    }
}

impl Lab {
    /// A command that runs in `host`. It gets a process group of its own, out of Ctrl-C's reach.
    pub fn command(&self, host: HostId, program: impl AsRef<OsStr>) -> Command {
        let Interiors = &self.interiors;
        let mut command = in_host(&self.hosts, host, program.as_ref());
        command.process_group(0);
        command
    }
}

/// Lets programs find the hosts by name, and the project's two programs on their `PATH`.
fn publish(hosts: &Hosts, node_binary: Option<&Path>) -> Result<()> {
    let mut names = String::from("127.0.0.1 localhost\n::1 localhost\n");
    let mut namespaces = String::new();
    for host in hosts.network.host_ids() {
        let name = hosts.network.name(host);
        if let Some(address) = hosts.addresses.of(host) {
            writeln!(names, "{address} {name}")?;
        }
        let descriptor = hosts.namespace(host).file().as_raw_fd();
        writeln!(
            namespaces,
            "{name} /proc/{}/fd/{descriptor}",
            std::process::id()
        )?;
    }
    fs::write(format!("{PRIVATE}/hosts"), names)?;
    fs::write(format!("{PRIVATE}/namespaces"), namespaces)?;

    let own = std::env::current_exe()?;
    let node = std::path::absolute(node_binary.unwrap_or(&own))?;
    for (name, program) in [("skewlab", &own), ("skewlab-node", &node)] {
        let link = format!("{PRIVATE}/bin/{name}");
        fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(program, link)?;
    }
    Ok(())
}

/// A command that will run in `host`, in the caller's process group.
pub fn in_host(hosts: &Hosts, host: HostId, program: &OsStr) -> Command {
    let name = hosts.network.name(host).to_owned();
    let namespace = hosts
        .namespace(host)
        .file()
        .try_clone()
        .map_err(|e| e.raw_os_error());
    let mut path = OsString::from(format!("{PRIVATE}/bin:"));
    path.push(std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
    // Ordinary users often lack the folders that hold network tools.
    path.push(":/usr/sbin:/sbin");
    let mut command = Command::new(program);
    command.env("PATH", path).env(HOST_VARIABLE, &name);
    let enter = move || match &namespace {
        Ok(namespace) => Ok(move_into(namespace, &name)?),
        Err(code) => Err(io::Error::from_raw_os_error(code.unwrap_or(libc::EMFILE))),
    };
    // SAFETY: `move_into` only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(enter) };
    command
}

fn move_into(namespace: impl AsFd, name: &str) -> nix::Result<()> {
    const NONE: Option<&str> = None;
    setns(namespace, CloneFlags::CLONE_NEWNET)?;
    unshare(CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWNS)?;
    nix::unistd::sethostname(&name[..name.floor_char_boundary(LONGEST_HOST_NAME)])?;
    // A sysfs shows the interfaces of whoever mounted it. Only those parts are swapped, so that
    // what is mounted below /sys, such as the cgroups, stays in view.
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(
        Some("sysfs"),
        "/run/skewlab/sys",
        Some("sysfs"),
        flags,
        NONE,
    )?;
    for own in [
        "/run/skewlab/sys/class/net",
        "/run/skewlab/sys/devices/virtual/net",
    ] {
        mount(
            Some(own),
            &own[PRIVATE.len()..],
            NONE,
            MsFlags::MS_BIND,
            NONE,
        )?;
    }
    Ok(())
}

/// From inside a lab: becomes `command`, in another host. It returns only if that fails, with the
/// status that a shell would give.
pub fn on(host: &str, command: &[OsString]) -> Result<Status> {
    let Ok(namespaces) = fs::read_to_string(format!("{PRIVATE}/namespaces")) else {
        let message = "`skewlab on` works only inside a lab; start one with `skewlab exec`";
        return Err(BadInput(message.into()).into());
    };
    let Some((program, arguments)) = command.split_first() else {
        return Err(BadInput("give a command after `--`".into()).into());
    };
    let hosts = || namespaces.lines().filter_map(|line| line.split_once(' '));
    let Some((name, path)) = hosts().find(|(name, _)| name.eq_ignore_ascii_case(host)) else {
        let nearest = hosts().min_by_key(|(name, _)| strsim::damerau_levenshtein(name, host));
        let nearest = nearest.map_or("", |(name, _)| name);
        let message = format!("this lab has no host {host:?}; the nearest name is {nearest:?}");
        return Err(BadInput(message).into());
    };
    let enter = || anyhow::Ok(move_into(File::open(path)?, name)?);
    enter().with_context(|| format!("cannot enter {name}"))?;
    let error = Command::new(program)
        .args(arguments)
        .env(HOST_VARIABLE, name)
        .exec();
    Ok(report_failure_to_start(program, &error))
}

pub fn report_failure_to_start(program: &OsStr, error: &io::Error) -> Status {
    eprintln!("error: cannot run {}: {error}", program.display());
    Status::Passed(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    })
}
