//! The square layout: a row for each source and a column for each destination.

use std::collections::HashSet;

use serde_json::json;

use super::Matrix;
use super::pairs::Pairs;
use crate::Problem;
use crate::import::names::{folded, is_among};
use crate::import::quantity::Quantity::Delay;
use crate::import::source::Source;
use crate::import::table::cell::{is_name, is_number};
use crate::import::table::rows::{Row, SAMPLED_ROWS};

/// A spreadsheet's own rows and columns, beside those of the sites.
const SUMMARIES: &str = "total sum average avg mean median min minimum max maximum";

/// Moves the column of the sources' names to the front, if it stands elsewhere.
pub fn put_names_first(rows: &mut [Row]) {
    let sample = rows.iter().take(SAMPLED_ROWS);
    let body = Vec::from_iter(sample.filter(|row| row.numbers() > 0));
    let has_names = |&column: &usize| {
        let names = HashSet::<_>::from_iter(cells(&body, column).filter(|it| is_name(it)));
        names.len() > 1 && 2 * names.len() > body.len()
    };
    let width = body.iter().map(|row| row.width()).max().unwrap_or(0);
    if let Some(column @ 1..) = (0..width).find(has_names) {
        rows.iter_mut().for_each(|row| row.move_to_front(column));
    }
}

fn cells<'a>(rows: &[&'a Row], column: usize) -> impl Iterator<Item = &'a str> {
    rows.iter().map(move |row| row.cell(column))
}

fn is_summary(label: &str) -> bool {
    is_among(SUMMARIES, folded(label).trim_start_matches("grand "))
}

pub fn read<'a>(
    settings: &Matrix,
    source: &Source,
    rows: &'a [Row],
    mut pairs: Pairs<'a>,
) -> Result<Pairs<'a>, Problem> {
    if settings.column.is_some() {
        let file = &source.name;
        let message = format!("{file} has a column for each site, so there is none to choose");
        let remedy = "remove column, or name the columns of the sites with from and to";
        return Err(Problem::at(source.key_of("column"), message).remedy(remedy));
    }
    let header = find_header(rows);
    let mut body = Vec::from_iter(&rows[header.map_or(0, |header| header + 1)..]);
    let header = header.map(|header| &rows[header]);
    // Titles and footnotes have no numbers.
    body.retain(|row| row.numbers() > 0 && row.written_width() > 1 && !is_summary(row.cell(0)));
    let sources: HashSet<String> = cells(&body, 0).map(folded).collect();
    let named_rows = 2 * cells(&body, 0).filter(|it| is_name(it)).count() > body.len();
    let numbered = header.is_some_and(|it| is_numbering(it) || it.width() == body.len() + 1);
    let first_value = usize::from(named_rows || numbered);

    let labels: Vec<String> = match header {
        Some(header) => {
            let first = header.cell(0);
            let is_short = body.iter().any(|row| row.width() > header.width());
            let has_corner = first_value == 1 && !(is_short && sources.contains(&folded(first)));
            // `From US` is no unit, so only a bracket or an underscore marks one here.
            if has_corner && first.contains(['(', '[', '_']) {
                pairs.unit = Delay.unit_in(first);
            }
            let labels = header.cells().skip(has_corner.into());
            labels.map(String::from).collect()
        }
        None if named_rows => cells(&body, 0).map(String::from).collect(),
        None => (1..=body.len()).map(|it| format!("site{it}")).collect(),
    };
    let site = |(label, column): (&String, usize)| {
        let is_remarks = !cells(&body, column).any(is_number) && cells(&body, column).any(is_name);
        let is_other = is_summary(label) || is_remarks && !sources.contains(&folded(label));
        (!label.is_empty() && !is_other).then(|| pairs.sites.position(label))
    };
    let columns = Vec::from_iter(labels.iter().zip(first_value..).map(site));
    let (height, width) = (body.len(), columns.len());
    if first_value == 0 && height != width {
        let message = format!("{height} rows without names stand under {width} columns");
        let remedy = "start each row with the name of its site";
        return Err(source.problem(message).remedy(remedy));
    }

    for (index, row) in body.iter().enumerate() {
        let label = match first_value {
            0 => &labels[index],
            _ => row.cell(0),
        };
        if label.is_empty() {
            return Err(source.problem_at(row.offset, "this row has values but no site"));
        }
        let from = pairs.sites.position(label);
        // A short row would shift its values to other sites, unless it lacks only its diagonal or
        // belongs to a triangle.
        let needed = width - usize::from(columns.last() == Some(&Some(from)));
        let values = row.width().saturating_sub(first_value);
        if values > width || !settings.mirror && row.written_width() - first_value < needed {
            let message = format!("this row has {values} values, but the matrix has {width} sites");
            let line = source.line(json!({ "mirror": true }));
            return Err(source.problem_at(row.offset, message).remedy(format!(
                "give each row a cell for each site; a list of pairs needs the header from,to,value, and a triangle needs {line}"
            )));
        }
        for (to, cell) in columns.iter().zip(row.cells().skip(first_value)) {
            let entry = to.map(|to| ([from, to], (row.offset, cell)));
            pairs.entries.extend(entry);
        }
    }
    Ok(pairs)
}

/// The row that names the destinations, among any titles above it.
fn find_header(rows: &[Row]) -> Option<usize> {
    let first = rows.iter().position(|row| row.has_values(2))?;
    let sources = HashSet::<_>::from_iter(rows[first..].iter().map(|row| folded(row.cell(0))));
    let is_source = |cell: &&str| is_name(cell) && sources.contains(&folded(cell));
    let naming = |&at: &usize| rows[at].cells().skip(1).filter(is_source).count();
    let best = (0..rows.len().min(SAMPLED_ROWS)).rev().max_by_key(naming);
    let next_name = rows.get(first + 1).map(|next| next.cell(0));
    let is_numbered = is_numbering(&rows[first]) && next_name == Some(rows[first].cell(1));
    // Rows without names may still have a header, which is as wide as their values.
    let values = rows[first].width() - usize::from(is_name(rows[first].cell(0)));
    let is_wide = |&above: &usize| rows[above].filled() >= values.max(2);
    best.filter(|at| naming(at) > 0)
        .or(is_numbered.then_some(first))
        .or(first.checked_sub(1).filter(is_wide))
}

/// Whether a row is a corner and then 0, 1, 2 or 1, 2, 3, as data frames number their columns.
fn is_numbering(row: &Row) -> bool {
    let numbers = || row.cells().skip(1).map(|cell| cell.parse().ok());
    let counts_from = |start| numbers().eq((start..start + row.width() - 1).map(Some));
    !is_number(row.cell(0)) && row.width() > 2 && (counts_from(0) || counts_from(1))
}
