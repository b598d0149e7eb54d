//! A register that starts as null, and the few calls that show it not to be linearizable.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use super::search::{self, Outcome, Step};
use super::{Call, OfKey};
use crate::results::rows::Completion;
use crate::shrink::shrink;

pub const LINEARIZABLE: &str = "linearizable";

pub fn check(calls: &[Call], deadline: Instant) -> Result<OfKey> {
    let mut numbers = HashMap::from([("null".to_owned(), search::INITIAL)]);
    let mut number = |text: String| {
        let next = numbers.len() as u32;
        Some(*numbers.entry(text).or_insert(next))
    };
    let mut steps = Vec::new();
    for call in calls {
        let (expects, writes) = match call.row.f.as_str() {
            "read" if !call.row.is_ok() => (None, None),
            "read" => (number(call.row.value.clone()), None),
            "write" => (None, number(call.row.value.clone())),
            _ => {
                let [old, new]: [Value; 2] = serde_json::from_str(&call.row.value)?;
                (number(old.to_string()), number(new.to_string()))
            }
        };
        steps.push(Step {
            expects,
            writes,
            begins: call.begins,
            ends: call.ends,
            is_certain: call.row.is_ok(),
        });
    }
    let is_possible = |&index: &usize| calls[index].row.outcome != Completion::Fail;
    let possible = Vec::from_iter((0..calls.len()).filter(is_possible));
    let stuck = match search::run(
        Vec::from_iter(possible.iter().map(|&it| steps[it])),
        deadline,
    ) {
        Outcome::StuckAt(line) => line,
        Outcome::TooHard => return Ok(OfKey::TooHard),
        Outcome::Linearizable => {
            let certain = || steps.iter().filter(|it| it.is_certain);
            let first_change = certain()
                .filter(|it| it.writes.is_some())
                .map(|it| it.ends)
                .min();
            let is_observed =
                |it: &Step| it.expects.is_some() && first_change.is_some_and(|at| at < it.begins);
            return Ok(if certain().any(is_observed) {
                OfKey::Holds
            } else {
                OfKey::ProvesNothing
            });
        }
    };

    // The witnesses are impossible together even if every other call may have had no effect.
    let earlier = Vec::from_iter(possible.into_iter().filter(|&it| steps[it].begins < stuck));
    let is_settled = |&it: &usize| steps[it].is_certain && steps[it].ends <= stuck;
    let settled = Vec::from_iter(earlier.iter().copied().filter(is_settled));
    let mut witnesses = shrink(settled, |kept| {
        let weakened = |index: &usize| Step {
            is_certain: kept.binary_search(index).is_ok(),
            ..steps[*index]
        };
        match search::run(earlier.iter().map(weakened).collect(), deadline) {
            Outcome::TooHard => None,
            outcome => Some(outcome != Outcome::Linearizable),
        }
    });
    // A reader also wants to know where each value that was seen had come from.
    let source = |&seen: &usize| {
        let wrote =
            |&it: &usize| steps[it].writes.is_some() && steps[it].writes == steps[seen].expects;
        let all = (0..steps.len()).filter(|it| *it != seen && wrote(it));
        all.clone()
            .rfind(|&it| steps[it].begins < steps[seen].ends)
            .or(all.min())
    };
    let sources = Vec::from_iter(witnesses.iter().rev().take(8).filter_map(source));
    witnesses.extend(sources);
    Ok(OfKey::Broken {
        property: LINEARIZABLE,
        message: "no order of the operations explains what these returned".into(),
        witnesses: witnesses.into_iter().map(|it| calls[it].id).collect(),
    })
}
