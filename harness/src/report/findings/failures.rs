//! Says so when most of the work failed, since the times of what is left would pass for a good run.

use serde_json::Value;

use crate::report::study::{CellStudy, Study};
use crate::results::rows::TrialRow;

/// How many of a trial's operations failed, and how many there were.
type Count = fn(&Study, &TrialRow) -> Option<(u64, u64)>;

const KINDS: [(&str, Count); 4] = [
    ("requests", |_, row| row.requests_failed.zip(row.requests)),
    ("publishes", |_, row| {
        shortfall(row.records_acked, row.records_published)
    }),
    ("replays", replays),
    ("jobs", |_, row| {
        shortfall(row.jobs_completed, row.jobs_submitted)
    }),
];

const MOST_NAMED_CELLS: usize = 3;

pub fn all(study: &Study) -> Vec<String> {
    KINDS
        .iter()
        .filter_map(|&(noun, count)| of_kind(study, noun, count))
        .collect()
}

fn of_kind(study: &Study, noun: &str, count: Count) -> Option<String> {
    let sum = |cells: &[&CellStudy]| {
        // A cell in which no trial counts has only its other trials to speak for it.
        let trials = cells.iter().flat_map(|cell| {
            cell.all_trials()
                .filter(|row| cell.trials.is_empty() || row.valid && row.failure.is_none())
        });
        let counts = trials.filter_map(|row| count(study, row));
        counts.fold((0, 0), |sum, (failed, all)| (sum.0 + failed, sum.1 + all))
    };
    let is_most = |(failed, all): (u64, u64)| 2 * failed > all;
    let mut cells: Vec<_> = study.cells.iter().collect();
    let mut place = String::new();
    if !is_most(sum(&cells)) {
        cells.retain(|cell| is_most(sum(&[cell])));
        let named = cells.iter().take(MOST_NAMED_CELLS);
        let mut named: Vec<_> = named.map(|cell| study.describe(cell, &[])).collect();
        named.extend((cells.len() > MOST_NAMED_CELLS).then(|| "…".to_owned()));
        place = format!(
            " in {} of {} cells ({})",
            cells.len(),
            study.cells.len(),
            named.join("; ")
        );
    }
    let (failed, all) = sum(&cells);
    let rest = match failed < all {
        true => " The times are those of the rest.",
        false => "",
    };
    (failed > 0).then(|| format!("Most {noun} failed{place}: {failed} of {all}.{rest}"))
}

fn shortfall(done: Option<u64>, all: Option<u64>) -> Option<(u64, u64)> {
    Some((all?.saturating_sub(done?), all?))
}

/// No column counts all replays, so their number is the scenario's.
fn replays(study: &Study, row: &TrialRow) -> Option<(u64, u64)> {
    let failed = row.replays_failed?;
    if row.replay_median_ms.is_none() {
        return Some((failed, failed));
    }
    let manifest = study.manifest();
    let swept = |key| -> Option<&Value> { manifest.cell(row.cell)?.values.get(study.factor(key)?) };
    let planned = swept("history.replays")
        .or_else(|| swept("history")?.get("replays"))
        .unwrap_or(&manifest.scenario["history"]["replays"]);
    Some((failed, planned.as_u64()?.max(failed)))
}
