//! A short command whose answer a trial waits for, without standing still meanwhile.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};
use skewlab_lab::runner::{Barrier, Launch, Moment, NotRun, Supervised, User};

use super::child::{self, Home};
use crate::ProcessFailed;
use crate::processes::plan::{Instance, Invocation, TrialValues};
use crate::trial::Trial;

/// Dropping it kills the command.
pub struct Question {
    process: Supervised,
    output: File,
    /// What is said if the program cannot be run.
    refusal: String,
    pub asked: Moment,
}

impl Question {
    /// `choose` gives the command, which gets the instance's scratch folder. Its errors go to the
    /// instance's log.
    pub fn ask(
        trial: &Trial,
        instance: &Instance,
        user: Option<&User>,
        choose: fn(&Instance, &TrialValues) -> Invocation,
    ) -> Result<Self> {
        let home = Home {
            scratch: trial.scratch(instance.host, &instance.label, user)?,
            metrics: "/dev/null".as_ref(),
            user,
        };
        let invocation = choose(instance, &home.values(trial));
        let output = File::from(memfd_create("answer", MemfdFlags::CLOEXEC)?);
        let errors = trial.folders.open_log(&instance.label)?;
        let streams = [File::open("/dev/null")?, output.try_clone()?, errors];
        let (mut launch, barrier) = (Launch::new(streams.map(Into::into)), Barrier::new()?);
        barrier.open()?;
        (launch.user, launch.barrier) = (user.cloned(), Some(&barrier));
        let command = child::command(trial, &invocation, &home);
        Ok(Self {
            process: trial.lab.launch(instance.host, &command, launch)?,
            output,
            refusal: format!(
                "{} cannot run {}",
                instance.label,
                invocation.program.display()
            ),
            asked: Moment::now(),
        })
    }

    /// Once the command has ended, this gives its first line if it succeeded.
    pub fn answer(&mut self) -> Result<Option<Option<String>>> {
        self.process.refresh()?;
        let refuse = |NotRun(cause)| ProcessFailed(format!("{}: {cause}", self.refusal));
        self.process.has_started().map_err(refuse)?;
        let Some(exit) = self.process.exit() else {
            return Ok(None);
        };
        let mut start = [0; 1024];
        let length = self.output.read_at(&mut start, 0)?;
        let text = String::from_utf8_lossy(&start[..length]);
        let line = text.trim().lines().next().unwrap_or_default().trim();
        Ok(Some(exit.status().success().then(|| line.to_owned())))
    }
}
