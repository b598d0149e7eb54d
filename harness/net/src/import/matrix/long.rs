//! The long layout: a row for each ordered pair.

use std::collections::HashSet;

use serde_json::json;

use super::Matrix;
use super::pairs::{Pair, Pairs, one_unit};
use crate::Problem;
use crate::import::json::is_json;
use crate::import::names::{folded, is_destination, is_origin};
use crate::import::quantity::Meaning;
use crate::import::quantity::Quantity::{Delay, RoundTrip};
use crate::import::source::Source;
use crate::import::table::cell::{is_name, is_number};
use crate::import::table::rows::Row;
use crate::import::table::{Table, describe, is_header_of_pairs};

/// The table, and the columns of its sites. `None` if the rows are not laid out this way.
pub fn table<'a>(
    settings: &Matrix,
    source: &'a Source,
    rows: &'a [Row],
) -> Result<Option<(Table<'a>, Pair)>, Problem> {
    let named = [&settings.from, &settings.to, &settings.column].map(Option::as_ref);
    let mut table = Table::new(source, rows, 3, &named, is_header_of_pairs);
    // Titles and footnotes are no pairs.
    let titles = table.body.iter().position(|row| row.has_values(3));
    let titles = titles.filter(|_| !table.has_header).unwrap_or(0);
    table.body.drain(..titles);
    table.body.retain(|row| row.filled() > 1);

    let guessed = guess_ends(&table).unzip();
    let from = table.find("from", named[0])?.or(guessed.0);
    let to = table.find("to", named[1])?.or(guessed.1);
    Ok(from.zip(to).map(|ends| (table, ends.into())))
}

pub fn read<'a>(
    settings: &Matrix,
    table: &Table<'a>,
    ends: Pair,
    mut pairs: Pairs<'a>,
) -> Result<Pairs<'a>, Problem> {
    let value = table.find("column", settings.column.as_ref())?;
    let value = value.map_or_else(|| only_value_column(table, ends), Ok)?;
    if table.has_header {
        table.refuse_wide_rows()?;
    }
    let [from, to] = ends;
    let mut uses = vec![(from, "source"), (to, "destination"), (value, "latency")];
    pairs.unit = Delay.unit_in(&table.headings[value]).or(pairs.unit);
    for (column, heading) in table.headings.iter().enumerate() {
        if settings.unit.is_none() && Meaning::of(heading).is_some_and(Meaning::is_unit_of_time) {
            let cells = table.located(column).filter(|(_, cell)| !cell.is_empty());
            pairs.unit = one_unit(table.source, &Vec::from_iter(cells))?.or(pairs.unit);
            uses.push((column, "unit"));
        }
    }
    // The three columns of a plain matrix in JSON are not the file's own.
    if table.headings.len() > 3 || !is_json(&table.source.text) {
        let note = describe(table.source, &table.columns(), uses);
        pairs.notes.push(note);
    }
    for row in &table.body {
        // A row of totals names no pair.
        if ends.iter().all(|&end| !row.cell(end).is_empty()) {
            let pair = ends.map(|end| pairs.sites.position(row.cell(end)));
            pairs.entries.push((pair, (row.offset, row.cell(value))));
        }
    }
    Ok(pairs)
}

/// The columns of the sources and of the destinations.
fn guess_ends(table: &Table) -> Option<(usize, usize)> {
    let labels = |column| HashSet::<_>::from_iter(table.located(column).map(|it| folded(it.1)));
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
    let (source, all) = (table.source, table.list(&candidates));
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
    let remedy = format!("name the column of latencies, as in {line}");
    Err(source.problem(message).remedy(remedy))
}
