//! Consistent network views: SCVCA and its baselines.

pub mod check;
pub mod driver;
mod keys;
pub mod measures;
pub mod model;
pub mod plan;
mod recount;
mod report;
pub mod rows;
pub mod transfer;

use anyhow::Result;
use skewlab_experiment::Workload;
use skewlab_experiment::figure::Figure;
use skewlab_experiment::plan::Plan;
use skewlab_experiment::results::measure::About;
use skewlab_experiment::results::{DataFile, Results};
use skewlab_experiment::scenario::{AnyKey, EventKey};
use skewlab_experiment::study::{Reducer, Study};
use skewlab_experiment::trial::{Driver, Trial};
use skewlab_experiment::workload::{Checker, Outline, Sections};
use skewlab_net::Problem;

use self::keys::{FINDINGS, REQUEST, VIEWS};
use self::plan::ViewLoad;
use self::rows::{CarrierRow, LeaseRow, RequestRow, ViewRow};
use crate::cluster::NodeSettings;

pub struct Views;

impl Workload for Views {
    fn name(&self) -> &'static str {
        "views"
    }

    fn keys(&self) -> Vec<AnyKey> {
        vec![VIEWS.any, FINDINGS.any]
    }

    fn event_keys(&self) -> Vec<EventKey> {
        vec![REQUEST]
    }

    fn measures(&self) -> &'static [About] {
        measures::ALL
    }

    fn files(&self) -> Vec<DataFile> {
        vec![
            DataFile::of::<RequestRow>()
                .always()
                .keyed(&["request"])
                .recounted(recount::all),
            DataFile::of::<ViewRow>().keyed(&["view", "router"]),
            DataFile::of::<LeaseRow>(),
            DataFile::of::<CarrierRow>(),
        ]
    }

    fn properties(&self) -> &'static [&'static str] {
        check::PROPERTIES
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        plan::add_request_events(plan)
    }

    fn complete_plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        let load = ViewLoad::new(plan)?;
        NodeSettings::of(plan).views = Some(load.settings());
        plan.parts.insert(load);
        Ok(())
    }

    fn outline(&self, plan: &Plan, outline: &mut Outline) -> Result<()> {
        outline.of_trial.extend(ViewLoad::of(plan).in_words());
        Ok(())
    }

    fn driver(&self, trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
        Ok(driver::start(trial))
    }

    fn checker(&self, results: &Results) -> Result<Option<Checker>> {
        check::stored(results).map(Some)
    }

    fn reducer(&self, results: &Results) -> Result<Option<Reducer>> {
        report::reducer(results).map(Some)
    }

    fn annotate(&self, study: &mut Study) {
        report::annotate(study);
    }

    fn summarise(&self, study: &Study, summary: &mut Sections) -> Result<()> {
        report::summarise(study, summary);
        Ok(())
    }

    fn figures(&self, study: &Study) -> Result<Vec<Figure>> {
        report::figures(study)
    }
}
