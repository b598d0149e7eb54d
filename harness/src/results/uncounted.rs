//! Finds lost and doubled rows in a folder without `written.csv`, by what its files say of each other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use skewlab_node::contract::Class;

use super::history_rows::{HistoryRow, Operation, Purpose, StorageRow};
use super::inventory::Inventory;
use super::job_rows::{JobRow, JobRunRow};
use super::reader::Table;
use super::rows::{
    CarrierRow, HostRow, LeaseRow, LinkRow, MessageRow, MetricRow, ProcessRow, RequestRow, Row,
    TrialRow, ViewRow,
};
use super::{Results, SUMMARY};

pub(super) fn verify(results: &Results, inventory: &Inventory, trials: &[TrialRow]) -> Result<()> {
    let mut counts = BTreeMap::new();
    for file in [
        HostRow::FILE,
        LinkRow::FILE,
        JobRunRow::FILE,
        LeaseRow::FILE,
        CarrierRow::FILE,
        StorageRow::FILE,
    ] {
        counts.insert(file, inventory.count(file)?);
    }
    let mut requests = results.by_trial::<RequestRow>()?;
    let mut views = results.by_trial::<ViewRow>()?;
    let mut messages = results.by_trial::<MessageRow>()?;
    let mut jobs = results.by_trial::<JobRow>()?;
    let mut history = results.by_trial::<HistoryRow>()?;
    let mut networks = BTreeMap::new();
    for row in trials {
        let trial = row.trial;
        let count = |file| counts[file].get(&trial).copied().unwrap_or(0);
        let exactly = |file, thing, found: u64, wanted: Option<u64>, by| match wanted {
            Some(wanted) if wanted != found => {
                Err(inventory.miscount(file, trial, thing, found, wanted, by))
            }
            _ => Ok(()),
        };
        let at_least = |file, thing, found: u64, least: u64, by| {
            exactly(file, thing, found, Some(least.max(found)), by)
        };
        let listed = TrialRow::FILE;

        let asked = requests.rows(trial)?;
        exactly(
            RequestRow::FILE,
            "row",
            asked.len() as u64,
            row.requests,
            listed,
        )?;
        let shown = views.rows(trial)?;
        let stored: BTreeSet<_> = shown.iter().map(|part| part.view).collect();
        let served: BTreeSet<_> = asked.iter().filter_map(|request| request.view).collect();
        if row.routers > Some(0) {
            let kept = served.intersection(&stored).count() as u64;
            exactly(
                ViewRow::FILE,
                "view",
                kept,
                Some(served.len() as u64),
                RequestRow::FILE,
            )?;
        }
        let violated = |property| row.violations.iter().any(|list| list.contains(property));
        at_least(
            LeaseRow::FILE,
            "row",
            count(LeaseRow::FILE),
            2 * u64::from(violated("C5")),
            listed,
        )?;
        let had_pcn = asked
            .iter()
            .any(|request| request.view.is_some() && request.pcn.is_some());
        at_least(
            LeaseRow::FILE,
            "row",
            count(LeaseRow::FILE),
            had_pcn.into(),
            RequestRow::FILE,
        )?;
        let had_down = !violated("C6") && shown.iter().any(|part| !part.down.is_empty());
        at_least(
            CarrierRow::FILE,
            "row",
            count(CarrierRow::FILE),
            had_down.into(),
            ViewRow::FILE,
        )?;

        let (mut view, mut control) = (0, 0);
        messages.each(trial, |message| match message.class {
            Class::View => view += 1,
            Class::Election | Class::Report => control += 1,
            Class::Jobs | Class::History => {}
        })?;
        exactly(
            MessageRow::FILE,
            "view message",
            view,
            row.view_messages,
            listed,
        )?;
        exactly(
            MessageRow::FILE,
            "control message",
            control,
            row.control_messages,
            listed,
        )?;

        let submitted = jobs.rows(trial)?;
        exactly(
            JobRow::FILE,
            "row",
            submitted.len() as u64,
            row.jobs_submitted,
            listed,
        )?;
        let runs = submitted.iter().map(|job| u64::from(job.runs)).sum();
        exactly(
            JobRunRow::FILE,
            "row",
            count(JobRunRow::FILE),
            Some(runs),
            JobRow::FILE,
        )?;

        let (mut published, mut audited) = (0, 0);
        history.each(trial, |record| {
            published += u64::from(record.operation == Operation::Publish);
            audited += u64::from(record.purpose == Some(Purpose::Audit));
        })?;
        exactly(
            HistoryRow::FILE,
            "published record",
            published,
            row.records_published,
            listed,
        )?;
        let readable = row
            .records_acked
            .unwrap_or(0)
            .saturating_sub(row.records_lost.unwrap_or(0));
        at_least(
            HistoryRow::FILE,
            "audited record",
            audited,
            readable,
            listed,
        )?;
        let had_stores = row.load_max_over_mean.is_some();
        at_least(
            StorageRow::FILE,
            "row",
            count(StorageRow::FILE),
            had_stores.into(),
            listed,
        )?;

        at_least(HostRow::FILE, "row", count(HostRow::FILE), 1, listed)?;
        at_least(
            LinkRow::FILE,
            "row",
            count(LinkRow::FILE),
            (view + control).min(2),
            MessageRow::FILE,
        )?;
        for file in [HostRow::FILE, LinkRow::FILE] {
            let first = *networks.entry((row.cell, file)).or_insert(count(file));
            exactly(
                file,
                "row",
                count(file),
                Some(first),
                "the cell's first trial",
            )?;
        }
    }
    let summary = Table::open(results.dir(), SUMMARY)?;
    if summary
        .columns
        .iter()
        .any(|name| name.starts_with("metric."))
    {
        inventory.require(ProcessRow::FILE)?;
        if inventory.count(MetricRow::FILE)?.is_empty() {
            bail!(results.damaged("metrics.csv is missing or empty, yet summary.csv has metrics"));
        }
    }
    Ok(())
}
