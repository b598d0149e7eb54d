//! What the clients' own times say of the order of their lines.
//!
//! A client reads the clock and then writes its line, and may be held up in between. So a line may
//! well have an earlier time than the line before it.

use std::collections::HashMap;

use crate::results::rows::OperationRow;

struct Line<'a> {
    number: u64,
    time: f64,
    process: &'a str,
}

fn invocation(row: &OperationRow) -> Option<Line<'_>> {
    row.invoked_is_timed.then_some(Line {
        number: row.invoked_line,
        time: row.invoked_ms,
        process: &row.process,
    })
}

fn completion(row: &OperationRow) -> Option<Line<'_>> {
    let (number, time) = row.completed_line.zip(row.completed_ms)?;
    row.completed_is_timed.then_some(Line {
        number,
        time,
        process: &row.process,
    })
}

fn in_order<'a>(lines: impl Iterator<Item = Option<Line<'a>>>) -> Vec<Line<'a>> {
    let mut lines = Vec::from_iter(lines.flatten());
    lines.sort_unstable_by_key(|line| line.number);
    lines
}

/// The first line whose time is from before its process's previous line can have been written. Its
/// client went on while it held that line back, and may have lost others altogether.
pub fn proof(history: &[OperationRow]) -> Option<u64> {
    let (mut latest, mut written_after) = (f64::MIN, HashMap::new());
    let mut lines = in_order(
        history
            .iter()
            .flat_map(|row| [invocation(row), completion(row)]),
    )
    .into_iter();
    let contradiction = lines.find(|line| {
        let earliest = written_after.insert(line.process, latest);
        latest = latest.max(line.time);
        earliest.is_some_and(|earliest| line.time < earliest)
    });
    contradiction.map(|line| line.number)
}

/// For each operation, twice the number of its first line. If an earlier line completed a call at a
/// later time than its own, it begins just before that line.
pub fn earliest_beginnings(history: &[OperationRow]) -> Vec<u64> {
    let mut records: Vec<Line> = Vec::new();
    // A completion without a time is no earlier than its call.
    let completions = history.iter().map(|row| {
        completion(row).or_else(|| {
            Some(Line {
                number: row.completed_line?,
                ..invocation(row)?
            })
        })
    });
    for line in in_order(completions) {
        if records.last().is_none_or(|last| last.time < line.time) {
            records.push(line);
        }
    }
    let beginning = |row: &OperationRow| {
        let later = records.get(records.partition_point(|it| it.time <= row.invoked_ms));
        let later = later.filter(|it| row.invoked_is_timed && it.number < row.invoked_line);
        later.map_or(2 * row.invoked_line, |line| 2 * line.number - 1)
    };
    history.iter().map(beginning).collect()
}
