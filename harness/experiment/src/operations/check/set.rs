//! A set to which values are only added.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::Value;
use skewlab_net::wording::{clip, count};

use super::{Call, OfKey};
use crate::results::rows::Completion;

pub const NO_LOSS: &str = "no-loss";
pub const NO_PHANTOM: &str = "no-phantom";

/// How many of the lost values are shown.
const SHOWN: usize = 3;

pub fn check(calls: &[Call]) -> Result<OfKey> {
    // By value: when it was first tried by a call that did not fail.
    let mut tried = HashMap::<&str, u64>::new();
    let adds = Vec::from_iter(calls.iter().filter(|it| it.row.f == "add"));
    for add in adds.iter().filter(|it| it.row.outcome != Completion::Fail) {
        let first = tried.entry(&add.row.value).or_insert(add.begins);
        *first = add.begins.min(*first);
    }
    let mut acknowledged = Vec::from_iter(adds.iter().filter(|it| it.row.is_ok()));
    acknowledged.sort_by_key(|it| it.ends);
    let mut known = HashSet::new();
    acknowledged.retain(|it| known.insert(&it.row.value));

    let (mut found, mut most_lost) = (OfKey::ProvesNothing, 0);
    for read in calls
        .iter()
        .filter(|it| it.row.f == "read" && it.row.is_ok())
    {
        let values: Vec<Value> = serde_json::from_str(&read.row.value)?;
        let values = Vec::from_iter(values.iter().map(Value::to_string));
        let is_phantom = |it: &&String| tried.get(it.as_str()).is_none_or(|&at| at > read.ends);
        if let Some(phantom) = values.iter().find(is_phantom) {
            let tries = adds
                .iter()
                .filter(|it| it.row.value == *phantom)
                .take(SHOWN);
            return Ok(OfKey::Broken {
                property: NO_PHANTOM,
                message: format!(
                    "a read returned {}, which nobody had added",
                    clip(phantom, 40)
                ),
                witnesses: tries.map(|it| it.id).chain([read.id]).collect(),
            });
        }
        let due = &acknowledged[..acknowledged.partition_point(|it| it.ends < read.begins)];
        let values = HashSet::<_>::from_iter(&values);
        let lost = Vec::from_iter(due.iter().filter(|it| !values.contains(&it.row.value)));
        if lost.len() > most_lost {
            most_lost = lost.len();
            found = OfKey::Broken {
                property: NO_LOSS,
                message: format!("a read lacked {}", count(most_lost, "acknowledged write")),
                witnesses: lost
                    .iter()
                    .take(SHOWN)
                    .map(|it| it.id)
                    .chain([read.id])
                    .collect(),
            };
        } else if most_lost == 0 && !due.is_empty() {
            found = OfKey::Holds;
        }
    }
    Ok(found)
}
