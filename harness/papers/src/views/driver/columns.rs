//! The view columns of `trials.csv`.

use std::collections::HashSet;

use skewlab_contract::Algorithm;
use skewlab_experiment::plan::Plan;
use skewlab_experiment::plan::timeline::Change;
use skewlab_experiment::results::rows::TrialRow;
use skewlab_experiment::study::stats::Sorted;

use super::Account;
use crate::cluster::rows::Outcome;
use crate::cluster::{Control, MessageCounts, label};
use crate::views::measures::{
    ABOVE_FLOOR_MEDIAN_MS, ALGORITHM, CNS, CONTROL_MESSAGES, ELECTION_MESSAGES, INVERSIONS,
    LATENCY_MEDIAN_MS, LATENCY_P99_MS, LONGEST_GAP_MS, PREDICTED_VIEW_MESSAGES, REQUESTERS,
    REQUESTS, REQUESTS_FAILED, ROUNDS, ROUTERS, VIEW_BYTES, VIEW_MESSAGES, VIEW_RESENDS,
};
use crate::views::model::view_messages;
use crate::views::plan::ViewLoad;

pub fn fill(row: &mut TrialRow, plan: &Plan, account: &Account, is_undisturbed: bool) {
    let requests = &account.history.requests;
    let algorithm = ViewLoad::of(plan).table.algorithm;
    row.set(
        &CNS,
        Control::of(plan).map(|control| control.cns.len() as u64),
    );
    row.set(
        &ROUTERS,
        Control::of(plan).map(|control| control.routers.len() as u64),
    );
    row.set(&ALGORITHM, label(algorithm));
    if requests.is_empty() {
        return;
    }
    let failed = requests
        .iter()
        .filter(|request| request.outcome != Outcome::Ok)
        .count();
    let warm = || {
        requests
            .iter()
            .filter(|request| plan.scenario.is_warm(request.issued_ms))
    };
    let latencies = Sorted::new(warm().filter_map(|request| request.latency_ms));
    let above_floor = warm().filter_map(|request| Some(request.latency_ms? - request.floor_ms?));
    row.set(
        &REQUESTERS,
        requests
            .iter()
            .map(|request| &request.requester)
            .collect::<HashSet<_>>()
            .len() as u64,
    );
    row.set(&REQUESTS, requests.len() as u64);
    row.set(&REQUESTS_FAILED, failed as u64);
    row.set(&ROUNDS, account.rounds);
    row.set(&LATENCY_MEDIAN_MS, latencies.median());
    row.set(&LATENCY_P99_MS, latencies.quantile(0.99));
    row.set(&ABOVE_FLOOR_MEDIAN_MS, Sorted::new(above_floor).median());
    row.set(
        &INVERSIONS,
        requests
            .iter()
            .filter(|request| request.inverted == Some(true))
            .count() as u64,
    );
    row.set(&LONGEST_GAP_MS, account.longest_gap_ms);
    row.set(
        &PREDICTED_VIEW_MESSAGES,
        account
            .demand
            .filter(|_| is_undisturbed && formula_applies(plan))
            .map(|demand| view_messages(algorithm, demand)),
    );
}

pub fn fill_messages(row: &mut TrialRow, sent: MessageCounts) {
    row.set(&VIEW_MESSAGES, sent.view);
    row.set(&VIEW_RESENDS, sent.view_resends);
    row.set(&VIEW_BYTES, sent.view_bytes);
    row.set(&CONTROL_MESSAGES, sent.election + sent.report);
    row.set(&ELECTION_MESSAGES, sent.election);
}

/// It goes by the plan and the events alone, never by what was counted.
fn formula_applies(plan: &Plan) -> bool {
    // Under `push` each change of a router is a message too, and a fresh request runs a round.
    let table = &ViewLoad::of(plan).table;
    let adds_to_push = table.fresh || plan.programs.iter().any(|program| program.name.is_some());
    !(plan.timeline.has_random_faults() || table.algorithm == Algorithm::Push && adds_to_push)
}

pub fn spares_formula(plan: &Plan, change: &Change) -> bool {
    match change {
        Change::OfWorkload { .. } | Change::Mark(_) => true,
        Change::Set { .. } | Change::Down(_) | Change::Restore(_) => {
            ViewLoad::of(plan).table.algorithm != Algorithm::Push
        }
        _ => false,
    }
}
