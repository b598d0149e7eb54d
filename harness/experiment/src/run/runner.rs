//! An experiment on this machine: its manifest, and how its trials are numbered and run.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use nix::unistd::geteuid;
use skewlab_lab::ShaperChoice;
use skewlab_lab::runner::{Machine, check_storage};

use super::gate::Gates;
use super::record::{self, Attempt};
use super::{Running, sandboxed};
use crate::plan::Plan;
use crate::results::rows::{TrialId, TrialRow};
use crate::results::{Folder, Manifest, TrialFiles, hash_file};
use crate::seeds::trial_seed;
use crate::{Experiment, processes};

pub struct Runner {
    pub experiment: Experiment,
    pub machine: Machine,
}

/// The place of an attempt in a result folder. All three count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub cell: u32,
    pub repeat: u32,
    pub attempt: u32,
}

impl Slot {
    pub fn first(cell: u32, repeat: u32) -> Self {
        Self {
            cell,
            repeat,
            attempt: 1,
        }
    }
}

impl Runner {
    /// Settles the shaper, and refuses what this machine cannot run. Call it outside the sandbox.
    pub fn new(experiment: Experiment, shaper: ShaperChoice) -> Result<Self> {
        let worker = sandboxed::start(|| {
            for cell in 0..experiment.cells.len() {
                processes::check_users(&experiment.document.scenario(cell)?)?;
            }
            let machine = Machine::detect(shaper, &experiment.demands, &experiment.scenario.tcp)?;
            Ok((machine, Vec::new()))
        })?;
        Ok(Self {
            machine: sandboxed::answer(worker)?.0,
            experiment,
        })
    }

    /// Why this machine cannot model storage, if it cannot.
    pub(crate) fn storage_obstacle() -> Result<Option<String>> {
        let check = || check_storage().err().map(|it| format!("{it:#}"));
        Ok(sandboxed::answer(sandboxed::start(|| Ok((check(), Vec::new())))?)?.0)
    }

    pub fn manifest(&self) -> Result<Manifest> {
        let own = hash_file(Path::new("/proc/self/exe"))?;
        let mut binaries = BTreeMap::from([("skewlab".to_owned(), own)]);
        for (name, path) in &self.experiment.programs {
            // A program may be executable and yet not readable.
            binaries.extend(hash_file(path).ok().map(|hash| (name.clone(), hash)));
        }
        self.manifest_with(binaries)
    }

    /// The same where the hashes of the programs are known.
    pub(crate) fn manifest_with(&self, binaries: BTreeMap<String, String>) -> Result<Manifest> {
        let Experiment {
            document,
            scenario,
            cells,
            notes,
            outputs,
            ..
        } = &self.experiment;
        Ok(Manifest {
            seed: scenario.seed,
            trials: scenario.trials,
            shaper: self.machine.shaper.to_string(),
            seeded: self.machine.seeded,
            binaries,
            tcp: self.machine.tcp.clone(),
            swept: document.swept_keys(),
            cells: cells.clone(),
            notes: notes.clone(),
            unknown: self.machine.unknown.clone(),
            scenario: scenario.resolved()?,
            metrics: processes::declared_metrics(scenario),
            workloads: outputs.iter().map(|&name| name.into()).collect(),
            ..Manifest::new(document.name())
        })
    }

    /// The attempt that follows this one, if any does. Only a distorted trial is run again: a failure
    /// is a result, and a retry would hide it.
    pub(super) fn retry(&self, row: &TrialRow) -> Option<Slot> {
        let is_settled = row.valid || row.failure.is_some();
        (!is_settled && row.attempt <= self.experiment.scenario.retries).then_some(Slot {
            cell: row.cell,
            repeat: row.repeat,
            attempt: row.attempt + 1,
        })
    }

    /// A trial's number follows from its slot alone, so it is the same in every shard and every lab.
    pub(super) fn begin(&self, folder: &mut Folder, slot: Slot) -> Result<TrialFiles> {
        let Manifest { trials, cells, .. } = folder.manifest();
        let earlier = u64::from(slot.attempt - 1) * u64::from(*trials) + u64::from(slot.repeat - 1);
        let trial = TrialId(earlier * cells.len() as u64 + u64::from(slot.cell));
        let mut files = folder.begin(trial)?;
        if self.experiment.shares_logs && geteuid().is_root() {
            folder.open_logs(&mut files)?;
        }
        Ok(files)
    }

    /// Call it inside the sandbox. An interrupted trial has no attempt.
    pub(super) fn run_trial(
        &self,
        plan: &Plan,
        slot: Slot,
        files: &mut TrialFiles,
        gates: Option<&Gates>,
        course: impl FnOnce(&mut Running) -> Result<bool>,
    ) -> Result<Option<Attempt>> {
        let row = TrialRow {
            trial: files.trial(),
            cell: slot.cell,
            repeat: slot.repeat,
            attempt: slot.attempt,
            seed: trial_seed(plan.inputs.scenario.seed, slot.repeat),
            shaper: self.machine.shaper.to_string(),
            ..TrialRow::default()
        };
        let course =
            |running: &mut Running| Ok(course(running)? && running.close().map(|()| true)?);
        record::run(plan, self.machine.shaper, (row, files), gates, course)
    }
}

pub(super) fn tell_unfinished(files: &TrialFiles) {
    if (files.logs().read_dir()).is_ok_and(|mut logs| logs.next().is_some()) {
        let logs = files.logs().display();
        tracing::warn!("the trial is unfinished, and only its logs are kept, in {logs}");
    }
}
