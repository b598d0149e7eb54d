//! The workloads and built-in scenarios of one program.

use std::path::Path;

use anyhow::Result;
use skewlab_net::BadInput;

use crate::plan::Plan;
use crate::processes::UserProcesses;
use crate::results::{Layout, Results};
use crate::scenario::load::Document;
use crate::scenario::{Builtin, Syntax};
use crate::study::Study;
use crate::traffic::Traffic;
use crate::workload::Workload;

#[derive(Clone)]
pub struct Catalogue {
    pub workloads: Vec<&'static dyn Workload>,
    pub syntax: Syntax,
    pub layout: Layout,
}

impl Catalogue {
    /// The workloads that every program has come after the given ones.
    ///
    /// # Panics
    /// If two workloads give a measure the same name.
    pub fn new(workloads: &[&'static dyn Workload], builtins: &'static [Builtin]) -> Self {
        let workloads = [workloads, &[&UserProcesses, &Traffic]].concat();
        let (mut syntax, mut layout) = (
            Syntax {
                builtins,
                ..Syntax::default()
            },
            Layout::default(),
        );
        for workload in &workloads {
            syntax.keys.extend(workload.keys());
            syntax.events.extend(workload.event_keys());
            layout.workloads.push(workload.name());
            layout.files.extend(workload.files());
            for measure in workload.measures() {
                let is_new = layout
                    .measures
                    .iter()
                    .all(|other| other.name != measure.name);
                assert!(is_new, "two measures are named {}", measure.name);
                layout.measures.push(*measure);
            }
        }
        Self {
            workloads,
            syntax,
            layout,
        }
    }

    /// Cells count from 0 here.
    pub fn plan(&self, document: &Document, cell: usize) -> Result<Plan, BadInput> {
        let plan = document.scenario(cell).and_then(|scenario| {
            let mut plan = Plan::new(scenario, document.base_dir())?;
            self.workloads
                .iter()
                .try_for_each(|it| it.plan(&mut plan))?;
            plan.read_timeline()?;
            self.workloads
                .iter()
                .try_for_each(|it| it.complete_plan(&mut plan))?;
            Ok(plan)
        });
        plan.map_err(|problem| document.explain(cell, &problem))
    }

    pub fn results(&self, dir: &Path) -> Result<Results> {
        Results::open(&self.layout, dir)
    }

    pub fn study(&self, dir: &Path) -> Result<Study> {
        let results = self.results(dir)?;
        let reducers = self.gather(|workload| workload.reducer(&results))?;
        let mut study = Study::of(results, reducers)?;
        self.workloads.iter().for_each(|it| it.annotate(&mut study));
        Ok(study)
    }

    /// Asks each workload in turn, and joins their answers.
    pub fn gather<Answer: IntoIterator>(
        &self,
        mut ask: impl FnMut(&dyn Workload) -> Result<Answer>,
    ) -> Result<Vec<Answer::Item>> {
        let mut all = Vec::new();
        for &workload in &self.workloads {
            all.extend(ask(workload)?);
        }
        Ok(all)
    }
}
