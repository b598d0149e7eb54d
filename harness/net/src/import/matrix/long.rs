//! The long layout: a row for each ordered pair.

use std::collections::HashSet;

use serde_json::json;

use super::Matrix;
use super::pairs::Pairs;
use crate::Problem;
use crate::import::json::is_json;
use crate::import::names::{folded, is_destination, is_origin};
use crate::import::quantity::Quantity::{Delay, RoundTrip};
use crate::import::quantity::{Meaning, Quantity};
use crate::import::source::Source;
use crate::import::table::cell::{is_name, is_number};
use crate::import::table::rows::Row;
use crate::import::table::{Table, is_header_of_pairs};

/// `None` if the rows are not laid out this way.
pub fn read<'a>(
    settings: &Matrix,
    source: &'a Source,
    rows: &'a [Row],
) -> Result<Option<Pairs<'a>>, Problem> {
    let named = [&settings.from, &settings.to, &settings.column].map(Option::as_ref);
    let mut table = Table::new(source, rows, 3, &named, is_header_of_pairs);
    // Titles and footnotes are no pairs.
    let titles = table.body.iter().position(|row| row.has_values(3));
    table
        .body
        .drain(..titles.filter(|_| !table.has_header).unwrap_or(0));
    table.body.retain(|row| row.filled() > 1);

    let guessed = guess_ends(&table).unzip();
    let from = table.find("from", named[0])?.or(guessed.0);
    let Some((from, to)) = from.zip(table.find("to", named[1])?.or(guessed.1)) else {
        return Ok(None);
    };
    let value = match table.find("column", named[2])? {
        Some(column) => column,
        None => only_value_column(&table, [from, to])?,
    };
    if table.has_header {
        table.refuse_wide_rows()?;
    }

    let mut pairs = Pairs::default();
    pairs.unit = Delay.unit_in(&table.headings[value]);
    let mut uses = vec![
        (from, "the source"),
        (to, "the destination"),
        (value, "the latency"),
    ];
    for (column, heading) in table.headings.iter().enumerate() {
        if let Some(Meaning::Unit(of)) = Meaning::of(heading)
            && settings.unit.is_none()
            && of.is_none_or(Quantity::is_time)
        {
            pairs.unit = unit_in(&table, column)?.or(pairs.unit);
            uses.push((column, "the unit"));
        }
    }
    // The three columns of a plain matrix in JSON are not the file's own.
    if table.headings.len() > 3 || !is_json(&source.text) {
        pairs.notes.push(table.describe(uses));
    }
    for row in &table.body {
        match [row.cell(from), row.cell(to)] {
            // A row of totals names no pair.
            ["", _] | [_, ""] => {}
            labels => {
                let [a, b] = labels.map(|label| pairs.site(label));
                pairs.add(a, b, row.cell(value), row.offset);
            }
        }
    }
    Ok(Some(pairs))
}

/// The unit that every cell of a column names.
fn unit_in(table: &Table, column: usize) -> Result<Option<String>, Problem> {
    let mut rows = table.body.iter().filter(|row| !row.cell(column).is_empty());
    let first = (rows.clone().next()).and_then(|row| Delay.unit_in(row.cell(column)));
    let size = first.as_ref().and_then(|unit| Delay.unit(unit));
    let Some(row) = rows.find(|row| size.is_none() || Delay.unit(row.cell(column)) != size) else {
        return Ok(first);
    };
    let message = format!(
        "{} does not name one unit of time throughout",
        table.column(column)
    );
    let line = table.source.line(json!({ "unit": "ms" }));
    let remedy = format!("write each value with its unit, or give the unit of all as in {line}");
    Err(table.source.problem_at(row.offset, message).remedy(remedy))
}

/// The columns of the sources and of the destinations.
fn guess_ends(table: &Table) -> Option<(usize, usize)> {
    let labels = |column| -> HashSet<String> {
        let cells = table.body.iter().map(|row| row.cell(column));
        cells.map(folded).collect()
    };
    let columns = 0..table.headings.len();
    // Of `src_cloud` and `src_region`, the one that tells more sites apart is the source.
    let headed = |is_end: fn(&str) -> bool| {
        let candidates = columns.clone().rev();
        let candidates = candidates.filter(|&column| is_end(&table.headings[column]));
        candidates.max_by_key(|&column| (table.mostly(column, is_name), labels(column).len()))
    };
    headed(is_origin).zip(headed(is_destination)).or_else(|| {
        let mut named = (columns.clone()).filter(|&column| table.mostly(column, is_name));
        let from = named.next()?;
        let sources = labels(from);
        let to = named.find(|&it| table.body.len() == 1 || !labels(it).is_disjoint(&sources))?;
        Some((from, to))
    })
}

fn only_value_column(table: &Table, ends: [usize; 2]) -> Result<usize, Problem> {
    // A column without a heading is a data frame's row number.
    let is_headed = |column: usize| !table.has_header || !table.headings[column].is_empty();
    let others = (0..table.headings.len()).filter(|&it| !ends.contains(&it) && is_headed(it));
    let mut candidates = Vec::from_iter(others);
    if candidates.len() > 1 {
        candidates.retain(|&column| table.mostly(column, is_number));
    }
    let (source, all) = (table.source, table.list(candidates.clone()));
    let message = match candidates[..] {
        [] => return Err(source.problem("no column holds latencies")),
        [only] if matches!(table.suspected(only), None | Some(Delay | RoundTrip)) => {
            return Ok(only);
        }
        [_] => format!("the only column of numbers, {all}, does not seem to hold latencies"),
        _ => format!("several columns hold numbers: {all}"),
    };
    // A name such as `rtt` or `avg_rtt` is likelier than `min_rtt`, and that than any other.
    candidates.sort_by_key(|&column| match Meaning::of(&table.headings[column]) {
        Some(Meaning::Value(Delay | RoundTrip, _)) => 0,
        _ if matches!(table.suspected(column), Some(Delay | RoundTrip)) => 1,
        _ => 2,
    });
    let line = source.line(json!({ "column": table.column(candidates[0]) }));
    Err(source
        .problem(message)
        .remedy(format!("name the column of latencies, as in {line}")))
}
