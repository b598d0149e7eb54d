//! The workload of the user's own programs: `[[process]]`, and the metrics that they report.

mod driver;
mod keys;
mod labels;
mod patterns;
mod plan;
mod report;

use anyhow::{Result, bail};
use skewlab_net::Problem;

pub use self::driver::log_end;
use self::driver::{Processes, find_user};
use self::keys::{METRICS, PROCESS, Process};
pub use self::plan::{Instance, Planned, TrialValues};
use crate::figure::Figure;
use crate::figure::draw::Panel;
use crate::plan::Plan;
use crate::results::rows::{LostRow, MetricRow, ProcessRow, Row, TrialRow};
use crate::results::{
    Cell, DataFile, Manifest, MetricDeclaration, Recount, RequiredPattern, Results,
};
use crate::scenario::AnyKey;
use crate::scenario::tables::Scenario;
use crate::study::{Reducer, Study};
use crate::trial::{Driver, Trial};
use crate::workload::{Outline, Sections, Workload};

pub(crate) struct UserProcesses;

impl Workload for UserProcesses {
    fn name(&self) -> &'static str {
        "processes"
    }

    fn keys(&self) -> Vec<AnyKey> {
        vec![PROCESS.any, METRICS.any]
    }

    fn files(&self) -> Vec<DataFile> {
        vec![
            DataFile::of::<ProcessRow>().keyed(&["host", "process", "start"]),
            DataFile::of::<MetricRow>().recounted(recount),
            DataFile::of::<LostRow>(),
        ]
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        Planned::add_to(plan)
    }

    fn outline(&self, plan: &Plan, outline: &mut Outline) -> Result<()> {
        let trial = TrialValues {
            scratch: "{trial.scratch}".into(),
            logs: "{trial.logs}".into(),
            ..TrialValues::default()
        };
        outline.list(Planned::of(plan).instances.iter().map(|instance| {
            let invocation = instance.invocation(&trial);
            format!(
                "{}: {} {:?}",
                instance.label,
                invocation.program.display(),
                invocation.arguments
            )
        }));
        Ok(())
    }

    fn describe_cell(&self, plan: &Plan, cell: &mut Cell) {
        cell.patterns.extend(
            plan.scenario
                .get(&PROCESS)
                .iter()
                .flat_map(required_patterns),
        );
    }

    fn describe_run(&self, scenario: &Scenario, manifest: &mut Manifest) {
        let metrics = scenario.get(&METRICS).iter();
        manifest
            .metrics
            .extend(metrics.map(|(name, metric)| MetricDeclaration {
                name: name.clone(),
                unit: metric.unit.clone(),
                higher_is_better: metric.higher_is_better == Some(true),
                lower_is_better: Some(metric.higher_is_better == Some(false)),
                is_counter: metric.is_counter(),
                is_optional: metric.optional,
            }));
    }

    fn probe(&self, scenario: &Scenario) -> Result<()> {
        scenario
            .get(&PROCESS)
            .iter()
            .try_for_each(|process| find_user(process).map(drop))
    }

    fn may_make_routes(&self) -> bool {
        true
    }

    fn background(&self, trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
        Ok(Some(Box::new(Processes::new(trial)?)))
    }

    fn failures(&self, results: &Results) -> Result<Vec<String>> {
        Ok(patterns::unmatched(results)?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    fn reducer(&self, results: &Results) -> Result<Option<Reducer>> {
        report::reducer(results).map(Some)
    }

    fn summarise(&self, study: &Study, summary: &mut Sections) -> Result<()> {
        for pattern in patterns::unmatched(&study.results)? {
            summary
                .alarms
                .push(format!("Not measured: {}.", pattern.headline()));
        }
        summary.alarms.extend(report::alarms(study)?);
        summary.tables.extend(report::tables(study));
        Ok(())
    }

    fn figures(&self, study: &Study) -> Result<Vec<Figure>> {
        report::figures(study)
    }

    fn over_time(&self, study: &Study, trial: &TrialRow) -> Result<Vec<Panel>> {
        report::over_time(study, trial)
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

fn recount(recount: &Recount) -> Result<()> {
    // A source without samples has columns too, but no median.
    if recount.summary_has(|name| name.starts_with("metric.") && name.contains(".median"))? {
        recount.require(ProcessRow::FILE)?;
        let samples = recount.rows(MetricRow::FILE)?;
        if recount.trials.iter().all(|row| samples(row) == 0) {
            bail!(recount.damaged("metrics.csv is missing or empty, yet summary.csv has metrics"));
        }
    }
    Ok(())
}
