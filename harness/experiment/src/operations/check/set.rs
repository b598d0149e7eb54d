//! A set to which values are only added.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::Result;
use serde_json::value::RawValue;
use skewlab_net::wording::{clip, count};

use super::{Call, OfKey};
use crate::results::rows::Completion;

pub const NO_LOSS: &str = "no-loss";
pub const NO_PHANTOM: &str = "no-phantom";

/// How many of the lost values are shown.
const SHOWN: usize = 3;

pub fn check(calls: &[Call], deadline: Instant) -> Result<OfKey> {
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

    let (mut loss, mut most_lost, mut most_due) = (None, 0, 0);
    let reads = Vec::from_iter(calls.iter().filter(|it| it.row.f == "read"));
    for read in reads.iter().filter(|it| it.row.is_ok()) {
        if Instant::now() >= deadline {
            return Ok(loss.unwrap_or(OfKey::TooHard));
        }
        let values: Vec<&RawValue> = serde_json::from_str(&read.row.value)?;
        let values = Vec::from_iter(values.into_iter().map(RawValue::get));
        let is_phantom = |it: &&&str| tried.get(**it).is_none_or(|&at| at > read.ends);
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
        let values = HashSet::<_>::from_iter(values);
        most_due = most_due.max(due.len());
        let lost = Vec::from_iter(
            due.iter()
                .filter(|it| !values.contains(it.row.value.as_str())),
        );
        if lost.len() > most_lost {
            most_lost = lost.len();
            loss = Some(OfKey::Broken {
                property: NO_LOSS,
                message: format!("a read lacked {}", count(most_lost, "acknowledged write")),
                witnesses: lost
                    .iter()
                    .take(SHOWN)
                    .map(|it| it.id)
                    .chain([read.id])
                    .collect(),
            });
        }
    }
    // Clients that run until the trial ends always leave a few writes unread.
    let (all, unread) = (acknowledged.len(), acknowledged.len() - most_due);
    let last = reads.iter().max_by_key(|it| it.row.completed_line);
    let is_unreadable = last.is_none_or(|it| !it.row.is_ok());
    Ok(loss.unwrap_or(match all {
        0 => OfKey::ProvesNothing,
        _ if unread > most_due || unread > 0 && is_unreadable => OfKey::Unread(unread, all),
        _ => OfKey::Holds,
    }))
}
