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
    is_completion: bool,
}

fn timed_lines(history: &[OperationRow]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for row in history.iter().filter(|row| row.is_timed) {
        let completion = row.completed_line.zip(row.completed_ms);
        for (index, (number, time)) in [(row.invoked_line, row.invoked_ms)]
            .into_iter()
            .chain(completion)
            .enumerate()
        {
            lines.push(Line {
                number,
                time,
                process: &row.process,
                is_completion: index == 1,
            });
        }
    }
    lines.sort_unstable_by_key(|line| line.number);
    lines
}

/// The first line whose time is from before its process's previous line can have been written. Its
/// client went on while it held that line back, and may have lost others altogether.
pub fn proof(history: &[OperationRow]) -> Option<u64> {
    let (mut latest, mut written_after) = (f64::MIN, HashMap::new());
    let mut lines = timed_lines(history).into_iter();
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
    for line in timed_lines(history)
        .into_iter()
        .filter(|it| it.is_completion)
    {
        if records.last().is_none_or(|last| last.time < line.time) {
            records.push(line);
        }
    }
    let beginning = |row: &OperationRow| {
        let later = records.get(records.partition_point(|it| it.time <= row.invoked_ms));
        let later = later.filter(|it| row.is_timed && it.number < row.invoked_line);
        later.map_or(2 * row.invoked_line, |line| 2 * line.number - 1)
    };
    history.iter().map(beginning).collect()
}
