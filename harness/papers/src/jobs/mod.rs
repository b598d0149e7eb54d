//! Job queues on the CNs, and their rebalancing.

mod check;
mod claims;
mod driver;
mod keys;
pub mod measures;
mod model;
mod plan;
mod report;
mod rows;

use anyhow::Result;
use skewlab_experiment::Workload;
use skewlab_experiment::figure::Figure;
use skewlab_experiment::plan::Plan;
use skewlab_experiment::results::measure::About;
use skewlab_experiment::results::rows::{Row, TrialRow};
use skewlab_experiment::results::{DataFile, Recount, Results};
use skewlab_experiment::scenario::AnyKey;
use skewlab_experiment::study::Study;
use skewlab_experiment::study::failures::{alarm, shortfall};
use skewlab_experiment::trial::{Driver, Trial};
use skewlab_experiment::workload::{Checker, Outline, Sections};
use skewlab_net::Problem;

use self::keys::JOBS;
use self::plan::JobLoad;
use self::rows::{JobRow, JobRunRow};
use crate::cluster::NodeSettings;
use crate::jobs::measures::{JOBS_COMPLETED, JOBS_SUBMITTED};

pub struct Jobs;

impl Workload for Jobs {
    fn name(&self) -> &'static str {
        "jobs"
    }

    fn keys(&self) -> Vec<AnyKey> {
        vec![JOBS.any]
    }

    fn measures(&self) -> &'static [About] {
        measures::ALL
    }

    fn files(&self) -> Vec<DataFile> {
        vec![
            DataFile::of::<JobRow>().keyed(&["job"]).recounted(recount),
            DataFile::of::<JobRunRow>(),
        ]
    }

    fn properties(&self) -> &'static [&'static str] {
        check::PROPERTIES
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        if let Some(table) = plan.scenario.get(&JOBS) {
            plan.scenario.refuse_warmup("[jobs]")?;
            let load = JobLoad::new(table, &plan.network)?;
            plan.has_foreground = true;
            NodeSettings::of(plan).jobs = Some(load.settings.clone());
            plan.parts.insert(load);
        }
        Ok(())
    }

    fn outline(&self, plan: &Plan, outline: &mut Outline) -> Result<()> {
        outline.table(plan, "jobs")
    }

    fn driver(&self, trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
        Ok(driver::start(trial))
    }

    fn checker(&self, results: &Results) -> Result<Option<Checker>> {
        check::stored(results).map(Some)
    }

    fn summarise(&self, study: &Study, summary: &mut Sections) -> Result<()> {
        summary.alarms.extend(alarm(study, "jobs", |_, row| {
            shortfall(row.get(&JOBS_COMPLETED), row.get(&JOBS_SUBMITTED))
        }));
        summary.tables.push(report::table(study));
        summary.findings.push(claims::table(study));
        Ok(())
    }

    fn figures(&self, study: &Study) -> Result<Vec<Figure>> {
        report::figures(study)
    }
}

fn recount(recount: &Recount) -> Result<()> {
    let (mut jobs, runs) = (
        recount.by_trial::<JobRow>()?,
        recount.rows(JobRunRow::FILE)?,
    );
    for row in recount.trials {
        let (rows, jobs) = (|file| recount.of(row, file, "row"), jobs.rows(row.trial)?);
        rows(JobRow::FILE).exactly(jobs.len() as u64, row.get(&JOBS_SUBMITTED), TrialRow::FILE)?;
        let started: u64 = jobs.iter().map(|job| u64::from(job.runs)).sum();
        rows(JobRunRow::FILE).exactly(runs(row), started, JobRow::FILE)?;
    }
    Ok(())
}
