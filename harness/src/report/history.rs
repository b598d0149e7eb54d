//! The summary's tables of the history service, and its figures.

use anyhow::Result;

use super::cell_table::CellTable;
use super::draw::{Axis, Chart, Look, Panel, Point, Series, Style};
use super::figures::sweep::Sweep;
use super::figures::timeline::trial_title;
use super::figures::{Figure, thin, thinned};
use super::study::{CellStudy, Study};
use super::table::Table;
use crate::results::history_rows::StorageRow;

const PLACEMENT: &str = "history.placement";
const MOST_PANELS: usize = 6;
const MOST_LANES: usize = 32;

/// Each figure's measure, file name, title, axis and caption.
const SWEEPS: [[&str; 5]; 3] = [
    [
        "load_max_over_mean",
        "history-balance",
        "Balance of stored bytes",
        "fullest CN / mean",
        "The bytes on the fullest CN over the mean of all. 1 is even.",
    ],
    [
        "replay_median_ms",
        "history-replay",
        "Time to read stored history",
        "median replay (ms)",
        "From a reader's start, its lookup included, until it has its last record.",
    ],
    [
        "network_cost_mb_ms",
        "history-cost",
        "Network cost of the history service",
        "network cost (MB × ms)",
        "The size of each of its messages times the delay of its path, summed.",
    ],
];

pub fn records(study: &Study) -> Table {
    let unacked = |cell: &CellStudy| {
        let left = cell.total("records_published")? - cell.total("records_acked")?;
        (left > 0.0).then(|| left.to_string())
    };
    CellTable::new(
        study,
        "History: records",
        study.cells_with("records_published"),
    )
    .trials()
    .mean("acked", "records_acked")
    .numeric("not\nacked", unacked)
    .numeric("lost", |cell| Some(cell.total("records_lost")?.to_string()))
    .numeric("per s", |cell| {
        Some(format!("{:.0}", cell.mean("records_per_s")?))
    })
    .estimate("publish\nms", "publish_median_ms")
    .mean("p99\nms", "publish_p99_ms")
    .estimate("live\nms", "delivery_median_ms")
    .estimate("replay\nms", "replay_median_ms")
    .total_if_any("replays\nfailed", "replays_failed")
    .note(
        "Times are medians ± their 95% interval: from publishing to the acknowledgement, from \
             publishing to a live reader, and to read a stretch of stored history. Lost and \
             unacknowledged records are totals.",
    )
    .finish()
}

pub fn storage(study: &Study) -> Table {
    let unswept = study.factor(PLACEMENT).is_none();
    let placement = |cell: &CellStudy| {
        let name = serde_json::to_value(cell.trials[0].placement?).ok()?;
        name.as_str().filter(|_| unswept).map(str::to_owned)
    };
    let block_sizes = |cell: &CellStudy| {
        let least = cell
            .values("block_min_over_target")
            .into_iter()
            .reduce(f64::min)?;
        Some(format!(
            "{least:.2}–{:.2}",
            cell.max("block_max_over_target")?
        ))
    };
    let megabytes = |measure| move |cell: &CellStudy| Some(cell.mean(measure)? / 1e6);
    CellTable::new(study, "History: storage", study.cells_with("history_bytes"))
        .text("placement", placement)
        .estimate("fullest\n/ mean", "load_max_over_mean")
        .numeric("block\n/ target", block_sizes)
        .numbers("sent\nMB", megabytes("history_bytes"))
        .estimate("cost\nMB × ms", "network_cost_mb_ms")
        .numbers("repair\nMB", megabytes("repair_bytes"))
        .mean("lookup\nhops", "lookup_hops_mean")
        .note(
            "Fullest compares the bytes stored on each CN. The cost is each message's size times \
             the delay of its path. Repair is the size of the copies made after faults.",
        )
        .finish()
}

pub fn figures(study: &Study) -> Result<Vec<Figure>> {
    let mut figures = Vec::from_iter(bytes_per_cn(study)?);
    for [measure, name, title, y_title, caption] in SWEEPS {
        let sweep = Sweep {
            measure,
            reference: None,
            y_title,
            along: None,
            lines: study.factor(PLACEMENT),
        };
        figures.extend(sweep.figure(study, name, title, caption)?);
    }
    Ok(figures)
}

/// In the first trial of some cells.
fn bytes_per_cn(study: &Study) -> Result<Option<Figure>> {
    let all = study.cells_with("load_max_over_mean");
    let count = all.len();
    // Whole settings, so that the placements are seen side by side.
    let settings = study.groups(all, &[study.factor(PLACEMENT)]);
    let most = MOST_PANELS / settings.first().map_or(1, Vec::len);
    let cells = thin(settings, most.max(1)).concat();
    let mut storage = study.results.by_trial::<StorageRow>()?;
    let (mut lanes, mut panels) = (Vec::new(), Vec::new());
    for cell in &cells {
        let trial = &cell.trials[0];
        let (mut placed, mut repaired) = (Vec::new(), Vec::new());
        for row in storage.rows(trial.trial)? {
            if !lanes.contains(&row.host) && lanes.len() < MOST_LANES {
                lanes.push(row.host.clone());
            }
            let Some(lane) = lanes.iter().position(|host| *host == row.host) else {
                continue;
            };
            let at = |bytes: u64| Point::new(bytes as f64 / 1e6, lane as f64);
            let first_hand = row.stored_bytes.saturating_sub(row.repair_bytes);
            placed.extend(
                [at(0), at(first_hand)]
                    .into_iter()
                    .filter(|_| first_hand > 0),
            );
            if row.repair_bytes > 0 {
                repaired.extend([at(first_hand), at(row.stored_bytes)]);
            }
        }
        let mut series = vec![Series::new("as placed", Look::nth(0), Style::Bars, placed)];
        if !repaired.is_empty() {
            series.push(Series::new(
                "by repair",
                Look::nth(1),
                Style::Bars,
                repaired,
            ));
        }
        let title = trial_title(study, cell, trial);
        panels.push(Panel {
            title,
            series,
            ..Panel::default()
        });
    }
    if lanes.is_empty() {
        return Ok(None);
    }
    let caption = "The size of each CN's block files when the trial ended.";
    let chart = Chart::new(
        Axis::from_zero("stored (MB)"),
        Axis::named("", lanes),
        panels,
    );
    Ok(Some(Figure {
        name: "history-bytes".into(),
        title: "Bytes on each CN".into(),
        caption: caption.to_owned() + &thinned(count, cells.len(), "cells"),
        svg: chart.svg()?,
    }))
}
