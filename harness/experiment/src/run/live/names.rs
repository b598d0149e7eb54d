//! The names of the labs that are up.
//!
//! A name is a Unix socket in the abstract namespace. That needs no writable folder, and goes with
//! its process however that ends. It has no permissions, so each side checks who the other is.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Context, Result, bail};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::{Uid, geteuid};
use skewlab_net::BadInput;

const PREFIX: &str = "skewlab/";
const LONGEST: usize = 64;

fn is_allowed(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "._-".contains(letter)
}

/// The nearest to this text that can be a lab's name.
pub fn from_text(text: &str) -> String {
    let letters = text.chars().take(LONGEST);
    letters
        .map(|it| if is_allowed(it) { it } else { '-' })
        .collect()
}

/// The abstract address of the caller's lab of that name.
pub fn address(name: &str) -> String {
    format!("{PREFIX}{}/{name}", geteuid())
}

pub fn claim(name: &str) -> Result<UnixListener> {
    if name.is_empty() || from_text(name) != name {
        bail!(BadInput(format!(
            "{name:?} cannot name a lab; use up to {LONGEST} letters, digits, dots, dashes and underscores"
        )));
    }
    match UnixListener::bind_addr(&SocketAddr::from_abstract_name(address(name))?) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(BadInput(format!(
            "the name {name} is in use; choose another with --name, or run `skewlab down --lab {name}`"
        ))),
        bound => bound.context("cannot open the lab's control socket"),
    }
}

pub fn peer(stream: &UnixStream) -> Result<Uid> {
    Ok(getsockopt(stream, PeerCredentials)?.uid().into())
}

/// Without a name, the caller must have exactly one lab up. Root can also name another user's lab,
/// as `NAME` or as `UID/NAME`.
pub fn connect(name: Option<&str>) -> Result<UnixStream> {
    let user = geteuid();
    if let Some(own) = name.and_then(|name| open(&format!("{user}/{name}"))) {
        return Ok(own);
    }
    let sockets = std::fs::read("/proc/net/unix").context("cannot list the labs")?;
    let (sockets, marker) = (String::from_utf8_lossy(&sockets), format!(" @{PREFIX}"));
    let listed = sockets.lines().filter_map(|line| line.split_once(&marker));
    let (mut own, mut chosen) = (Vec::new(), Vec::new());
    for full in BTreeSet::from_iter(listed.map(|(_, full)| full)) {
        let (owner, short) = full.split_once('/').unwrap_or_default();
        let is_own = owner == user.to_string();
        let is_chosen = name.map_or(is_own, |it| user.is_root() && (it == short || it == full));
        if let Some(lab) = (is_own || is_chosen).then(|| open(full)).flatten() {
            own.extend(is_own.then_some(short));
            chosen.extend(is_chosen.then_some((if is_own { short } else { full }, lab)));
        }
    }
    let why = match (name, chosen.len()) {
        (_, 1) => return Ok(chosen.remove(0).1),
        (None, 0) => {
            "no lab is up, and this is not inside a lab; start one with `skewlab up`".into()
        }
        (Some(name), 0) if own.is_empty() => format!("you have no lab {name:?} up, and no other"),
        (Some(name), 0) => format!("you have no lab {name:?} up, only {}", own.join(", ")),
        _ => {
            let names = Vec::from_iter(chosen.iter().map(|lab| lab.0)).join(", ");
            format!("several labs are up: {names}; choose one with --lab or SKEWLAB_LAB")
        }
    };
    bail!(BadInput(why))
}

/// Connects to `UID/NAME`, if that user really holds it.
fn open(full: &str) -> Option<UnixStream> {
    let address = SocketAddr::from_abstract_name(format!("{PREFIX}{full}")).ok()?;
    let lab = UnixStream::connect_addr(&address).ok()?;
    full.starts_with(&format!("{}/", peer(&lab).ok()?))
        .then_some(lab)
}
