//! Prints where a result folder falls short, apart from its failed trials.

use std::collections::BTreeSet;

use anyhow::Result;
use skewlab_experiment::check::Requirements;
use skewlab_experiment::results::Results;
use skewlab_experiment::results::rows::TrialId;
use skewlab_experiment::{Registry, Status};
use skewlab_net::wording::{count, printable};

pub struct Required {
    pub status: Status,
    /// The trials whose own values are beyond a limit that was not kept.
    pub blamed: BTreeSet<TrialId>,
}

/// Prints what fails a whole run though no trial did, and says whether there was any.
pub fn tell_failures(registry: &Registry, results: &Results) -> Result<bool> {
    let failures = registry.gather(results, |report| report.failures(results))?;
    failures
        .iter()
        .for_each(|failure| eprintln!("error: {failure}"));
    Ok(!failures.is_empty())
}

/// Prints each requirement that was not met, and the trials whose operations could not be judged.
pub fn tell_requirements(registry: &Registry, results: &Results) -> Result<Required> {
    let (mut status, mut blamed, mut trials) = (Status::Done, BTreeSet::new(), results.trials()?);
    trials.retain(|row| row.valid && row.undecided.is_some());
    if let Some(row) = trials.first() {
        eprintln!(
            "error: {} could not be judged. In trial {}, {}",
            count(trials.len(), "trial"),
            row.trial.0,
            printable(row.undecided.as_deref().unwrap_or_default())
        );
        status = Status::Inconclusive;
    }
    let cells = &results.manifest.cells;
    if cells.iter().any(|cell| !cell.requirements.is_empty()) {
        let aggregate = registry.aggregate(results.dir())?;
        let requirements = Requirements::of(&aggregate);
        for error in requirements.errors() {
            eprintln!("error: {error}");
        }
        if requirements.status() != Status::Done {
            (status, blamed) = (requirements.status(), requirements.blamed());
        }
    }
    Ok(Required { status, blamed })
}
