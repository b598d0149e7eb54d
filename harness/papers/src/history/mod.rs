//! History storage for publish/subscribe.

pub mod check;
mod claims;
mod crowding;
pub mod driver;
pub mod keys;
pub mod measures;
pub mod plan;
mod report;
pub mod rows;

use anyhow::Result;
use skewlab_experiment::Workload;
use skewlab_experiment::figure::Figure;
use skewlab_experiment::plan::Plan;
use skewlab_experiment::results::measure::About;
use skewlab_experiment::results::rows::{Row, TrialRow};
use skewlab_experiment::results::{DataFile, Recount, Results};
use skewlab_experiment::scenario::AnyKey;
use skewlab_experiment::study::failures::{alarm, shortfall};
use skewlab_experiment::study::{Reducer, Stalls, Study};
use skewlab_experiment::trial::{Driver, Trial};
use skewlab_experiment::workload::{Checker, Outline, Sections};
use skewlab_net::Problem;

use self::keys::HISTORY;
use self::measures::PUBLISH_P99_MS;
use self::plan::HistoryLoad;
use self::rows::{BlockRow, HistoryRow, Operation, Purpose, StorageRow};
use crate::cluster::NodeSettings;
use crate::history::measures::{
    LOAD_MAX_OVER_MEAN, RECORDS_ACKED, RECORDS_LOST, RECORDS_PUBLISHED,
};

pub struct History;

impl Workload for History {
    fn name(&self) -> &'static str {
        "history"
    }

    fn keys(&self) -> Vec<AnyKey> {
        vec![HISTORY.any]
    }

    fn measures(&self) -> &'static [About] {
        measures::ALL
    }

    fn files(&self) -> Vec<DataFile> {
        vec![
            DataFile::of::<HistoryRow>().recounted(recount),
            DataFile::of::<BlockRow>(),
            DataFile::of::<StorageRow>().keyed(&["host"]),
        ]
    }

    fn properties(&self) -> &'static [&'static str] {
        check::PROPERTIES
    }

    fn plan(&self, plan: &mut Plan) -> Result<(), Problem> {
        if let Some(table) = plan.scenario.get(&HISTORY) {
            plan.scenario.refuse_warmup("[history]")?;
            let load = HistoryLoad::new(table, &plan.network)?;
            plan.has_foreground |= table.topics > 0;
            NodeSettings::of(plan).history = load.settings;
            plan.parts.insert(load);
        }
        Ok(())
    }

    fn outline(&self, plan: &Plan, outline: &mut Outline) -> Result<()> {
        outline
            .of_trial
            .extend(plan.parts.get().map(HistoryLoad::in_words));
        outline.table(plan, "history")
    }

    fn driver(&self, trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
        Ok(driver::start(trial))
    }

    fn checker(&self, results: &Results) -> Result<Option<Checker>> {
        check::stored(results).map(Some)
    }

    fn reducer(&self, results: &Results) -> Result<Option<Reducer>> {
        let mut crowding = crowding::reducer(results)?;
        let (mut history, mut stalls) = (results.by_trial::<HistoryRow>()?, results.by_trial()?);
        Ok(Some(Box::new(move |row, measured| {
            if let Some(stalls) = Stalls::of(row, &stalls.rows(row.trial)?) {
                let mut spans = Vec::new();
                history.each(row.trial, |it| {
                    let span = it.issued_ms.zip(it.latency_ms);
                    spans.extend(span.filter(|_| it.operation == Operation::Publish));
                })?;
                let p99 = stalls.of_spans(&spans, |it| it.quantile(0.99));
                measured.set(&PUBLISH_P99_MS, p99);
            }
            crowding(row, measured)
        })))
    }

    fn summarise(&self, study: &Study, summary: &mut Sections) -> Result<()> {
        summary.alarms.extend(alarm(study, "publishes", |_, row| {
            shortfall(row.get(&RECORDS_ACKED), row.get(&RECORDS_PUBLISHED))
        }));
        summary
            .alarms
            .extend(alarm(study, "replays", report::failed_replays));
        summary.tables.extend([
            report::records(study),
            report::replays(study),
            report::storage(study),
        ]);
        summary.findings.push(claims::table(study));
        Ok(())
    }

    fn figures(&self, study: &Study) -> Result<Vec<Figure>> {
        report::figures(study)
    }
}

fn recount(recount: &Recount) -> Result<()> {
    let (mut history, stores) = (
        recount.by_trial::<HistoryRow>()?,
        recount.rows(StorageRow::FILE)?,
    );
    for row in recount.trials {
        let (mut published, mut audited) = (0, 0);
        history.each(row.trial, |record| {
            published += u64::from(record.operation == Operation::Publish);
            audited += u64::from(record.purpose == Some(Purpose::Audit));
        })?;
        let (records, listed) = (
            |kind| recount.of(row, HistoryRow::FILE, kind),
            TrialRow::FILE,
        );
        records("published record").exactly(published, row.get(&RECORDS_PUBLISHED), listed)?;
        let [acked, lost] =
            [&RECORDS_ACKED, &RECORDS_LOST].map(|count| row.get(count).unwrap_or(0));
        records("audited record").at_least(audited, acked.saturating_sub(lost), listed)?;
        let had_stores = row.get(&LOAD_MAX_OVER_MEAN).is_some();
        recount.of(row, StorageRow::FILE, "row").at_least(
            stores(row),
            had_stores.into(),
            listed,
        )?;
    }
    Ok(())
}
