//! How operations fared, how long they took to recover from each fault, and the diagram of a violation.

use std::collections::BTreeMap;

use anyhow::Result;
use skewlab_net::change::KINDS;

use super::check::title;
use super::measures::{COUNT, FAILED, RECOVERY_MS};
use crate::aggregate::cell_table::CellTable;
use crate::aggregate::table::{Column, Table};
use crate::aggregate::wording::judged;
use crate::aggregate::{Aggregate, Judged, Reducer};
use crate::figure::Figure;
use crate::figure::draw::{Axis, Chart, Look, Panel, Point, Series, Style};
use crate::figure::timeline::{instants, trial_title};
use crate::output::{Report, Sections};
use crate::results::Results;
use crate::results::rows::{EventRow, OperationRow, TrialRow};

const MOST_FAULTS: usize = 12;

pub struct OperationsReport;

impl Report for OperationsReport {
    fn reducer(&self, results: &Results) -> Result<Option<Reducer>> {
        let (mut operations, mut events) =
            (results.by_trial::<OperationRow>()?, results.by_trial()?);
        let warmups = Vec::from_iter(results.manifest.cells.iter().map(|it| it.warmup_ms));
        Ok(Some(Box::new(move |trial, measured| {
            let mut calls = operations.rows(trial.trial)?;
            let events: Vec<EventRow> = events.rows(trial.trial)?;
            let has_missed = events.iter().any(|it| it.missed == Some(true));
            let times = recoveries(trial, &calls, events);
            // A fault that missed its role says nothing of recovery.
            let least = match has_missed && times.is_empty() {
                true => Judged::from(0.0).or_more(),
                false => Judged::from(0.0),
            };
            let times = times.into_iter().map(|(_, time)| time).chain([least]);
            if !calls.is_empty() {
                measured.set(&RECOVERY_MS, Judged::max(times));
            }
            calls
                .retain(|it| warmups[trial.cell as usize - 1].is_none_or(|ms| it.invoked_ms >= ms));
            let (all, failed) = (
                calls.len() as f64,
                calls.iter().filter(|it| !it.is_ok()).count() as f64,
            );
            measured.add(&COUNT, all);
            measured.add(&FAILED, (all > 0.0).then(|| 100.0 * failed / all));
            Ok(())
        })))
    }

    fn summarise(&self, aggregate: &Aggregate, summary: &mut Sections) -> Result<()> {
        let table = CellTable::new(
            aggregate,
            "Operations, in each trial",
            aggregate.cells_with(&COUNT),
        );
        summary.tables.push(
            table
                .mean("calls", &COUNT)
                .mean("not ok\n(%)", &FAILED)
                .finish(),
        );
        summary.tables.push(recovery_table(aggregate)?);
        Ok(())
    }

    fn figures(&self, aggregate: &Aggregate) -> Result<Vec<Figure>> {
        let mut operations = aggregate.results.by_trial::<OperationRow>()?;
        for cell in &aggregate.cells {
            for trial in cell.all_trials().filter(|it| it.violations.is_some()) {
                let mut witnesses = operations.rows(trial.trial)?;
                witnesses.retain(|it| it.is_witness);
                if !witnesses.is_empty() {
                    let events = aggregate.results.by_trial()?.rows(trial.trial)?;
                    let title = trial_title(aggregate, cell, trial);
                    return Ok(vec![diagram(title, trial, &witnesses, events)?]);
                }
            }
        }
        Ok(Vec::new())
    }
}

