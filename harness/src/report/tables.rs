//! The summary's tables of views, faults, the user's metrics and violations.

use super::cell_table::CellTable;
use super::factor::ALGORITHM;
use super::measures::{FAULTS, FLOOR, Metric, OUTAGES, WORST_STALENESS};
use super::study::{CellStudy, Study};
use super::table::{Column, Table};
use super::wording::{count, estimate, number};

/// `summary.csv` has the rest.
const MOST_METRIC_ROWS: usize = 300;

pub fn views(study: &Study) -> Table {
    let unswept = study.factor(ALGORITHM).is_none();
    CellTable::new(study, "Views", cells_with_requests(study))
        .text("algorithm", |cell| cell.algorithm().filter(|_| unswept))
        .trials()
        .estimate("latency\nms", "latency_median_ms")
        .mean("floor\nms", FLOOR)
        .mean("p99\nms", "latency_p99_ms")
        .numbers("stale\nms", |cell| cell.max(WORST_STALENESS))
        .mean("view\nmsgs", "view_messages")
        .mean("by\nformula", "predicted_view_messages")
        .numeric("other\nmsgs", |cell| {
            Some(number(cell.mean("control_messages")?.round()))
        })
        .total_if_any("failed", "requests_failed")
        .numeric("inversions", |cell| cell.total("inversions").map(number))
        .note(
            "Latency is a trial's median, averaged over trials, ± its 95% interval. The floor is \
             what the link delays alone force. Stale is the most that any view was out of date. \
             Messages are per trial; the other ones are polls, elections and routers' reports. \
             Failed requests and inversions are totals.",
        )
        .finish()
}

pub fn faults(study: &Study) -> Table {
    let mut cells = cells_with_requests(study);
    cells.retain(|cell| cell.total(FAULTS) > Some(0.0));
    // Carrier changes alone are the views' subject, and the table of views covers them.
    if !cells.iter().any(|cell| was_interrupted(cell)) {
        cells.clear();
    }
    CellTable::new(study, "Faults", cells)
        .mean("faults\nper trial", FAULTS)
        .estimate("without views\nms", "longest_gap_ms")
        .numbers("at worst\nms", |cell| cell.max("longest_gap_ms"))
        .mean("election\nmsgs", "election_messages")
        .mean("view msgs\nresent", "view_resends")
        .note(
            "Without views is a trial's longest time in which requests waited and no whole view \
             came. Election messages include the PCN's polls.",
        )
        .finish()
}

fn cells_with_requests(study: &Study) -> Vec<&CellStudy> {
    let mut cells = study.cells_with("requests");
    cells.retain(|cell| cell.total("requests") > Some(0.0));
    cells
}

fn was_interrupted(cell: &CellStudy) -> bool {
    cell.total(OUTAGES) > Some(0.0)
}

pub fn metrics(study: &Study) -> Table {
    let mut columns = vec![Column::text("metric"), Column::text("from")];
    columns.extend(study.factors.iter().map(|f| Column::text(&f.title)));
    columns.extend(["trials", "samples", "median", "mean", "p99"].map(Column::numeric));
    let mut table = Table::new("Metrics", columns);
    let mut rows = study.metrics.iter().flat_map(|metric| {
        let cells = study.cells.iter();
        cells.filter_map(move |cell| metric_row(study, metric, cell))
    });
    table.rows.extend(rows.by_ref().take(MOST_METRIC_ROWS));
    table.drop_empty_columns();
    table.notes.push(
        "Each statistic is taken within a trial and averaged over trials, ± its 95% interval."
            .into(),
    );
    if rows.next().is_some() {
        let note = format!("These are the first {MOST_METRIC_ROWS} rows; summary.csv has all.");
        table.notes.push(note);
    }
    table
}

fn metric_row(study: &Study, metric: &Metric, cell: &CellStudy) -> Option<Vec<String>> {
    let median = cell.estimate(&metric.measure("median"))?;
    // A metric's sources sort right after it.
    let next = study.metrics.range(metric..).nth(1);
    let split = next.is_some_and(|next| next.name == metric.name);
    let from = metric.source.as_deref().or(split.then_some("all"));
    let mut row = vec![study.metric_title(metric), from.unwrap_or("").into()];
    row.extend((0..study.factors.len()).map(|at| study.level(cell, at).to_owned()));
    row.extend([
        median.trials.to_string(),
        number(cell.total(&metric.measure("samples"))?),
        estimate(median),
        number(cell.mean(&metric.measure("mean"))?),
        cell.mean(&metric.measure("p99"))
            .map(number)
            .unwrap_or_default(),
    ]);
    Some(row)
}

pub fn checks(study: &Study) -> Table {
    let expected = |cell: &CellStudy| &study.planned(cell).expect;
    let notable = |cell: &CellStudy| !cell.violations().is_empty() || !expected(cell).is_empty();
    // Clean cells are listed too, as the contrast is often the point.
    let any = study.cells.iter().any(notable);
    let cells = study.cells.iter().filter(|_| any).collect();
    CellTable::new(study, "Properties", cells)
        .text("violated", |cell| {
            let all = count(cell.all_trials().count(), "trial");
            let violations = cell.violations().into_iter();
            let each: Vec<_> = violations.map(|(p, n)| format!("{p} in {n}")).collect();
            Some(match each.is_empty() {
                true => format!("none in {all}"),
                false => format!("{} of {all}", each.join(", ")),
            })
        })
        .text("expected", |cell| Some(expected(cell).join(", ")))
        .finish()
}
