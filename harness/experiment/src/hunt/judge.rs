//! Whether one trial of a hunt has failed, and in what way.

use std::path::Path;

use anyhow::Result;

use crate::check::{self, Requirements};
use crate::run::Attempt;
use crate::{Registry, Status};

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Passed,
    Failed(Failure),
    /// With the reason.
    Undecided(String),
}

#[derive(Clone, PartialEq)]
pub struct Failure {
    /// What two failures share if they are the same: the property, the measure or the process.
    pub kind: String,
    /// With its evidence, on further lines.
    pub text: String,
}

impl Failure {
    pub fn headline(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }
}

/// `dir` holds just that trial. A distorted one can show a violation, but not a missed time.
pub fn judge(registry: &Registry, dir: &Path, attempt: &Attempt) -> Result<Verdict> {
    let failed = |kind: &str, text: String| {
        Ok(Verdict::Failed(Failure {
            kind: kind.into(),
            text,
        }))
    };
    let (results, row) = (registry.results(dir)?, &attempt.row);
    if row.violations.is_some() {
        let tally = check::folder(registry, &results)?;
        let all = Vec::from_iter(tally.unexpected().map(ToString::to_string));
        if let Some(first) = tally.unexpected().next() {
            return failed(first.property, all.join("\n"));
        }
    }
    let silences = registry.gather(&results, |report| report.failures(&results))?;
    if let Some(text) = attempt.failure.iter().chain(&silences).next() {
        // The same process may fail on another host, and in other words.
        return failed(
            text.split(['@', ':']).next().unwrap_or_default(),
            text.clone(),
        );
    }
    if !results.manifest.cells[0].requirements.is_empty() {
        let aggregate = registry.aggregate(dir)?;
        let requirements = Requirements::of(&aggregate);
        let errors = requirements.errors().join("\n");
        if let Some(measure) = requirements.missed().next() {
            return failed(measure, errors);
        } else if requirements.status() != Status::Done {
            return Ok(Verdict::Undecided(
                row.invalid_reason.clone().unwrap_or(errors),
            ));
        }
    }
    Ok(row
        .undecided
        .clone()
        .map_or(Verdict::Passed, Verdict::Undecided))
}
