//! The violations of a whole run, set against those that its scenario expects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use skewlab_net::wording::count;

use crate::Violation;
use crate::results::rows::{TrialId, TrialRow};
use crate::results::{Cell, Manifest};

/// How many violations of each kind are shown with their witnesses.
const SHOWN: usize = 5;

pub struct Tally {
    manifest: Manifest,
    /// The repeats of each cell that have been seen.
    repeats: BTreeMap<u32, BTreeSet<u32>>,
    trials: usize,
    /// By cell and property: in how many trials, and the first of them.
    found: BTreeMap<(u32, &'static str), (usize, TrialId, Violation)>,
}

impl Tally {
    pub fn new(manifest: &Manifest) -> Self {
        Self {
            manifest: manifest.clone(),
            repeats: BTreeMap::new(),
            trials: 0,
            found: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, trial: &TrialRow, violations: Vec<Violation>) {
        self.trials += 1;
        self.repeats
            .entry(trial.cell)
            .or_default()
            .insert(trial.repeat);
        for violation in violations {
            let key = (trial.cell, violation.property);
            self.found
                .entry(key)
                .or_insert((0, trial.trial, violation))
                .0 += 1;
        }
    }

    pub fn holds(&self) -> bool {
        self.found
            .keys()
            .all(|&(cell, property)| self.is_excused(cell, property))
            && self.missing().next().is_none()
    }

    /// The violations that the scenario does not permit.
    pub fn unexpected(&self) -> impl Iterator<Item = &Violation> {
        let found = self.found.iter();
        found
            .filter(|((cell, property), _)| !self.is_excused(*cell, property))
            .map(|(_, it)| &it.2)
    }

    /// Whether there is more to say than that all is well.
    pub fn has_news(&self) -> bool {
        !self.found.is_empty() || !self.holds()
    }

    fn cell(&self, number: u32) -> &Cell {
        &self.manifest.cells[number as usize - 1]
    }

    fn is_excused(&self, cell: u32, property: &str) -> bool {
        self.cell(cell).permits(property)
    }

    /// Expected violations that no trial showed. A cell of which a shard holds only a part cannot tell.
    fn missing(&self) -> impl Iterator<Item = (u32, &str)> {
        let complete = self
            .repeats
            .iter()
            .filter(|(_, repeats)| repeats.len() >= self.manifest.trials as usize);
        complete
            .flat_map(|(&cell, _)| {
                self.cell(cell)
                    .expect
                    .iter()
                    .map(move |property| (cell, property.as_str()))
            })
            .filter(|&wanted| !self.found.keys().any(|&key| key == wanted))
    }

    fn place(&self, cell: u32) -> String {
        let values = self.manifest.swept.iter().zip(self.cell(cell).labels());
        let values: Vec<_> = values
            .map(|(key, value)| format!("{key} = {value}"))
            .collect();
        if values.is_empty() {
            String::new()
        } else {
            format!(" with {}", values.join(", "))
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (excused, heading) in [(false, "VIOLATED"), (true, "Violated as expected")] {
            let found = self
                .found
                .iter()
                .filter(|((cell, property), _)| self.is_excused(*cell, property) == excused);
            for ((cell, _), (trials, TrialId(first), violation)) in found.clone().take(SHOWN) {
                let (trials, place) = (count(*trials, "trial"), self.place(*cell));
                writeln!(f, "{heading} in {trials}{place}. In trial {first}:")?;
                writeln!(f, "  {violation}")?;
            }
            if let more @ 1.. = found.count().saturating_sub(SHOWN) {
                writeln!(
                    f,
                    "There are {more} more: see the column `violations` of trials.csv."
                )?;
            }
        }
        for (cell, property) in self.missing() {
            writeln!(
                f,
                "NOT SHOWN: the scenario expects a violation of {property}{}, and none appeared.",
                self.place(cell)
            )?;
        }
        if !self.has_news() {
            let trials = count(self.trials, "trial");
            writeln!(f, "No property was violated in {trials}.")?;
        }
        Ok(())
    }
}
