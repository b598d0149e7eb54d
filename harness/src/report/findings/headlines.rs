//! The few sentences that a reader wants before any table.

use crate::report::measures::OUTAGES;
use crate::report::study::{CellStudy, Study};
use crate::report::wording::{count, number};
use crate::results::rows::TrialRow;

pub fn all(study: &Study) -> Vec<String> {
    let headlines = [requests, inversions, outage];
    headlines.iter().filter_map(|say| say(study)).collect()
}

fn requests(study: &Study) -> Option<String> {
    let total = |measure| {
        study
            .cells
            .iter()
            .filter_map(|c| c.total(measure))
            .sum::<f64>() as usize
    };
    let (asked, failed) = (total("requests"), total("requests_failed"));
    let mut text = format!(
        "{} of {} got a view",
        asked.saturating_sub(failed),
        count(asked, "request")
    );
    if study.cells.iter().all(|cell| cell.violations().is_empty()) {
        text += ", and no property was violated";
    }
    (asked > 0).then(|| text + ".")
}

fn inversions(study: &Study) -> Option<String> {
    let mut algorithms = Vec::<(String, Vec<&TrialRow>)>::new();
    for cell in study.cells_with("inversions") {
        let name = cell.algorithm()?;
        match algorithms.iter_mut().find(|(known, _)| *known == name) {
            Some((_, trials)) => trials.extend(&cell.trials),
            None => algorithms.push((name, cell.trials.iter().collect())),
        }
    }
    let inverted = |trials: &[&TrialRow]| trials.iter().filter(|t| t.inversions > Some(0)).count();
    let clause = |(name, trials): &(String, Vec<&TrialRow>)| {
        format!("{} of {} under {name}", inverted(trials), trials.len())
    };
    let clauses: Vec<_> = algorithms.iter().map(clause).collect();
    let any = algorithms.iter().any(|(_, trials)| inverted(trials) > 0);
    any.then(|| {
        format!(
            "Trials in which a later view showed an older state: {}.",
            clauses.join(", ")
        )
    })
}

fn outage(study: &Study) -> Option<String> {
    let hit =
        |cell: &&CellStudy| cell.total(OUTAGES) > Some(0.0) && cell.total("requests") > Some(0.0);
    let gaps = study
        .cells
        .iter()
        .filter(hit)
        .filter_map(|cell| cell.max("longest_gap_ms"));
    let longest = number(gaps.reduce(f64::max)?);
    Some(format!(
        "Under faults, the longest time without a whole view was {longest} ms."
    ))
}
