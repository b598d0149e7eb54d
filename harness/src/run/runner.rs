//! Runs an experiment's trials into a result folder.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::processes::find_user;
use super::trial::{self, Findings};
use crate::check::Violation;
use crate::lab::{Machine, ShaperChoice};
use crate::plan::{Experiment, trial_seed};
use crate::results::rows::{TrialId, TrialRow};
use crate::results::{Folder, Manifest, MetricDeclaration, hash_file};

pub struct Runner {
    pub experiment: Experiment,
    pub machine: Machine,
}

/// A trial that is in the folder.
pub struct Attempt {
    pub row: TrialRow,
    pub violations: Vec<Violation>,
    /// Why a node or a process failed, with the end of its log.
    pub failure: Option<String>,
}

impl Runner {
    /// Settles the shaper, and refuses what this machine cannot run. Call it inside the sandbox.
    pub fn new(experiment: Experiment, shaper: ShaperChoice) -> Result<Self> {
        for (process, user) in &experiment.users {
            find_user(process, user)?;
        }
        let shaper = shaper.given(experiment.netem_obstacle.as_deref())?;
        let machine = Machine::probe(shaper, &experiment.scenario.tcp)?;
        Ok(Self {
            experiment,
            machine,
        })
    }

    pub fn manifest(&self) -> Result<Manifest> {
        let Experiment {
            document,
            scenario,
            cells,
            notes,
            programs,
            ..
        } = &self.experiment;
        let own = hash_file(Path::new("/proc/self/exe"))?;
        let mut binaries = BTreeMap::from([("skewlab".to_owned(), own)]);
        for (name, path) in programs {
            // A program may be executable and yet not readable.
            binaries.extend(hash_file(path).ok().map(|hash| (name.clone(), hash)));
        }
        let Machine {
            shaper,
            seeded,
            congestion_control,
            slow_start_after_idle,
            tcp_buffer_bytes,
            ..
        } = &self.machine;
        let tcp = [
            ("tcp_congestion_control", congestion_control.clone()),
            (
                "tcp_slow_start_after_idle",
                u8::from(*slow_start_after_idle).to_string(),
            ),
            ("tcp_rmem_max", tcp_buffer_bytes.to_string()),
            ("tcp_wmem_max", tcp_buffer_bytes.to_string()),
        ];
        let metrics = scenario
            .metrics
            .iter()
            .map(|(name, metric)| MetricDeclaration {
                name: name.clone(),
                unit: metric.unit.clone(),
                higher_is_better: metric.higher_is_better == Some(true),
                lower_is_better: Some(metric.higher_is_better == Some(false)),
            });
        Ok(Manifest {
            seed: scenario.seed,
            trials: scenario.trials,
            shaper: shaper.to_string(),
            seeded: *seeded,
            binaries,
            tcp: tcp
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
            swept: document.swept_keys(),
            cells: cells.clone(),
            metrics: metrics.collect(),
            notes: notes.clone(),
            unknown: self.machine.unknown.clone(),
            findings: serde_json::from_value(serde_json::to_value(&scenario.findings)?)?,
            scenario: scenario.resolved()?,
            ..Manifest::new(document.name())
        })
    }

    /// Runs one repeat of a cell, both from 1, again and again while it is distorted and retries are
    /// left. `done` is how many attempts the folder holds already. Returns false if interrupted.
    pub fn run_repeat(
        &self,
        folder: &mut Folder,
        (cell, repeat): (u32, u32),
        done: u32,
        mut take: impl FnMut(Attempt),
    ) -> Result<bool> {
        let Experiment {
            scenario, cells, ..
        } = &self.experiment;
        let plan = self.experiment.plan(cell as usize - 1)?;
        for attempt in done + 1..=scenario.retries + 1 {
            let earlier_repeats =
                u64::from(attempt - 1) * u64::from(scenario.trials) + u64::from(repeat - 1);
            let trial = TrialId(earlier_repeats * cells.len() as u64 + u64::from(cell));
            let shaper = self.machine.shaper;
            let seed = trial_seed(plan.scenario.seed, repeat);
            let mut row = TrialRow {
                trial,
                cell,
                repeat,
                attempt,
                seed,
                shaper: shaper.to_string(),
                ..TrialRow::default()
            };
            let mut files = folder.begin(trial)?;
            let Some(Findings {
                violations,
                failure,
            }) = trial::run(&plan, shaper, &mut files, &mut row)?
            else {
                return Ok(false);
            };
            folder.commit(files, &row)?;
            let is_settled = is_settled(&row);
            take(Attempt {
                row,
                violations,
                failure,
            });
            if is_settled {
                break;
            }
        }
        Ok(true)
    }
}

/// Only a distorted trial is run again. A failure is a result, and a retry would hide it.
pub(super) fn is_settled(row: &TrialRow) -> bool {
    row.valid || row.failure.is_some()
}
