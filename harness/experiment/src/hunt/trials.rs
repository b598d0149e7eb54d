//! Runs schedules, each as a scenario of its own with a result folder of one trial.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use skewlab_net::change::KINDS;
use tempfile::TempDir;

use super::judge::{Failure, Verdict, judge};
use super::schedule::Schedule;
use crate::results::Folder;
use crate::results::rows::EventRow;
use crate::run::{Bar, Job, Labs, Runner};
use crate::scenario::load::Document;
use crate::{Experiment, expectations, report};

/// The names of what a hunt leaves in its folder.
pub const REPRODUCER: &str = "reproducer.toml";
pub const FOUND: &str = "trial";

const RESULTS: &str = "results";

pub struct Trials<'a> {
    base: &'a Runner,
    dir: &'a Path,
    labs: Labs,
    binaries: BTreeMap<String, String>,
    /// Where the scenario's relative paths start.
    folder: PathBuf,
    /// Whether another seed gives the same network, as it does unless that is generated.
    may_reseed: bool,
}

pub struct Tried {
    pub verdict: Verdict,
    pub length: Duration,
    /// The kinds of the faults that were made.
    pub faults: Vec<String>,
    /// It is removed unless it is kept.
    folder: TempDir,
}

impl<'a> Trials<'a> {
    pub fn new(base: &'a Runner, dir: &'a Path) -> Result<Self> {
        let Experiment {
            registry,
            document,
            scenario,
            ..
        } = &base.experiment;
        let reseeded = document.rewrite(0, json!({ "seed": scenario.seed ^ 1 }))?;
        let plan = base.experiment.plan(0)?;
        Ok(Self {
            base,
            dir,
            labs: Labs::new(scenario.parallel, Bar::hidden()),
            binaries: base.manifest()?.binaries,
            may_reseed: registry
                .plan(&reseeded, 0)
                .is_ok_and(|it| it.fingerprint() == plan.fingerprint()),
            folder: plan.inputs.base_dir,
        })
    }

    pub fn at_once(&self) -> usize {
        self.labs.most()
    }

    /// The scenario with that schedule in place of its random faults. It runs from any folder.
    fn document(&self, schedule: &Schedule) -> Result<Document> {
        let Experiment {
            document, scenario, ..
        } = &self.base.experiment;
        let list = |key| {
            document
                .value(0, key)
                .and_then(|it| it.as_array().cloned())
                .unwrap_or_default()
        };
        let or_none = |list: Vec<Value>| Some(list).filter(|it| !it.is_empty());
        let mut expected = list("expect");
        // The reproducer has no sweep, so an entry for another cell could never apply.
        let mut entries = scenario.expect.iter();
        expected.retain(|_| {
            entries
                .next()
                .is_some_and(|it| expectations::applies(document, 0, it))
        });
        let keys = json!({
            "folder": self.folder,
            "seed": if self.may_reseed { schedule.seed } else { scenario.seed },
            "trials": 1,
            "faults": null,
            "expect": or_none(expected),
            "event": or_none([list("event"), schedule.events()].concat()),
        });
        document.rewrite(0, keys)
    }

    pub fn write_reproducer(&self, schedule: &Schedule) -> Result<()> {
        let path = self.dir.join(REPRODUCER);
        let written = fs::write(&path, self.document(schedule)?.text());
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Gives a failed trial's folder its lasting place and a report. It replaces that of an earlier one.
    pub fn keep(&self, tried: &Tried) -> Result<Failure> {
        let (old, new) = (tried.folder.path().join(RESULTS), self.dir.join(FOUND));
        if new.exists() {
            fs::rename(&new, tried.folder.path().join(FOUND))?;
        }
        fs::rename(&old, &new)?;
        report::finish(&self.base.experiment.registry, &new)?;
        let mut failure = tried.failure()?;
        failure.text = failure
            .text
            .replace(&*old.to_string_lossy(), &new.to_string_lossy());
        Ok(failure)
    }

    /// Gives what came of each, unless it is interrupted.
    pub fn run(&mut self, schedules: &[Schedule]) -> Result<Vec<Tried>> {
        let registry = &self.base.experiment.registry;
        let (mut runners, mut dirs, mut folders) = (Vec::new(), Vec::new(), Vec::new());
        for schedule in schedules {
            let mut experiment = Experiment::new(registry, self.document(schedule)?)?;
            experiment.scenario.retries = 0;
            let machine = self.base.machine.clone();
            let runner = runners.push_mut(Runner {
                experiment,
                machine,
            });
            let dir = dirs.push_mut(
                tempfile::Builder::new()
                    .prefix("trial-")
                    .tempdir_in(self.dir)?,
            );
            let manifest = runner.manifest_with(self.binaries.clone())?;
            folders.push(Folder::create(
                &registry.layout,
                &dir.path().join(RESULTS),
                manifest,
            )?);
        }
        let jobs = runners.iter().enumerate().map(|(index, runner)| {
            [Job {
                is_untimed: runner.experiment.cells[0].requirements.is_empty(),
                ..Job::new(runner, index, 1, 1)
            }]
        });
        let mut attempts = BTreeMap::new();
        self.labs.run(
            &mut Vec::from_iter(&mut folders),
            jobs,
            |_, job, attempt| {
                attempts.insert(job.folder, attempt);
                ControlFlow::Continue(())
            },
        )?;
        drop(folders);
        let mut all = Vec::new();
        for (index, folder) in dirs.into_iter().enumerate() {
            let Some(attempt) = attempts.get(&index) else {
                break;
            };
            let dir = folder.path().join(RESULTS);
            let mut events: Vec<EventRow> = registry
                .results(&dir)?
                .by_trial()?
                .rows(attempt.row.trial)?;
            events.retain(|it| {
                it.is_fault()
                    && KINDS
                        .iter()
                        .any(|kind| kind.key == it.event && !kind.undoes)
            });
            all.push(Tried {
                verdict: judge(registry, &dir, attempt)?,
                length: Duration::from_secs_f64(attempt.row.duration_ms / 1e3),
                faults: events.into_iter().map(|it| it.event).collect(),
                folder,
            });
        }
        Ok(all)
    }
}

impl Tried {
    pub fn failure(&self) -> Result<Failure> {
        match &self.verdict {
            Verdict::Failed(failure) => Ok(failure.clone()),
            _ => bail!("the trial has not failed"),
        }
    }
}