/// For each fault, how long the slowest kind of operation took until a later call of it succeeded.
/// A kind counts if it had succeeded before, or no kind had, and if it was called again.
fn recoveries(
    trial: &TrialRow,
    calls: &[OperationRow],
    mut events: Vec<EventRow>,
) -> Vec<(EventRow, Judged)> {
    events.retain(|it| {
        it.is_fault() && !KINDS.iter().any(|kind| kind.key == it.event && kind.undoes)
    });
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    calls
        .iter()
        .for_each(|it| kinds.entry(&it.f).or_default().push(it));
    let of_fault = |fault: EventRow| {
        let before = || calls.iter().filter(|it| it.invoked_ms < fault.at_ms);
        let has_served = before().any(OperationRow::is_ok);
        let mut open = BTreeMap::from_iter(before().map(|it| (&it.process, it)));
        open.retain(|_, it| it.completed_ms.is_none_or(|at| at > fault.at_ms));
        let of_kind = |(&f, calls): (&&String, &Vec<&OperationRow>)| {
            let (earlier, later): (Vec<&OperationRow>, _) =
                calls.iter().partition(|it| it.invoked_ms < fault.at_ms);
            if has_served {
                earlier.iter().find(|it| it.is_ok())?;
            }
            // The time before anybody asks is no outage.
            let since = match open.values().any(|it| it.f == *f) {
                true => fault.at_ms,
                false => later.first()?.invoked_ms,
            };
            let successes = later
                .iter()
                .chain(earlier.iter().filter(|_| later.is_empty()));
            let successes = successes
                .filter(|it| it.is_ok())
                .filter_map(|it| it.completed_ms);
            Some(match successes.filter(|&at| at > since).reduce(f64::min) {
                Some(at) => Judged::from(at - since),
                None => Judged::from((trial.duration_ms - since).max(0.0)).or_more(),
            })
        };
        let times = Vec::from_iter(kinds.iter().filter_map(of_kind));
        (!times.is_empty()).then(|| (fault, Judged::max(times)))
    };
    events.into_iter().filter_map(of_fault).collect()
}

fn recovery_table(aggregate: &Aggregate) -> Result<Table> {
    let (mut operations, mut events) =
        (aggregate.results.by_trial()?, aggregate.results.by_trial()?);
    let mut faults = BTreeMap::<_, Vec<Judged>>::new();
    for (index, cell) in aggregate.cells.iter().enumerate() {
        for trial in &cell.trials {
            for (fault, time) in recoveries(
                trial,
                &operations.rows(trial.trial)?,
                events.rows(trial.trial)?,
            ) {
                let name = format!("{} {}", fault.event, fault.detail);
                faults.entry((index, name)).or_default().push(time);
            }
        }
    }
    let longest = |times: &[Judged]| Judged::max(times.iter().copied());
    let mut faults = Vec::from_iter(faults);
    let order = |it: &(_, Vec<Judged>)| longest(&it.1).measured().unwrap_or_default();
    faults.sort_by(|a, b| order(b).total_cmp(&order(a)));
    let mut columns = vec![Column::text("fault")];
    columns.extend(aggregate.factor_columns());
    columns.extend(["times", "mean\n(ms)", "longest\n(ms)"].map(Column::numeric));
    let mut table = Table::new("Recovery after each fault", columns);
    if faults.len() > MOST_FAULTS {
        table
            .notes
            .push(format!("These are the slowest of {} faults.", faults.len()));
    }
    for ((cell, fault), times) in faults.into_iter().take(MOST_FAULTS) {
        let mut row = vec![fault];
        row.extend(aggregate.levels(&aggregate.cells[cell]));
        row.extend([
            times.len().to_string(),
            judged(&times, false),
            judged(&[longest(&times)], false),
        ]);
        table.rows.push(row);
    }
    Ok(table)
}

fn diagram(
    name: String,
    trial: &TrialRow,
    witnesses: &[OperationRow],
    events: Vec<EventRow>,
) -> Result<Figure> {
    let lanes = Vec::from_iter(witnesses.iter().rev().map(title));
    let end = |it: &OperationRow| it.completed_ms.unwrap_or(trial.duration_ms);
    let mut processes = Vec::new();
    let mut series = BTreeMap::<_, Vec<Point>>::new();
    for (lane, call) in witnesses.iter().rev().enumerate() {
        let points = [call.invoked_ms, end(call)].map(|ms| Point::new(ms / 1e3, lane as f64));
        series
            .entry(format!("process {}", call.process))
            .or_default()
            .extend(points);
    }
    let last = witnesses.iter().map(end).fold(0.0, f64::max);
    let earlier = Vec::from_iter(events.into_iter().filter(|it| it.at_ms <= last));
    let arrows = |(name, points): (String, _)| {
        let look = Look::of(&name, &mut processes);
        Series::new(name, look, Style::Arrows, points)
    };
    let panel = Panel {
        title: name,
        series: series.into_iter().map(arrows).collect(),
        instants: instants(&earlier, 1e3),
        ..Panel::default()
    };
    let chart = Chart::new(
        Axis::fitted("time in the trial (s)"),
        Axis::named("", lanes),
        vec![panel],
    );
    Ok(Figure {
        name: "violation".into(),
        title: "The operations that prove a violation".into(),
        caption: "Each arrow is a call, from when it began until it ended. The dashed lines are the faults up to then.".into(),
        svg: chart.svg()?,
    })
}
