//! A terminal for a program that is not in the user's session, and so cannot share the user's own.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;
use std::thread;
use std::time::Duration;

use rustix::stdio::stdin;
use rustix::termios::{
    OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize,
};

use super::output::open_pair;

/// How long the output is awaited once the program has ended. A daemon may hold the terminal open.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// The user's terminal is raw while this lives, so that Ctrl-C and Ctrl-Z reach the program's.
pub struct RelayedTerminal {
    master: File,
    modes: Termios,
    output_ended: std::sync::mpsc::Receiver<()>,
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
        let (master, (ended, output_ended)) = (File::from(master), std::sync::mpsc::channel());
        let [input, output] = [master.try_clone()?, master.try_clone()?];
        let terminal = Self {
            master,
            modes: modes.clone(),
            output_ended,
        };
        terminal.resize();
        let mut raw = modes;
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        thread::spawn(move || pass(io::stdin(), input));
        thread::spawn(move || (pass(output, io::stdout()), drop(ended)));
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
        self.output_ended.recv_timeout(LAST_OUTPUT).ok();
        // It fails only if the user's terminal is gone.
        tcsetattr(stdin(), OptionalActions::Drain, &self.modes).ok();
    }
}

/// Unlike `io::copy`, it holds no partial line back.
fn pass(mut from: impl Read, mut to: impl Write) {
    let mut bytes = [0; 4096];
    while let Ok(count @ 1..) = from.read(&mut bytes)
        && to.write_all(&bytes[..count]).and(to.flush()).is_ok()
    {}
}
