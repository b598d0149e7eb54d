//! The workloads and built-in scenarios of one program.

use std::path::Path;

use anyhow::Result;
use skewlab_net::BadInput;
use skewlab_net::change::KINDS;

use crate::aggregate::Aggregate;
use crate::operations::LoggedOperations;
use crate::output::{Output, Report};
use crate::plan::Plan;
use crate::processes::UserProcesses;
use crate::results::{Layout, Results};
use crate::scenario::load::Document;
use crate::scenario::{Builtin, Syntax};
use crate::traffic;
use crate::workload::Workload;

#[derive(Clone)]
pub struct Registry {
    workloads: Vec<&'static dyn Workload>,
    pub(crate) outputs: Vec<&'static Output>,
    pub syntax: Syntax,
    pub layout: Layout,
}

impl Registry {
    /// The user's own processes, which every program has, come after the given workloads.
    ///
    /// # Panics
    /// If two workloads give a measure the same name.
    pub fn new(workloads: &[&'static dyn Workload], builtins: &'static [Builtin]) -> Self {
        let workloads = [workloads, &[&LoggedOperations, &UserProcesses]].concat();
        let mut outputs = Vec::from_iter(workloads.iter().flat_map(|it| it.outputs()));
        outputs.push(&traffic::OUTPUT);
        let event_keys = workloads.iter().flat_map(|it| it.event_keys());
        Self {
            syntax: Syntax {
                keys: workloads.iter().flat_map(|it| it.keys()).collect(),
                events: KINDS.iter().copied().chain(event_keys).collect(),
                builtins,
            },
            layout: Layout::new(outputs.iter().map(|output| output.tables)),
            workloads,
            outputs,
        }
    }

    /// Cells count from 0 here.
    pub fn plan(&self, document: &Document, cell: usize) -> Result<Plan, BadInput> {
        let plan = |scenario| Plan::new(scenario, document.base_dir(), &self.workloads);
        let plan = document.scenario(cell).and_then(plan);
        plan.map_err(|problem| document.explain(cell, &problem))
    }

    pub fn results(&self, dir: &Path) -> Result<Results> {
        Results::open(&self.layout, dir)
    }

    pub fn aggregate(&self, dir: &Path) -> Result<Aggregate> {
        let results = self.results(dir)?;
        let reducers = self.gather(&results, |report| report.reducer(&results))?;
        let mut aggregate = Aggregate::of(results, reducers)?;
        for output in self.outputs_of(&aggregate.results) {
            output.report.annotate(&mut aggregate);
        }
        Ok(aggregate)
    }

    /// Those that a folder has.
    pub(crate) fn outputs_of(&self, results: &Results) -> Vec<&'static Output> {
        let all = self.outputs.iter().copied();
        all.filter(|it| results.layout.has(it.tables.name))
            .collect()
    }

    /// Asks the report of each of a folder's outputs in turn, and joins their answers.
    pub fn gather<Answer: IntoIterator>(
        &self,
        results: &Results,
        mut ask: impl FnMut(&dyn Report) -> Result<Answer>,
    ) -> Result<Vec<Answer::Item>> {
        let mut all = Vec::new();
        for output in self.outputs_of(results) {
            all.extend(ask(output.report)?);
        }
        Ok(all)
    }
}
