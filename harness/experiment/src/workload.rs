//! The one way in which anything is measured.

use anyhow::Result;
use skewlab_net::Problem;

use crate::figure::Figure;
use crate::figure::draw::Panel;
use crate::plan::Plan;
use crate::results::measure::About;
use crate::results::rows::{TrialId, TrialRow};
use crate::results::{Cell, DataFile, Manifest, Results};
use crate::scenario::tables::Scenario;
use crate::scenario::{AnyKey, EventKey};
use crate::study::table::Table;
use crate::study::{Reducer, Study};
use crate::trial::{Driver, Trial};
use crate::violation::Violation;

/// Checks one workload's rows of a stored trial.
pub type Checker = Box<dyn FnMut(TrialId) -> Result<Vec<Violation>>>;

/// Something to run in a lab and to measure. Each method is asked of every workload of the program,
/// in their order, whether or not the scenario uses it. So each does nothing where it does not apply,
/// as it does by default.
#[allow(unused_variables)]
pub trait Workload: Sync {
    /// Result folders record it, so that a program without this workload does not misread them.
    fn name(&self) -> &'static str;

    fn keys(&self) -> Vec<AnyKey> {
        Vec::new()
    }

    fn event_keys(&self) -> Vec<EventKey> {
        Vec::new()
    }

    /// The `ALL` of its [`measures!`](crate::measures).
    fn measures(&self) -> &'static [About] {
        &[]
    }

    /// The files of its own rows.
    fn files(&self) -> Vec<DataFile> {
        Vec::new()
    }

    /// What its checks can find violated, by the names that `expect` and `trials.csv` use.
    fn properties(&self) -> &'static [&'static str] {
        &[]
    }

    /// Validates its keys, and adds its part to a cell's plan: all that events can name, and its endpoints.
    fn plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        Ok(())
    }

    /// The same for what depends on the timeline or on other workloads.
    fn complete_plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        Ok(())
    }

    /// Its lines in `skewlab plan`.
    fn outline(&self, plan: &Plan, outline: &mut Outline) -> Result<()> {
        Ok(())
    }

    /// Adds what readers of a result folder need to know of a cell.
    fn describe_cell(&self, plan: &Plan, cell: &mut Cell) {}

    /// The same for the whole run.
    fn describe_run(&self, scenario: &Scenario, manifest: &mut Manifest) {}

    /// Refuses a cell that this machine cannot run. It is called in the sandbox, before any trial.
    fn probe(&self, scenario: &Scenario) -> Result<()> {
        Ok(())
    }

    /// Whether its background gets ready before the others', where programs make the routes.
    fn may_make_routes(&self) -> bool {
        false
    }

    /// A driver for what must be ready before the trial's clock starts. It runs under `exec` too.
    fn background(&self, trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
        Ok(None)
    }

    /// Or else a driver that is made when the clock has started.
    fn driver(&self, trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
        Ok(None)
    }

    /// Checks its properties again, from the stored rows alone.
    fn checker(&self, results: &Results) -> Result<Option<Checker>> {
        Ok(None)
    }

    /// What makes a whole run fail though no trial did, each as an error message.
    fn failures(&self, results: &Results) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Works out its derived measures.
    fn reducer(&self, results: &Results) -> Result<Option<Reducer>> {
        Ok(None)
    }

    /// Adds what it knows of a study's swept keys and metrics.
    fn annotate(&self, study: &mut Study) {}

    fn summarise(&self, study: &Study, summary: &mut Sections) -> Result<()> {
        Ok(())
    }

    fn figures(&self, study: &Study) -> Result<Vec<Figure>> {
        Ok(Vec::new())
    }

    /// Its panels in the figure of one trial over time, which is in seconds. Each has a `y_title`.
    fn over_time(&self, study: &Study, trial: &TrialRow) -> Result<Vec<Panel>> {
        Ok(Vec::new())
    }
}

/// A plan in words, as lines.
#[derive(Default)]
pub struct Outline {
    pub of_network: Vec<String>,
    pub of_trial: Vec<String>,
}

/// What workloads say in a summary. A table without rows is left out.
#[derive(Default)]
pub struct Sections {
    /// What a reader must know before any number.
    pub alarms: Vec<String>,
    pub tables: Vec<Table>,
    /// Tables that draw conclusions from the others.
    pub findings: Vec<Table>,
    /// The few sentences that a reader wants before any table.
    pub headlines: Vec<String>,
}

impl Outline {
    /// Adds the first few of many lines about the trial.
    pub fn list(&mut self, lines: impl ExactSizeIterator<Item = String>) {
        const SHOWN: usize = 12;
        let more = lines.len().checked_sub(SHOWN).filter(|&more| more > 0);
        let more = more.map(|more| format!("and {more} more"));
        self.of_trial.extend(lines.take(SHOWN).chain(more));
    }

    /// Adds a line with one of the scenario's tables, if it has that.
    pub fn table(&mut self, plan: &Plan, key: &str) -> Result<()> {
        if let Some(table) = plan.scenario.resolved()?.get(key) {
            self.of_trial
                .push(format!("{key}: {}", toml::Value::try_from(table)?).replace('"', ""));
        }
        Ok(())
    }
}
