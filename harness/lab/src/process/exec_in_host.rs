//! Moving from one host of a lab to another.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use anyhow::Context;

use super::confinement;
use super::directory::{DIRECTORY, namespaces_of};
use super::environment::HOST_VARIABLE;
use crate::error::{Error, Result};
use crate::host::cgroups::Membership;

/// From inside a lab: becomes `command`, in any of its hosts. It returns only if that fails, with
/// the status that a shell would give.
pub fn on(host: &str, command: &[OsString]) -> Result<u8> {
    let directory = fs::read_to_string(DIRECTORY)?;
    let Some((program, arguments)) = command.split_first() else {
        return Err(Error::invalid("give a command after `--`"));
    };
    let hosts = || directory.lines().filter_map(|line| line.split_once(' '));
    let Some((name, path)) = hosts().find(|(name, _)| name.eq_ignore_ascii_case(host)) else {
        let nearest = hosts().min_by_key(|(name, _)| strsim::damerau_levenshtein(name, host));
        let nearest = nearest.map_or("", |(name, _)| name);
        let message = format!("this lab has no host {host:?}; the nearest name is {nearest:?}");
        return Err(Error::invalid(message));
    };
    let mut command = Command::new(program);
    command.args(arguments).env(HOST_VARIABLE, name);
    // A process that has dropped its privileges can enter no host, and need not enter its own.
    let network = |path| fs::read_link(path).ok();
    let is_here = match network(path) {
        Some(theirs) => Some(theirs) == network("/proc/self/ns/net"),
        None => std::env::var_os(HOST_VARIABLE).is_some_and(|here| here == name),
    };
    if !is_here {
        let enter = || {
            namespaces_of(name, &File::open(path)?)?.enter()?;
            Membership::unlimited()?.join()?;
            anyhow::Ok(confinement::prepare(name)?()?)
        };
        enter()
            .with_context(|| format!("cannot enter {name}"))
            .map_err(Error::of)?;
    }
    Ok(report_failure_to_start(program, &command.exec()))
}

/// The status that a shell would give for a command that ended so.
pub fn shell_status(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|number| 128 + number));
    code.unwrap_or(1) as u8
}

pub fn report_failure_to_start(program: &OsStr, error: &io::Error) -> u8 {
    tracing::error!("cannot run {}: {error}", program.display());
    if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    }
}
