//! Whether a model allows a history of operations, and if not, the few that prove it.

mod buffering;
mod register;
mod search;
mod set;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use skewlab_net::units::Span;
use skewlab_net::wording::{clip, count, printable};

use super::model::Model;
use crate::Violation;
use crate::results::rows::{Completion, OperationRow};

pub const PROPERTIES: &[&str] = &[register::LINEARIZABLE, set::NO_LOSS, set::NO_PHANTOM];

/// The last so many witnesses are shown.
const MOST_WITNESSES: usize = 16;

#[derive(Debug, PartialEq)]
pub enum Finding {
    Holds,
    Violated(Violation),
    /// With the reason.
    Undecided(String),
}

/// An operation as a model sees it. One precedes another if it ends before the other begins.
#[derive(Clone, Copy)]
struct Call<'a> {
    /// Its position in the history.
    id: usize,
    row: &'a OperationRow,
    begins: u64,
    /// That of a call whose outcome is unknown never comes.
    ends: u64,
}

/// What a model finds in the calls of one key.
enum OfKey {
    Holds,
    /// No read could have shown anything wrong.
    ProvesNothing,
    /// So many acknowledged writes were never read back, of so many.
    Unread(usize, usize),
    TooHard,
    Broken {
        property: &'static str,
        message: String,
        witnesses: Vec<usize>,
    },
}

/// Marks the operations that prove a violation. It fails only for values that are not as a log gives them.
pub fn check(history: &mut [OperationRow], model: Model, limit: Duration) -> Result<Finding> {
    let deadline = Instant::now() + limit;
    let unusable = |line| {
        Finding::Undecided(format!(
            "the times contradict the order of the lines at line {line}, so a client has buffered \
             its lines; write each at once, in one unbuffered write"
        ))
    };
    if let Some(line) = buffering::proof(history) {
        return Ok(unusable(line));
    }
    let by_lines = Vec::from_iter(history.iter().map(|row| 2 * row.invoked_line));
    let mut found = of_all_keys(history, &by_lines, model, deadline)?;
    if matches!(found, OfKey::Broken { .. }) {
        let by_times = buffering::earliest_beginnings(history);
        if let Some(moved) = (0..history.len()).rfind(|&id| by_times[id] != by_lines[id]) {
            let second = of_all_keys(history, &by_times, model, deadline)?;
            if let (
                OfKey::Holds | OfKey::ProvesNothing | OfKey::Unread(..),
                OfKey::Broken { witnesses, .. },
            ) = (&second, &found)
            {
                let blamed = witnesses
                    .iter()
                    .copied()
                    .find(|&id| by_times[id] != by_lines[id]);
                return Ok(unusable(history[blamed.unwrap_or(moved)].invoked_line));
            }
            found = second;
        }
    }
    Ok(match found {
        OfKey::Holds => Finding::Holds,
        OfKey::ProvesNothing if history.is_empty() => {
            Finding::Undecided("no operation was logged".into())
        }
        OfKey::ProvesNothing => Finding::Undecided(
            "no key was read after a successful change, so the operations prove nothing".into(),
        ),
        OfKey::Unread(unread, all) => Finding::Undecided(format!(
            "no successful read followed {unread} of the {} to one set, so they prove nothing; read each set at the end",
            count(all, "acknowledged write")
        )),
        OfKey::TooHard => Finding::Undecided(format!(
            "the check did not end within {}; use more keys, values that are unique, or fewer clients",
            Span(limit)
        )),
        OfKey::Broken {
            property,
            message,
            mut witnesses,
        } => {
            witnesses.sort_unstable();
            witnesses.dedup();
            let hidden = witnesses
                .drain(..witnesses.len().saturating_sub(MOST_WITNESSES))
                .len();
            witnesses
                .iter()
                .for_each(|&id| history[id].is_witness = true);
            let hidden = (hidden > 0).then(|| format!("{hidden} earlier operations, and then:"));
            let shown = witnesses.iter().map(|&id| describe(&history[id]));
            Finding::Violated(Violation {
                property,
                message: printable(&message),
                witnesses: hidden.into_iter().chain(shown).collect(),
            })
        }
    })
}

fn of_all_keys(
    history: &[OperationRow],
    beginnings: &[u64],
    model: Model,
    deadline: Instant,
) -> Result<OfKey> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for (id, (row, &begins)) in history.iter().zip(beginnings).enumerate() {
        let ends = row
            .completed_line
            .filter(|_| row.outcome != Completion::Info);
        let ends = ends.map_or(u64::MAX, |line| 2 * line);
        keys.entry(&row.key).or_default().push(Call {
            id,
            row,
            begins,
            ends,
        });
    }
    let (mut all, mut left) = (OfKey::ProvesNothing, keys.len() as u32);
    let mut keys = Vec::from_iter(keys);
    keys.sort_by_key(|(_, calls)| calls.len());
    for (key, calls) in keys {
        // A key that is too hard must leave time for the others.
        let now = Instant::now();
        let share = now + deadline.saturating_duration_since(now) / left.min(2);
        left -= 1;
        let found = match model {
            Model::Register => register::check(&calls, share)?,
            Model::Set => set::check(&calls, share)?,
        };
        match found {
            OfKey::Broken {
                property,
                message,
                witnesses,
            } => {
                let of_key = key
                    .as_ref()
                    .map(|key| format!(", for the key {}", clip(key, 40)));
                let message = message + &of_key.unwrap_or_default();
                return Ok(OfKey::Broken {
                    property,
                    message,
                    witnesses,
                });
            }
            OfKey::Holds if matches!(all, OfKey::TooHard | OfKey::Unread(..)) => {}
            OfKey::ProvesNothing => {}
            other => all = other,
        }
    }
    Ok(all)
}

/// What was called, and what came of it.
pub fn title(row: &OperationRow) -> String {
    let value = clip(&row.value, 40);
    printable(&match (row.f.as_str(), row.outcome) {
        ("read", _) => format!("read returned {value}"),
        (f, Completion::Ok) => format!("{f} {value} succeeded"),
        (f, Completion::Fail) => format!("{f} {value} failed"),
        (f, Completion::Info) => format!("{f} {value} had no answer"),
    })
}

fn describe(row: &OperationRow) -> String {
    let lines = match row.completed_line {
        Some(last) => format!("lines {} to {last}", row.invoked_line),
        None => format!("from line {}", row.invoked_line),
    };
    let process = printable(&clip(&row.process, 20));
    format!("{lines}: process {process}: {}", title(row))
}
