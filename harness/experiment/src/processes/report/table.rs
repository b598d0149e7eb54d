//! The summary's table of the user's metrics.

use crate::study::table::{Column, Table};
use crate::study::wording::{estimate, number};
use crate::study::{CellStudy, LONGEST_GAP, Metric, Part, Study};
use crate::traffic::FAULTS;

/// `summary.csv` has the rest.
const MOST_METRIC_ROWS: usize = 300;

pub fn table(study: &Study) -> Table {
    let mut columns = vec![Column::text("metric"), Column::text("part")];
    columns.extend(study.factors.iter().map(|f| Column::text(&f.title)));
    columns.extend(
        [
            "trials",
            "samples",
            "median",
            "mean",
            "p99",
            "longest gap\n(ms)",
        ]
        .map(Column::numeric),
    );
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
    // A metric's parts sort right after it.
    let next = study.metrics.range(metric..).nth(1);
    let split = next.is_some_and(|next| next.name == metric.name);
    let from = (split || metric.part != Part::All).then(|| metric.part.to_string());
    let mut row = vec![study.metric_title(metric), from.unwrap_or_default()];
    row.extend((0..study.factors.len()).map(|at| study.level(cell, at).to_owned()));
    // Without faults, it only tells how often the program reports.
    let gap = cell.mean(&metric.measure(LONGEST_GAP)).filter(|_| {
        cell.total(&FAULTS) > Some(0.0) && cell.mean(&metric.measure("samples")) > Some(1.0)
    });
    row.extend([
        median.trials.to_string(),
        number(cell.total(&metric.measure("samples"))?),
        estimate(median),
        number(cell.mean(&metric.measure("mean"))?),
        cell.mean(&metric.measure("p99"))
            .map(number)
            .unwrap_or_default(),
        gap.map(number).unwrap_or_default(),
    ]);
    Some(row)
}
