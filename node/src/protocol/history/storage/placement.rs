//! Which CNs store a block.

use std::collections::BTreeSet;

use skewlab_contract::{CnId, Placement, Topic};

use crate::protocol::history::context::Context;
use crate::protocol::history::message::Body;

/// The weights in a CN's score, where holding the mean number of bytes weighs 1. So the nearest CN
/// is preferred until it holds 10% of the mean more than the farthest.
const NETWORK_WEIGHT: f64 = 0.1;
const LOAD_WEIGHT: f64 = 0.05;

/// With this many CNs, a majority survives two deaths.
const SURVIVES_TWO_DEATHS: usize = 5;

/// Puts a CN that failed to answer last in every choice, for a while.
pub fn shun(cx: &mut Context, cn: CnId) {
    cx.peers.shun(cn, cx.now + cx.timing.patience * 4);
}

/// Asks every member how full it is, ahead of a placement.
pub fn survey(cx: &mut Context) {
    if cx.settings.placement == Placement::Fitness {
        for cn in cx.config.members.clone() {
            cx.send(cn, Body::Survey);
        }
    }
}

/// Every member, the fittest for a new block of this CN's topic first. `readers` are the CNs that
/// the records travel to anyway.
pub fn for_new_block(cx: &Context, topic: Topic, readers: &BTreeSet<CnId>) -> Vec<CnId> {
    let mut ranked = rank(cx, topic, cx.me, readers);
    // An open block can be sealed by its sequencer, or without it by all but one of its replicas.
    // Kept apart, they leave one of the two ways open after any two deaths.
    if cx.cluster_size() >= SURVIVES_TWO_DEATHS {
        ranked.sort_by_key(|&cn| (is_unfit(cx, cn), cn == cx.me));
    }
    ranked
}

/// Every member, the fittest for a copy from `source` first.
pub fn for_copy(cx: &Context, topic: Topic, source: CnId) -> Vec<CnId> {
    rank(cx, topic, source, &BTreeSet::new())
}

fn is_unfit(cx: &Context, cn: CnId) -> bool {
    cx.peers.is_shunned(cn, cx.now) || cx.peers.is_full(cn, cx.settings.block_size)
}

fn rank(cx: &Context, topic: Topic, source: CnId, readers: &BTreeSet<CnId>) -> Vec<CnId> {
    let mut members: Vec<CnId> = cx.ring.successors(topic.0).collect();
    if cx.settings.placement == Placement::Fitness {
        let cost = |cn| match readers.contains(&cn) {
            true => 0.0,
            false => cx.round_trips.between(source, cn).as_secs_f64(),
        };
        let highest = |of: &dyn Fn(CnId) -> f64| {
            let values = members.iter().map(|&cn| of(cn));
            values.fold(f64::MIN_POSITIVE, f64::max)
        };
        let (highest_cost, highest_load) = (highest(&cost), highest(&|cn| cx.peers.load(cn)));
        let total: f64 = members.iter().map(|&cn| cx.peers.used(cn)).sum();
        let mean_used = (total / members.len() as f64).max(1.0);
        let score = |cn| {
            cx.peers.used(cn) / mean_used
                + NETWORK_WEIGHT * cost(cn) / highest_cost
                + LOAD_WEIGHT * cx.peers.load(cn) / highest_load
        };
        members.sort_by(|&a, &b| score(a).total_cmp(&score(b)));
    }
    members.sort_by_key(|&cn| is_unfit(cx, cn));
    members
}
