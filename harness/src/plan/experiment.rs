//! A scenario with every cell of its sweep validated.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use super::Plan;
use crate::check;
use crate::exit::BadInput;
use crate::results::{Cell, RequiredPattern, hash_bytes};
use crate::scenario::Problem;
use crate::scenario::load::Document;
use crate::scenario::tables::process::Process;
use crate::scenario::tables::{Expect, Scenario};

const MAX_TRIALS: u64 = 10_000_000;
const MAX_RETRIES: u32 = 100;

pub struct Experiment {
    pub document: Document,
    /// The first cell's. The keys that describe the whole run are the same in every cell.
    pub scenario: Scenario,
    pub cells: Vec<Cell>,
    /// What the importers and the planner have to say, without repeats.
    pub notes: Vec<String>,
    /// The programs that trials start, by the names that the scenario gives them.
    pub programs: BTreeMap<String, PathBuf>,
    /// Each process that has a `user`, with that user.
    pub users: BTreeSet<(String, String)>,
    /// Why netem cannot shape some cell, if it cannot.
    pub netem_obstacle: Option<String>,
}

impl Experiment {
    /// Plans every cell, so that a mistake shows before anything starts. No plan is kept, because a
    /// sweep may have thousands.
    pub fn new(document: Document) -> Result<Self, BadInput> {
        let scenario = document
            .scenario(0)
            .map_err(|problem| document.explain(0, &problem))?;
        let mut experiment = Self {
            document,
            scenario,
            cells: Vec::new(),
            notes: Vec::new(),
            programs: BTreeMap::new(),
            users: BTreeSet::new(),
            netem_obstacle: None,
        };
        experiment
            .validate()
            .map_err(|problem| experiment.document.explain(0, &problem))?;
        for cell in 0..experiment.document.cells() {
            let plan = experiment.plan(cell)?;
            experiment.cells.push(experiment.describe(cell, &plan));
            experiment.programs.extend(plan.programs());
            let tables = plan.scenario.process.iter();
            experiment
                .users
                .extend(tables.filter_map(|it| Some((it.name.clone(), it.user.clone()?.0))));
            experiment.netem_obstacle = experiment.netem_obstacle.or_else(|| plan.netem_obstacle());
            for note in plan.notes {
                if !experiment.notes.contains(&note) {
                    experiment.notes.push(note);
                }
            }
        }
        Ok(experiment)
    }

    /// Cells count from 0 here.
    pub fn plan(&self, cell: usize) -> Result<Plan, BadInput> {
        Plan::of(&self.document, cell)
    }

    fn validate(&self) -> Result<(), Problem> {
        let Scenario {
            trials,
            retries,
            ref expect,
            ..
        } = self.scenario;
        let total = u64::from(trials) * self.document.cells() as u64;
        if !(1..=MAX_TRIALS).contains(&total) {
            return Err(Problem::at(
                "trials",
                format!("this makes {total} trials in all; the limits are 1 and {MAX_TRIALS}"),
            ));
        }
        if retries > MAX_RETRIES {
            return Err(Problem::at(
                "retries",
                format!("the limit is {MAX_RETRIES}"),
            ));
        }
        let properties = check::properties();
        for (index, expect) in expect.iter().enumerate() {
            for (key, names) in [
                ("violation", expect.violation.as_slice()),
                ("allow", &expect.allow),
            ] {
                if let Some(name) = names
                    .iter()
                    .find(|name| !properties.contains(&name.as_str()))
                {
                    let problem = Problem::at(
                        format!("expect[{index}].{key}"),
                        format!("there is no property named {name:?}"),
                    );
                    return Err(problem.remedy(format!("use one of: {}", properties.join(", "))));
                }
            }
            if let Some((key, _)) =
                conditions(expect).find(|(key, _)| self.document.value(0, key).is_none())
            {
                let problem = Problem::at(
                    format!("expect[{index}].when"),
                    format!("the scenario neither sets nor sweeps {key}"),
                );
                return Err(problem.remedy("name a key of [sweep]"));
            }
        }
        Ok(())
    }

    fn describe(&self, cell: usize, plan: &Plan) -> Cell {
        let applies = |expect: &&Expect| {
            conditions(expect)
                .all(|(key, value)| self.document.value(cell, &key).as_ref() == Some(value))
        };
        let expected = self.scenario.expect.iter().filter(applies);
        Cell {
            values: self
                .document
                .swept_values(cell)
                .into_iter()
                .cloned()
                .collect(),
            topology: hash_bytes(plan.outline().as_bytes()),
            expect: expected
                .clone()
                .flat_map(|expect| expect.violation.as_slice())
                .cloned()
                .collect(),
            allow: expected.flat_map(|expect| &expect.allow).cloned().collect(),
            patterns: plan
                .scenario
                .process
                .iter()
                .flat_map(required_patterns)
                .collect(),
        }
    }
}

fn required_patterns(process: &Process) -> impl Iterator<Item = RequiredPattern> {
    let metrics = process
        .samples
        .iter()
        .map(|sample| &sample.metric)
        .chain(&process.timed);
    let required = process.samples.iter().filter(|sample| !sample.optional);
    required.map(move |sample| RequiredPattern {
        process: process.name.clone(),
        metric: sample.metric.clone(),
        pattern: sample.pattern.clone(),
        shares_metric: metrics
            .clone()
            .filter(|&name| *name == sample.metric)
            .count()
            > 1,
    })
}

/// Each dotted key of `when` with its value. An unquoted key arrives as nested tables.
fn conditions(expect: &Expect) -> impl Iterator<Item = (String, &Value)> {
    let mut pending: Vec<_> = expect
        .when
        .iter()
        .map(|(key, value)| (key.clone(), value))
        .collect();
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                (key, Value::Object(table)) => pending.extend(
                    table
                        .iter()
                        .map(|(step, value)| (format!("{key}.{step}"), value)),
                ),
                condition => return Some(condition),
            }
        }
    })
}
