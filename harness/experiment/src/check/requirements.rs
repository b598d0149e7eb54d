//! Holds each cell's measures against the limits of `[[expect]]`.

use std::collections::BTreeSet;

use skewlab_net::nearest;
use skewlab_net::wording::{count, printable};

use super::outcome::{Lack, Outcome, found};
use crate::Status;
use crate::aggregate::table::{Column, Table};
use crate::aggregate::wording::{UNCERTAIN, judged};
use crate::aggregate::{Aggregate, CellAggregate, Judged};
use crate::results::Requirement;
use crate::results::rows::TrialId;

/// How many misses are told in words.
const MOST_TOLD: usize = 10;

pub struct Requirements<'a> {
    aggregate: &'a Aggregate,
    judged: Vec<(&'a CellAggregate, &'a Requirement, Outcome)>,
}

impl<'a> Requirements<'a> {
    pub fn of(aggregate: &'a Aggregate) -> Self {
        let of_cell = |cell: &'a CellAggregate| {
            let all = aggregate.planned(cell).requirements.iter();
            all.map(move |requirement| {
                (cell, requirement, Outcome::of(aggregate, cell, requirement))
            })
        };
        Self {
            aggregate,
            judged: aggregate.cells.iter().flat_map(of_cell).collect(),
        }
    }

    pub fn status(&self) -> Status {
        let is_open =
            |it: &(_, _, Outcome)| matches!(it.2, Outcome::Distorted | Outcome::Uncertain);
        if self.missed().next().is_some() {
            Status::Failed
        } else if self.judged.iter().any(is_open) || self.unjudged() > 0 {
            Status::Inconclusive
        } else {
            Status::Done
        }
    }

    /// The measures whose limits were not kept.
    pub fn missed(&self) -> impl Iterator<Item = &str> {
        let missed = (self.judged.iter())
            .filter(|it| matches!(it.2, Outcome::Missed | Outcome::Lacking(..)));
        missed.map(|it| it.1.measure.as_str())
    }

    /// The trials whose own values are beyond a limit that was not kept.
    pub fn blamed(&self) -> BTreeSet<TrialId> {
        let missed = self.judged.iter().filter(|it| it.2 == Outcome::Missed);
        let of_limit = missed.flat_map(|&(cell, limit, _)| {
            cell.trials.iter().filter(move |it| {
                Outcome::of_value(cell.judged(&limit.measure, it.repeat), limit) == Outcome::Missed
            })
        });
        of_limit.map(|it| it.trial).collect()
    }

    /// For want of trials. A shard, or a side of a comparison, is not meant to have them all.
    fn unjudged(&self) -> usize {
        let manifest = self.aggregate.manifest();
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
                    Outcome::Missed => format!("it is {}", decisive(cell, requirement, false)),
                    Outcome::Uncertain => format!(
                        "it is {}, which is too uncertain to tell",
                        decisive(cell, requirement, false)
                    ),
                    Outcome::Distorted if cell.trials.is_empty() => {
                        "the machine distorted it in every trial".into()
                    }
                    Outcome::Distorted => {
                        "the machine distorted every attempt at one of the trials".into()
                    }
                    Outcome::Lacking(lack, trials) => self.lack(measure, lack, trials),
                };
                let place = match self.aggregate.describe(cell, &[]).as_str() {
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

    fn lack(&self, measure: &str, lack: Lack, trials: usize) -> String {
        let trials = count(trials, "trial");
        match lack {
            Lack::LostSamples => format!("samples were overwritten or unreadable in {trials}"),
            Lack::SilentSource => format!(
                "a source gave no sample in {trials}; if that is expected, give its pattern \
                 or the metric `optional = true`"
            ),
            Lack::Value => {
                let shown = self.aggregate.measures.iter().filter(|it| it.is_shown);
                let mut names = shown.map(|it| it.name.as_str());
                let of_setup = format!("{measure}[setup]");
                let near = nearest(measure, names.clone());
                let near = names.find(|name| *name == of_setup).or(near);
                let hint = near.filter(|near| *near != measure);
                let hint = hint.map(|near| format!("; the summary has {near}"));
                format!(
                    "it was not measured in {trials}{}",
                    hint.unwrap_or_default()
                )
            }
        }
    }

    pub fn table(&self) -> Table {
        let mut columns = vec![Column::text("measure")];
        columns.extend(self.aggregate.factor_columns());
        columns.extend([
            Column::text("must be"),
            Column::numeric("is"),
            Column::text(""),
        ]);
        let mut table = Table::new("Requirements", columns);
        for &(cell, requirement, outcome) in &self.judged {
            let mut row = vec![requirement.measure.clone()];
            row.extend(self.aggregate.levels(cell));
            let word = match outcome {
                Outcome::Met => "met",
                Outcome::Missed => "MISSED",
                Outcome::Lacking(Lack::Value, _) => "NOT MEASURED",
                Outcome::Lacking(Lack::LostSamples, _) => "SAMPLES LOST",
                Outcome::Lacking(Lack::SilentSource, _) => "MISSED: a source was silent",
                Outcome::Uncertain => "uncertain",
                Outcome::Distorted => "distorted",
                Outcome::Unfinished => "trials are missing",
            };
            row.extend([
                limits(requirement),
                decisive(cell, requirement, true),
                word.into(),
            ]);
            table.rows.push(row);
        }
        let mut values = self.judged.iter().flat_map(|it| found(it.0, it.1));
        table
            .notes
            .extend(values.any(Judged::is_uncertain).then(|| UNCERTAIN.into()));
        table
    }
}

/// The value on which the outcome rests, in words: the mean, or the worst trial's.
fn decisive(cell: &CellAggregate, requirement: &Requirement, with_interval: bool) -> String {
    let values = cell.each(&requirement.measure);
    if !requirement.every_trial {
        return judged(&values, with_interval);
    }
    let badness = |&value: &Judged| {
        let (least, most) = value.range().unwrap_or_default();
        let over = requirement.below.map(|limit| most - limit);
        let under = requirement.above.map(|limit| limit - least);
        let excess = over.into_iter().chain(under).fold(f64::MIN, f64::max);
        (
            Outcome::of_value(value, requirement) == Outcome::Missed,
            excess,
        )
    };
    let measured = values.into_iter().filter(|value| *value != Judged::Missing);
    let worst = measured.reduce(|a, b| if badness(&b) > badness(&a) { b } else { a });
    worst.map_or(String::new(), |worst| {
        format!("{} at worst", judged(&[worst], false))
    })
}

fn limits(requirement: &Requirement) -> String {
    let sides = [("above", requirement.above), ("below", requirement.below)];
    let given = sides
        .into_iter()
        .filter_map(|(side, limit)| Some(format!("{side} {}", limit?)));
    let scope = if requirement.every_trial {
        " in every trial"
    } else {
        ""
    };
    Vec::from_iter(given).join(" and ") + scope
}
