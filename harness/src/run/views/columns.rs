//! The view columns of `trials.csv`.

use std::collections::HashSet;

use skewlab_node::contract::Algorithm;

use super::Account;
use crate::model::views::view_messages;
use crate::plan::Plan;
use crate::plan::timeline::Change;
use crate::report::stats::Sorted;
use crate::results::rows::{Outcome, TrialRow};

pub fn fill(row: &mut TrialRow, plan: &Plan, account: &Account) {
    let requests = &account.history.requests;
    let algorithm = plan.views.table.algorithm;
    row.cns = plan
        .control
        .as_ref()
        .map(|control| control.cns.len() as u32);
    row.routers = plan
        .control
        .as_ref()
        .map(|control| control.routers.len() as u32);
    row.algorithm = Some(algorithm);
    if requests.is_empty() {
        return;
    }
    let failed = requests
        .iter()
        .filter(|request| request.outcome != Outcome::Ok)
        .count();
    let latencies = Sorted::new(requests.iter().filter_map(|request| request.latency_ms));
    let above_floor = requests
        .iter()
        .filter_map(|request| Some(request.latency_ms? - request.floor_ms?));
    row.requesters = Some(
        requests
            .iter()
            .map(|request| &request.requester)
            .collect::<HashSet<_>>()
            .len() as u32,
    );
    row.requests = Some(requests.len() as u64);
    row.requests_failed = Some(failed as u64);
    row.rounds = Some(account.rounds);
    row.latency_median_ms = latencies.median();
    row.latency_p99_ms = latencies.quantile(0.99);
    row.above_floor_median_ms = Sorted::new(above_floor).median();
    row.inversions = Some(
        requests
            .iter()
            .filter(|request| request.inverted == Some(true))
            .count() as u64,
    );
    row.longest_gap_ms = account.longest_gap_ms;
    row.predicted_view_messages = account
        .demand
        .filter(|_| formula_applies(plan))
        .map(|demand| view_messages(algorithm, demand));
}

/// It goes by the plan alone, never by what was counted.
fn formula_applies(plan: &Plan) -> bool {
    let table = &plan.views.table;
    // Under `push` each change of a router is a message too, and a fresh request runs a round.
    let is_push = table.algorithm == Algorithm::Push;
    let is_harmless = |change: &Change| match change {
        Change::Request(_) | Change::StepClock { .. } => true,
        Change::Set { .. } | Change::Down(_) | Change::Restore(_) => !is_push,
        _ => false,
    };
    let adds_to_push = table.fresh || !plan.processes.is_empty();
    !(plan.timeline.has_random_faults() || is_push && adds_to_push)
        && plan
            .timeline
            .events
            .iter()
            .all(|timed| is_harmless(&timed.change))
}
