//! The calls that clients log, and whether a model of the system allows their results.

mod check;
mod driver;
mod log;
mod measures;
mod model;
mod report;

use anyhow::Result;
use skewlab_net::Problem;

pub use self::check::{Finding, check};
pub use self::log::read_file;
pub use self::model::{DEFAULT_TIME_LIMIT, Model};
use self::model::{OPERATIONS, Operations};
use crate::inputs::Inputs;
use crate::output::{Checker, Checks, Output};
use crate::results::rows::OperationRow;
use crate::results::{DataFile, Results, Tables};
use crate::scenario::AnyKey;
use crate::scenario::tables::Scenario;
use crate::timeline::Timeline;
use crate::trial::{Driver, Trial};
use crate::workload::{Needs, Outline, Part, Workload};

/// A stored trial was decided within its limit, but perhaps on a far quicker machine.
const PATIENCE_WHEN_STORED: u32 = 100;

pub(crate) struct LoggedOperations;

static OUTPUTS: [Output; 1] = [Output {
    tables: Tables {
        measures: measures::ALL,
        files: &[DataFile::of::<OperationRow>().keyed(&["invoked_line"])],
        is_always_named: true,
        ..Tables::named("operations")
    },
    checks: Some(Checks {
        properties: check::PROPERTIES,
        checker: stored,
    }),
    report: &report::OperationsReport,
}];

impl Workload for LoggedOperations {
    fn keys(&self) -> Vec<AnyKey> {
        vec![OPERATIONS.any]
    }

    fn outputs(&self) -> &'static [Output] {
        &OUTPUTS
    }

    fn plan(
        &self,
        inputs: &Inputs,
        _: &Timeline,
        _: &mut Needs,
    ) -> Result<Option<Box<dyn Part>>, Problem> {
        Ok(inputs.scenario.get(&OPERATIONS).map(|it| Box::new(it) as _))
    }
}

impl Part for Operations {
    fn outline(&self, scenario: &Scenario, outline: &mut Outline) -> Result<()> {
        outline.table(scenario, "operations")
    }

    fn start(&self, trial: &Trial) -> Result<Box<dyn Driver + '_>> {
        Ok(Box::new(driver::Listener::start(*self, trial)?))
    }
}

fn stored(results: &Results) -> Result<Checker> {
    let table: Operations =
        serde_json::from_value(results.manifest.scenario["operations"].clone())?;
    let (mut rows, mut undecided) = (results.by_trial()?, results.trials()?);
    undecided.retain(|row| row.undecided.is_some());
    Ok(Box::new(move |trial| {
        if undecided.iter().any(|row| row.trial == trial) {
            return Ok(Vec::new());
        }
        let limit = table.time_limit.0 * PATIENCE_WHEN_STORED;
        Ok(match check(&mut rows.rows(trial)?, table.model, limit)? {
            Finding::Violated(violation) => vec![violation],
            Finding::Holds | Finding::Undecided(_) => Vec::new(),
        })
    }))
}
