//! The properties that every trial must keep. Checkers read rows only, and share no logic with the
//! protocols.

pub mod history;
pub mod jobs;
pub mod patterns;
mod tally;
pub mod views;

use std::fmt;

use anyhow::{Result, bail};

pub use self::tally::Tally;
use crate::results::Results;
use crate::results::rows::TrialId;

/// Every property, by the name that `expect` and `trials.csv` use.
pub fn properties() -> Vec<&'static str> {
    [views::PROPERTIES, jobs::PROPERTIES, history::PROPERTIES].concat()
}

/// The first case of a broken property in a trial.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub property: &'static str,
    pub message: String,
    /// The few rows that show it, each as a line for a person.
    pub witnesses: Vec<String>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.property, self.message)?;
        self.witnesses
            .iter()
            .try_for_each(|line| write!(f, "\n    {line}"))
    }
}

/// Checks one system's rows of a stored trial.
type Stored = Box<dyn FnMut(TrialId) -> Result<Vec<Violation>>>;

/// Checks every trial of a folder. A distorted one counts too: no delay excuses a violation.
pub fn folder(results: &Results) -> Result<Tally> {
    // First, so that the checkers have the rows of each even while a sweep adds more.
    let trials = results.trials()?;
    let mut checkers: Vec<Stored> = vec![
        views::stored(results)?,
        jobs::stored(results)?,
        history::stored(results)?,
    ];
    let mut tally = Tally::new(&results.manifest);
    for trial in trials {
        let mut violations = Vec::new();
        for check in &mut checkers {
            violations.extend(check(trial.trial)?);
        }
        // Without counts, a violation that has vanished may be the only sign of lost rows.
        let mut recorded = trial
            .violations
            .iter()
            .flat_map(|list| list.split_whitespace());
        if !results.manifest.counts_rows
            && let Some(gone) =
                recorded.find(|&name| violations.iter().all(|found| found.property != name))
        {
            bail!(results.damaged(&format!(
                "trials.csv says that trial {} violated {}, and the rows that showed it are gone",
                trial.trial.0,
                gone.escape_debug()
            )));
        }
        tally.add(&trial, violations);
    }
    Ok(tally)
}
