//! A terminal for a program that is not in the user's session, and so cannot share the user's own.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, poll};
use rustix::stdio::stdin;
use rustix::termios::{
    OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize,
};

use super::output::open_pair;

/// Once the program has ended, its output is over after a pause of this length or after so many
/// bytes, which is more than a terminal holds. A daemon may keep the terminal open.
const PAUSE_MS: u8 = 50;
const LAST_BYTES: usize = 256 << 10;

/// The user's terminal is raw while this lives, so that Ctrl-C and Ctrl-Z reach the program's.
pub struct RelayedTerminal {
    master: File,
    modes: Termios,
    has_ended: Arc<AtomicBool>,
    output: Option<JoinHandle<()>>,
}

impl RelayedTerminal {
    /// Also gives the program's end. There is none unless the user sits at the caller's terminal.
    pub fn open() -> io::Result<Option<(Self, OwnedFd)>> {
        let is_in_foreground = tcgetpgrp(stdin()) == Ok(rustix::process::getpgrp());
        if !is_in_foreground || !io::stdout().is_terminal() {
            return Ok(None);
        }
        let ((master, slave), modes) = (open_pair("/dev/ptmx")?, tcgetattr(stdin())?);
        tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let (master, has_ended) = (File::from(master), Arc::new(AtomicBool::new(false)));
        let (mut input, output) = (master.try_clone()?, master.try_clone()?);
        let mut terminal = Self {
            master,
            modes: modes.clone(),
            has_ended: has_ended.clone(),
            output: None,
        };
        terminal.resize();
        let mut raw = modes;
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        thread::spawn(move || while pass(&mut io::stdin(), &mut input) > 0 {});
        terminal.output = Some(thread::spawn(move || show(output, &has_ended)));
        Ok(Some((terminal, slave)))
    }

    /// Gives the program's terminal the size of the user's, if that has one.
    pub fn resize(&self) {
        let size = tcgetwinsize(stdin());
        size.and_then(|size| tcsetwinsize(&self.master, size)).ok();
    }
}

impl Drop for RelayedTerminal {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::Relaxed);
        self.output.take().map(JoinHandle::join);
        // It fails only if the user's terminal is gone.
        tcsetattr(stdin(), OptionalActions::Drain, &self.modes).ok();
    }
}

fn show(mut master: File, has_ended: &AtomicBool) {
    let mut last_bytes = 0;
    while last_bytes < LAST_BYTES {
        let has_ended = has_ended.load(Ordering::Relaxed);
        if poll(
            &mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)],
            PAUSE_MS,
        ) == Ok(0)
        {
            match has_ended {
                true => return,
                false => continue,
            }
        }
        match pass(&mut master, &mut io::stdout()) {
            0 => return,
            count => last_bytes += count * usize::from(has_ended),
        }
    }
}

/// Copies what has come, and holds no partial line back. Gives 0 once either side has ended.
fn pass(from: &mut impl Read, to: &mut impl Write) -> usize {
    let mut bytes = [0; 4096];
    let count = from.read(&mut bytes).unwrap_or(0);
    let written = to.write_all(&bytes[..count]).and_then(|()| to.flush());
    written.map_or(0, |()| count)
}
