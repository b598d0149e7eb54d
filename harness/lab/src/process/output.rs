//! Where a program's output can go. Each gives the end to read, and then the program's end.
//!
//! A program that has dropped its privileges can still open that end again as `/dev/stdout`. Nobody
//! outside the sandbox can.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags, fchmod, open};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::termios::{OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use crate::error::Result;
use crate::sys::mounts::TERMINALS;

const SIZE: Winsize = Winsize {
    ws_row: 50,
    ws_col: 200,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

/// A pipe for a program's output: the end to read, and then the program's end.
pub fn pipe() -> Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = std::io::pipe()?;
    fchmod(&theirs, Mode::from_raw_mode(0o666)).map_err(std::io::Error::from)?;
    Ok((ours.into(), theirs.into()))
}

/// The same as [`pipe`], but a terminal.
///
/// Most programs hold their output back in a pipe, but write each line at once to a terminal.
pub fn terminal() -> Result<(OwnedFd, OwnedFd)> {
    Ok(open_terminal()?)
}

/// A new terminal of the devpts whose multiplexer is given: its master, and then its slave.
pub(super) fn open_pair(multiplexer: &str) -> std::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let ours = open(multiplexer, flags, Mode::empty())?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(
        &ours,
        OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC,
    )?;
    Ok((ours, theirs))
}

fn open_terminal() -> std::io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = open_pair(&format!("{TERMINALS}/ptmx"))?;
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    tcsetwinsize(&theirs, SIZE)?;
    Ok((ours, theirs))
}
