//! The workload of the user's own programs: `[[process]]`, and the metrics that they report.

mod driver;
mod keys;
mod patterns;
mod plan;
mod report;

use anyhow::{Result, bail};
use skewlab_net::Problem;

pub use self::driver::log_end;
pub(crate) use self::driver::sample::{TIME_KEYS, of_date, place};
use self::driver::{Processes, find_user};
use self::keys::{METRICS, PROCESS, Process, ROLES};
pub use self::plan::{Instance, Planned, TrialValues};
use crate::aggregate::{Aggregate, Reducer};
use crate::figure::Figure;
use crate::figure::draw::Panel;
use crate::inputs::Inputs;
use crate::output::{Output, Report, Sections};
use crate::results::rows::{LostRow, MetricRow, ProcessRow, Row, TrialRow};
use crate::results::{DataFile, MetricDeclaration, Recount, RequiredPattern, Results, Tables};
use crate::scenario::AnyKey;
use crate::scenario::tables::Scenario;
use crate::timeline::{Declarations, Timeline};
use crate::trial::{Driver, Trial};
use crate::workload::{Needs, Outline, Part, Workload};

pub(crate) struct UserProcesses;

static OUTPUTS: [Output; 1] = [Output {
    tables: Tables {
        files: &[
            DataFile::of::<ProcessRow>().keyed(&["host", "process", "start"]),
            DataFile::of::<MetricRow>().recounted(recount),
            DataFile::of::<LostRow>(),
        ],
        ..Tables::named("processes")
    },
    checks: None,
    report: &UserProcesses,
}];

impl Workload for UserProcesses {
    fn keys(&self) -> Vec<AnyKey> {
        vec![PROCESS.any, METRICS.any, ROLES.any]
    }

    fn outputs(&self) -> &'static [Output] {
        &OUTPUTS
    }

    fn declare(&self, inputs: &Inputs, declared: &mut Declarations) -> Result<(), Problem> {
        plan::declare(inputs, declared)
    }

    fn plan(
        &self,
        inputs: &Inputs,
        timeline: &Timeline,
        needs: &mut Needs,
    ) -> Result<Option<Box<dyn Part>>, Problem> {
        let planned = Planned::new(inputs, timeline, needs)?;
        Ok((!planned.instances.is_empty()).then(|| Box::new(planned) as _))
    }
}

impl Part for Planned {
    fn outline(&self, _: &Scenario, outline: &mut Outline) -> Result<()> {
        let trial = TrialValues {
            scratch: "{trial.scratch}".into(),
            logs: "{trial.logs}".into(),
            ..TrialValues::default()
        };
        outline.list(self.instances.iter().map(|instance| {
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

    fn may_make_routes(&self) -> bool {
        true
    }

    fn start(&self, trial: &Trial) -> Result<Box<dyn Driver + '_>> {
        Ok(Box::new(Processes::new(self, trial)?))
    }
}

impl Report for UserProcesses {
    fn failures(&self, results: &Results) -> Result<Vec<String>> {
        Ok(patterns::unmatched(results)?
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    fn reducer(&self, results: &Results) -> Result<Option<Reducer>> {
        report::reducer(results).map(Some)
    }

    fn summarise(&self, aggregate: &Aggregate, summary: &mut Sections) -> Result<()> {
        for pattern in patterns::unmatched(&aggregate.results)? {
            summary
                .alarms
                .push(format!("Not measured: {}.", pattern.headline()));
        }
        summary.alarms.extend(report::alarms(aggregate)?);
        summary.tables.extend(report::tables(aggregate));
        Ok(())
    }

    fn figures(&self, aggregate: &Aggregate) -> Result<Vec<Figure>> {
        report::figures(aggregate)
    }

    fn over_time(&self, aggregate: &Aggregate, trial: &TrialRow) -> Result<Vec<Panel>> {
        report::over_time(aggregate, trial)
    }
}

/// What `[metrics]` says, for the manifest.
pub(crate) fn declared_metrics(scenario: &Scenario) -> Vec<MetricDeclaration> {
    let metrics = scenario.get(&METRICS).iter();
    Vec::from_iter(metrics.map(|(name, metric)| MetricDeclaration {
        name: name.clone(),
        unit: metric.unit.clone(),
        higher_is_better: metric.higher_is_better == Some(true),
        lower_is_better: Some(metric.higher_is_better == Some(false)),
        is_counter: metric.is_counter(),
        is_optional: metric.optional,
    }))
}

/// Refuses a `user` that this machine lacks. Call it inside the sandbox.
pub(crate) fn check_users(scenario: &Scenario) -> Result<()> {
    let mut processes = scenario.get(&PROCESS).iter();
    processes.try_for_each(|process| find_user(process).map(drop))
}

/// The patterns that must take a sample somewhere in the run.
pub(crate) fn required_patterns(scenario: &Scenario) -> Vec<RequiredPattern> {
    scenario
        .get(&PROCESS)
        .iter()
        .flat_map(required_of)
        .collect()
}

fn required_of(process: &Process) -> impl Iterator<Item = RequiredPattern> {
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
