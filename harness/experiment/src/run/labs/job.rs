//! One attempt at a trial, in a worker with a sandbox of its own.

use std::fs::File;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use skewlab_lab::runner::{self, Worker};
use skewlab_net::change::Variation;

use crate::results::{Folder, Staged, TrialFiles};
use crate::run::gate::Gates;
use crate::run::record::{self, Attempt};
use crate::run::runner::{Runner, Slot};
use crate::run::sandboxed;

#[derive(Clone)]
pub struct Job<'a> {
    pub runner: &'a Runner,
    /// The position of its result folder among those of the run.
    pub folder: usize,
    /// Its place in that folder.
    pub slot: Slot,
    /// The cell of the scenario that it runs, from 0. A folder of probes has other cells.
    pub planned_cell: usize,
    /// What the progress bar shows.
    pub title: String,
    pub(crate) variation: Option<Variation>,
    pub(crate) time_limit: Option<Duration>,
    /// Whether its times are of no interest, so that only a failure makes a distortion matter.
    pub(crate) is_untimed: bool,
}

/// What a worker gives for a trial that was not interrupted.
#[derive(Serialize, Deserialize)]
struct Handover(Attempt, Staged);

impl<'a> Job<'a> {
    /// The first attempt at a repeat of one of the scenario's cells. Both count from 1.
    pub fn new(runner: &'a Runner, folder: usize, cell: u32, repeat: u32) -> Self {
        let planned_cell = cell as usize - 1;
        Self {
            runner,
            folder,
            slot: Slot::first(cell, repeat),
            planned_cell,
            title: runner.experiment.cells[planned_cell].labels().join(", "),
            variation: None,
            time_limit: None,
            is_untimed: false,
        }
    }

    /// The worker writes the trial's logs in their place, and stages its rows.
    pub(super) fn start(
        &self,
        folder: &mut Folder,
        gates: &Gates,
        is_alone: bool,
    ) -> Result<(Worker, TrialFiles)> {
        let mut files = self.runner.begin(folder, self.slot)?;
        let worker = sandboxed::start(|| {
            if !is_alone {
                runner::forgo_real_time();
            }
            self.run(&mut files, gates)
        })?;
        Ok((worker, files))
    }

    fn run(&self, files: &mut TrialFiles, gates: &Gates) -> Result<(Option<Handover>, Vec<File>)> {
        let mut plan = self.runner.experiment.plan(self.planned_cell)?;
        (plan.variation, plan.time_limit) = (self.variation.clone(), self.time_limit);
        let attempt =
            (self.runner).run_trial(&plan, self.slot, files, Some(gates), record::to_the_end)?;
        let Some(attempt) = attempt else {
            return Ok((None, Vec::new()));
        };
        let (staged, open) = files.hand_over(&attempt.row)?;
        Ok((Some(Handover(attempt, staged)), open))
    }

    /// Waits for the worker, and takes its rows into `files`. An interrupted trial has no attempt.
    pub(super) fn finish(&self, worker: Worker, files: &mut TrialFiles) -> Result<Option<Attempt>> {
        let (Some(Handover(mut attempt, staged)), open) = sandboxed::answer(worker)? else {
            return Ok(None);
        };
        let layout = &self.runner.experiment.registry.layout;
        files.take_over(layout, (staged, open), &mut attempt.row)?;
        Ok(Some(attempt))
    }
}
