//! The records for the harness, on standard output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use skewlab_contract::{Fact, Record, TrueTime};
use tokio::io::Interest;

use super::readiness::watch;

/// A node whose reader is this far behind stops, rather than lose records or fill the memory.
const BACKLOG_LIMIT: usize = 256 << 20;

pub struct Records {
    output: File,
    /// The output's flags as they were found.
    flags: OFlag,
    /// They become text only at a flush, when nothing is waiting to be sent.
    noted: Vec<Record>,
    backlog: VecDeque<u8>,
}

impl Records {
    pub fn new() -> Result<Self> {
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let flags = OFlag::from_bits_retain(fcntl(&output, FcntlArg::F_GETFL)?);
        fcntl(&output, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        Ok(Self {
            output,
            flags,
            noted: Vec::new(),
            backlog: VecDeque::new(),
        })
    }

    pub fn note(&mut self, at: TrueTime, fact: Fact) {
        self.noted.push(Record { at, fact });
    }

    /// Whether they should be flushed even though the node is busy.
    pub fn are_many(&self) -> bool {
        self.noted.len() >= 512
    }

    /// Writes as much as the reader will take without waiting.
    pub fn flush(&mut self) -> Result<()> {
        let mut lines = Vec::new();
        for record in self.noted.drain(..) {
            serde_json::to_writer(&mut lines, &record)?;
            lines.push(b'\n');
        }
        self.backlog.extend(lines);
        while !self.backlog.is_empty() {
            match self.output.write(self.backlog.as_slices().0) {
                Ok(written) => drop(self.backlog.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error).context("cannot write records"),
            }
        }
        ensure!(
            self.backlog.len() <= BACKLOG_LIMIT,
            "nobody reads the records, and they have passed the limit of {} MiB",
            BACKLOG_LIMIT >> 20
        );
        Ok(())
    }

    /// Returns when a backlog can move on, and never if there is none.
    pub async fn writable(&self) -> io::Result<()> {
        if self.backlog.is_empty() {
            return std::future::pending().await;
        }
        let output = watch(&self.output, Interest::WRITABLE)?;
        output.writable().await.map(drop)
    }

    /// Writes all that is left, however long the reader takes.
    pub fn finish(mut self) -> Result<()> {
        fcntl(
            &self.output,
            FcntlArg::F_SETFL(self.flags - OFlag::O_NONBLOCK),
        )?;
        self.flush()
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        // A terminal shares its flags with the shell. If this fails, nothing else can be done.
        let _ = fcntl(&self.output, FcntlArg::F_SETFL(self.flags));
    }
}
