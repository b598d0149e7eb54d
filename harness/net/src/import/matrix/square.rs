//! The square layout: a row for each source and a column for each destination.

use std::collections::HashSet;

use serde_json::json;

use super::pairs::Pairs;
use crate::Problem;
use crate::import::names::folded;
use crate::import::quantity::Quantity;
use crate::import::source::Source;
use crate::import::table::cell::{is_name, is_number};
use crate::import::table::rows::{Row, SAMPLED_ROWS};

/// A spreadsheet's own rows and columns, beside those of the sites.
#[rustfmt::skip]
const SUMMARIES: [&str; 11] = [
    "total", "grand total", "sum", "average", "avg", "mean", "median", "min", "minimum", "max", "maximum",
];

/// Moves the column of the sources' names to the front, if it stands elsewhere.
pub fn put_names_first(rows: &mut [Row]) {
    let body = Vec::from_iter(
        rows.iter()
            .take(SAMPLED_ROWS)
            .filter(|row| row.numbers() > 0),
    );
    let has_names = |&column: &usize| {
        let names: HashSet<&str> = body
            .iter()
            .map(|row| row.cell(column))
            .filter(|cell| is_name(cell))
            .collect();
        names.len() > 1 && 2 * names.len() > body.len()
    };
    let width = body.iter().map(|row| row.width()).max().unwrap_or(0);
    if let Some(column @ 1..) = (0..width).find(has_names) {
        rows.iter_mut().for_each(|row| row.move_to_front(column));
    }
}

fn is_summary(label: &str) -> bool {
    SUMMARIES.contains(&folded(label).as_str())
}

/// With `ragged`, rows may end early, as those of a triangle do.
pub fn read<'a>(source: &Source, rows: &'a [Row], ragged: bool) -> Result<Pairs<'a>, Problem> {
    let header = find_header(rows);
    let below = &rows[header.map_or(0, |header| header + 1)..];
    let header = header.map(|header| &rows[header]);
    // Titles and footnotes have no numbers.
    let body: Vec<&Row> = below
        .iter()
        .filter(|row| row.numbers() > 0 && row.written_width() > 1 && !is_summary(row.cell(0)))
        .collect();
    let named_rows = 2 * body.iter().filter(|row| is_name(row.cell(0))).count() > body.len();
    let numbered =
        header.is_some_and(|header| is_numbering(header) || header.width() == body.len() + 1);
    let first_value = usize::from(named_rows || numbered);

    let mut pairs = Pairs::default();
    let labels: Vec<String> = match header {
        Some(header) => {
            let names_a_row = body
                .iter()
                .any(|row| folded(row.cell(0)) == folded(header.cell(0)));
            let is_short = body.iter().any(|row| row.width() > header.width());
            let corner = if names_a_row && is_short {
                0
            } else {
                first_value
            };
            if corner == 1 {
                // `From US` is no unit, so only a bracket or an underscore marks one here.
                pairs.unit = Quantity::Delay
                    .unit_in(header.cell(0))
                    .filter(|_| header.cell(0).contains(['(', '[', '_']));
            }
            header.cells().skip(corner).map(String::from).collect()
        }
        None if named_rows => body.iter().map(|row| row.cell(0).to_owned()).collect(),
        None => (1..=body.len())
            .map(|number| format!("site{number}"))
            .collect(),
    };
    let sources: HashSet<String> = body.iter().map(|row| folded(row.cell(0))).collect();
    let is_site = |column: usize, label: &str| {
        let has_values = body
            .iter()
            .any(|row| is_number(row.cell(first_value + column)));
        let is_remarks = !has_values
            && body
                .iter()
                .any(|row| is_name(row.cell(first_value + column)));
        !label.is_empty() && !is_summary(label) && (!is_remarks || sources.contains(&folded(label)))
    };
    let columns: Vec<Option<usize>> = labels
        .iter()
        .enumerate()
        .map(|(column, label)| is_site(column, label).then(|| pairs.site(label)))
        .collect();
    if first_value == 0 && body.len() != columns.len() {
        return Err(source
            .problem(format!(
                "{} rows without names stand under {} columns",
                body.len(),
                columns.len()
            ))
            .remedy("start each row with the name of its site"));
    }

    for (index, row) in body.iter().enumerate() {
        let label = if first_value == 0 {
            &labels[index]
        } else {
            row.cell(0)
        };
        if label.is_empty() {
            return Err(source.problem_at(row.offset, "this row has values but no site"));
        }
        let from = pairs.site(label);
        // A short row would shift its values to other sites, unless it lacks only its diagonal.
        let needed = columns.len() - usize::from(columns.last() == Some(&Some(from)));
        let values = row.width().saturating_sub(first_value);
        if values > columns.len() || !ragged && row.written_width() - first_value < needed {
            let message = format!(
                "this row has {values} values, but the matrix has {} sites",
                columns.len()
            );
            let line = source.line(json!({ "mirror": true }));
            return Err(source.problem_at(row.offset, message).remedy(format!(
                "give each row a cell for each site; a list of pairs needs the header from,to,value, and a triangle needs {line}"
            )));
        }
        for (column, to) in columns.iter().enumerate().take(values) {
            if let Some(to) = *to {
                pairs.add(from, to, row.cell(first_value + column), row.offset);
            }
        }
    }
    Ok(pairs)
}

/// The row that names the destinations, among any titles above it.
fn find_header(rows: &[Row]) -> Option<usize> {
    let first = rows
        .iter()
        .position(|row| row.filled() > 1 && row.numbers() > 0)?;
    let sources: HashSet<String> = rows[first..]
        .iter()
        .map(|row| folded(row.cell(0)))
        .collect();
    let sample = || rows.iter().enumerate().take(SAMPLED_ROWS);
    let naming = |row: &Row| {
        row.cells()
            .skip(1)
            .filter(|cell| is_name(cell) && sources.contains(&folded(cell)))
            .count()
    };
    if let Some((header, _)) = sample()
        .rev()
        .filter(|(_, row)| naming(row) > 0)
        .max_by_key(|(_, row)| naming(row))
    {
        return Some(header);
    }
    if is_numbering(&rows[first])
        && rows
            .get(first + 1)
            .is_some_and(|next| next.cell(0) == rows[first].cell(1))
    {
        return Some(first);
    }
    // Rows without names may still have a header, which is as wide as their values.
    let values = rows[first].width() - usize::from(is_name(rows[first].cell(0)));
    first
        .checked_sub(1)
        .filter(|&above| rows[above].filled() >= values.max(2))
}

/// Whether a row is a corner and then 0, 1, 2 or 1, 2, 3, as data frames number their columns.
fn is_numbering(row: &Row) -> bool {
    let counts_from = |start: usize| {
        row.cells()
            .skip(1)
            .zip(start..)
            .all(|(cell, number)| cell == number.to_string())
    };
    !is_number(row.cell(0)) && row.width() > 2 && (counts_from(0) || counts_from(1))
}
