//! Holds each cell's measures against the limits of `[[expect]]`.

use std::collections::BTreeSet;

use skewlab_net::nearest;
use skewlab_net::wording::{count, printable};

use crate::Status;
use crate::results::Requirement;
use crate::study::table::{Column, Table};
use crate::study::wording::{estimate, number};
use crate::study::{CellStudy, Metric, Study};

/// How many misses are told in words.
const MOST_TOLD: usize = 10;

pub struct Requirements<'a> {
    study: &'a Study,
    judged: Vec<(&'a CellStudy, &'a Requirement, Outcome)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Met,
    Missed,
    /// So many trials that count have no such value. An outage must not pass for a good run.
    Absent(usize),
    /// The machine left no trial, or no tail, to judge by.
    Distorted,
    /// The folder holds only some of the cell's trials.
    Unfinished,
}

impl<'a> Requirements<'a> {
    pub fn of(study: &'a Study) -> Self {
        let of_cell = |cell: &'a CellStudy| {
            let all = study.planned(cell).requirements.iter();
            all.map(move |requirement| (cell, requirement, judge(study, cell, requirement)))
        };
        Self {
            study,
            judged: study.cells.iter().flat_map(of_cell).collect(),
        }
    }

    pub fn status(&self) -> Status {
        let any = |is: fn(Outcome) -> bool| self.judged.iter().any(|judged| is(judged.2));
        if any(|it| matches!(it, Outcome::Missed | Outcome::Absent(_))) {
            Status::Failed
        } else if any(|it| it == Outcome::Distorted) || self.unjudged() > 0 {
            Status::Inconclusive
        } else {
            Status::Done
        }
    }

    /// For want of trials. A shard, or a side of a comparison, is not meant to have them all.
    fn unjudged(&self) -> usize {
        let manifest = self.study.manifest();
        if manifest.shard.is_some() || manifest.open_ended {
            return 0;
        }
        let all: usize = manifest
            .cells
            .iter()
            .map(|cell| cell.requirements.len())
            .sum();
        all - self
            .judged
            .iter()
            .filter(|judged| judged.2 != Outcome::Unfinished)
            .count()
    }

    /// An error message for each that was not met.
    pub fn errors(&self) -> Vec<String> {
        let errors = self
            .judged
            .iter()
            .filter_map(|&(cell, requirement, outcome)| {
                let (measure, limits) = (&requirement.measure, limits(requirement));
                let found = match outcome {
                    Outcome::Met | Outcome::Unfinished => return None,
                    Outcome::Missed => format!("it is {}", number(cell.mean(measure)?)),
                    Outcome::Distorted => "the machine distorted it in every trial".into(),
                    Outcome::Absent(trials) => {
                        let others = self.study.measures.iter().map(String::as_str);
                        let near = nearest(measure, others).filter(|near| near != measure);
                        let hint = near.map(|near| format!("; the summary has {near}"));
                        format!(
                            "it was not measured in {}{}",
                            count(trials, "trial"),
                            hint.unwrap_or_default()
                        )
                    }
                };
                let place = match self.study.describe(cell, &[]).as_str() {
                    "" => String::new(),
                    setting => format!(" with {setting}"),
                };
                Some(printable(&format!(
                    "{measure} must be {limits}{place}, and {found}"
                )))
            });
        let unjudged = Some(self.unjudged()).filter(|&count| count > 0);
        let unjudged = unjudged.map(|number| {
            format!(
                "the folder lacks trials, so {} cannot be judged; finish it with `run --resume`",
                count(number, "requirement")
            )
        });
        errors.take(MOST_TOLD).chain(unjudged).collect()
    }

    pub fn table(&self) -> Table {
        let mut columns = vec![Column::text("measure")];
        columns.extend(self.study.factors.iter().map(|it| Column::text(&it.title)));
        columns.extend([
            Column::text("must be"),
            Column::numeric("is"),
            Column::text(""),
        ]);
        let mut table = Table::new("Requirements", columns);
        for &(cell, requirement, outcome) in &self.judged {
            let mut row = vec![requirement.measure.clone()];
            row.extend(
                (0..self.study.factors.len()).map(|at| self.study.level(cell, at).to_owned()),
            );
            let found = cell.estimate(&requirement.measure).map(estimate);
            let word = match outcome {
                Outcome::Met => "met",
                Outcome::Missed => "MISSED",
                Outcome::Absent(_) => "NOT MEASURED",
                Outcome::Distorted => "distorted",
                Outcome::Unfinished => "trials are missing",
            };
            row.extend([limits(requirement), found.unwrap_or_default(), word.into()]);
            table.rows.push(row);
        }
        table
    }
}

fn judge(study: &Study, cell: &CellStudy, requirement: &Requirement) -> Outcome {
    let (manifest, measure) = (study.manifest(), requirement.measure.as_str());
    let repeats = BTreeSet::from_iter(cell.all_trials().map(|trial| trial.repeat));
    if repeats.len() < manifest.trials as usize && !manifest.open_ended && cell.failed.is_empty() {
        return Outcome::Unfinished;
    }
    let mut declared = study.results.layout.measures.iter();
    let is_tail = Metric::of_measure(measure).is_some_and(|(_, statistic)| statistic == "p99")
        || declared.any(|about| about.name == measure && about.median.is_some());
    let bound = cell
        .trials
        .iter()
        .filter(|trial| !is_tail || trial.tail_valid != Some(false));
    let absent = bound
        .filter(|trial| cell.value(measure, trial.repeat).is_none())
        .count();
    let holds = |value| {
        requirement.below.is_none_or(|limit| value < limit)
            && requirement.above.is_none_or(|limit| value > limit)
    };
    match cell.mean(measure) {
        _ if absent > 0 => Outcome::Absent(absent),
        Some(value) if holds(value) => Outcome::Met,
        Some(_) => Outcome::Missed,
        None if cell.trials.is_empty() && !cell.failed.is_empty() => {
            Outcome::Absent(cell.failed.len())
        }
        None => Outcome::Distorted,
    }
}

fn limits(requirement: &Requirement) -> String {
    let sides = [("above", requirement.above), ("below", requirement.below)];
    let given = sides
        .into_iter()
        .filter_map(|(side, limit)| Some(format!("{side} {}", limit?)));
    Vec::from_iter(given).join(" and ")
}
