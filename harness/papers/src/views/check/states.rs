//! What a view shows, against the real network: C4 and C6.

use std::collections::{BTreeMap, HashSet};

use skewlab_experiment::Violation;

use super::served::{Served, violation};
use super::{Contents, parts};
use crate::views::rows::CarrierRow;

pub fn fresh_view_was_sampled_after_the_request(
    request: &Served,
    sampled_ms: Option<f64>,
) -> Option<Violation> {
    let message = match sampled_ms {
        Some(sampled) if sampled >= request.issued_ms => return None,
        Some(sampled) => format!(
            "a fresh view has a part that was sampled at {sampled:.3} ms, before the request"
        ),
        None => "no part of a fresh view is known to have been sampled".to_owned(),
    };
    Some(violation("C4", message, &[request]))
}

/// A router's stamps must name states that it had before they were shown, in the order it had them.
pub fn routers_had_the_states_shown(
    served: &[Served],
    contents: &Contents,
    carriers: &[CarrierRow],
) -> Option<Violation> {
    let mut by_delivery = Vec::from_iter(served);
    by_delivery.sort_by(|a, b| a.delivered_ms.total_cmp(&b.delivered_ms));
    let mut seen = HashSet::new();
    by_delivery.retain(|request| seen.insert(request.view));

    // For each router and stamp: the state, and the first request that was shown it.
    let mut shown = BTreeMap::<&str, BTreeMap<_, (&str, &Served)>>::new();
    for request in by_delivery {
        for part in parts(contents, request)
            .iter()
            .filter(|part| part.reachable)
        {
            let stamps = shown.entry(&part.router).or_default();
            let (down, first) = *stamps
                .entry((part.incarnation, part.sequence))
                .or_insert((&part.down, request));
            if down != part.down {
                let message = format!("one stamp of {} stands for two states", part.router);
                return Some(violation("C6", message, &[first, request]));
            }
        }
    }

    let mut real = BTreeMap::<&str, Vec<(f64, &str)>>::new();
    for change in carriers {
        real.entry(&change.router)
            .or_default()
            .push((change.at_ms, &change.down));
    }
    shown.into_iter().find_map(|(router, stamps)| {
        let mut states = real.remove(router).unwrap_or_default();
        states.insert(0, (f64::NEG_INFINITY, ""));
        states.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut remaining = states.as_slice();
        for (down, request) in stamps.into_values() {
            let mut so_far = remaining
                .iter()
                .take_while(|(since, _)| *since <= request.delivered_ms);
            let Some(found) = so_far.position(|(_, state)| *state == down) else {
                let state = if down.is_empty() {
                    "every link up".to_owned()
                } else {
                    format!("no carrier to {down}")
                };
                let message = format!(
                    "a view shows {router} with {state}, which was not its state at that point"
                );
                return Some(violation("C6", message, &[request]));
            };
            remaining = &remaining[found..];
        }
        None
    })
}
