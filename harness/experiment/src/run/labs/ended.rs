//! A trial whose lab is gone, and whether the other labs of its wave may have affected it.

use anyhow::Result;

use super::job::Job;
use super::wave::Lab;
use crate::results::{Folder, TrialFiles};
use crate::run::Attempt;
use crate::run::runner::tell_unfinished;

pub struct Ended<'a> {
    pub job: Job<'a>,
    pub files: TrialFiles,
    /// Whether its wave let it start.
    pub was_ready: bool,
    /// An interrupted trial has no attempt.
    pub outcome: Result<Option<Attempt>>,
}

impl<'a> Ended<'a> {
    /// Waits for the lab's worker.
    pub fn of(mut lab: Lab<'a>) -> Self {
        Self {
            outcome: lab.job.finish(lab.worker, &mut lab.files),
            job: lab.job,
            files: lab.files,
            was_ready: lab.was_ready,
        }
    }

    /// The verdict does not judge a start-up, which a crowd can also make fail.
    pub fn is_undisturbed(&self) -> bool {
        match &self.outcome {
            Ok(Some(attempt)) => {
                (attempt.row.valid || self.job.is_untimed && attempt.failure.is_none())
                    && self.was_ready
            }
            Ok(None) => true,
            Err(_) => false,
        }
    }

    /// Whether it must not be discarded. No delay excuses a crash or a violation.
    pub fn stands(&self) -> bool {
        let cell = &self.job.runner.experiment.cells[self.job.planned_cell];
        match &self.outcome {
            Ok(Some(attempt)) => {
                attempt.has_crash
                    || attempt.row.violated().any(|name| !cell.permits(name))
                    || attempt.failure.is_some() && self.is_undisturbed()
            }
            Ok(None) => true,
            Err(_) => false,
        }
    }

    /// Stores the trial as one of so many `labs`, unless it was interrupted.
    pub fn store(self, labs: usize, folder: &mut Folder) -> Result<Option<Attempt>> {
        let Ok(Some(mut attempt)) = self.outcome else {
            tell_unfinished(&self.files);
            return self.outcome;
        };
        attempt.row.labs = Some(labs as u32);
        folder.commit(self.files, &attempt.row)?;
        Ok(Some(attempt))
    }
}
