//! Matrices in JSON, which become the rows of the long layout.

use std::collections::HashSet;

use super::Matrix;
use super::pairs::{Pairs, one_unit};
use crate::Problem;
use crate::import::json::{Json, Value};
use crate::import::names::{folded, is_destination, is_origin};
use crate::import::quantity::Meaning;
use crate::import::source::Source;
use crate::import::table::cell::is_name;
use crate::import::table::rows::Row;

/// The rows so far, and the headings that their cells have needed.
struct Sheet<'a> {
    source: &'a Source,
    headings: Vec<String>,
    rows: Vec<Row>,
}

/// A header, and a row for each pair. What the file says beside its tables goes to `pairs`.
pub fn read(settings: &Matrix, source: &Source, pairs: &mut Pairs) -> Result<Vec<Row>, Problem> {
    let whole = Json::read(source, &source.text)?;
    let (mut tables, mut remarks, mut units) = (Vec::new(), Vec::new(), Vec::new());
    search("", &whole, &mut tables, &mut remarks);
    let mut sheet = Sheet {
        source,
        headings: Vec::new(),
        rows: Vec::new(),
    };
    for &(key, table) in &tables {
        // Tables side by side, such as `rtt` and `loss`, are told apart by their keys.
        let is_telling = tables.len() > 1 || Meaning::of(key).is_some();
        sheet.add_table(Some(key).filter(|_| is_telling), table)?;
    }
    for (name, json) in remarks {
        match Meaning::of(name) {
            Some(it) if it.is_unit_of_time() => units.push((json.offset, text_of(json))),
            Some(_) => pairs.notes.push(format!(
                "the value {name:?} is not used: a matrix gives delays between sites only"
            )),
            None => {}
        }
    }
    if settings.unit.is_none() {
        pairs.unit = one_unit(source, &units)?;
    }
    let header = Row::new(whole.offset, sheet.headings);
    Ok([header].into_iter().chain(sheet.rows).collect())
}

/// Values, each with the key under which it stands.
type Found<'a> = Vec<(&'a str, &'a Json)>;

/// Finds the tables at any depth, and the single values beside them.
fn search<'a>(key: &'a str, json: &'a Json, tables: &mut Found<'a>, remarks: &mut Found<'a>) {
    let is_table = is_nested(json) || json.items().and_then(<[_]>::first).is_some_and(is_record);
    tables.extend(is_table.then_some((key, json)));
    // An entry with a row of values may name their unit beside them.
    let entries = json.items().filter(|_| is_nested(json)).unwrap_or_default();
    for (key, inner) in entries.iter().chain([json]).flat_map(Json::members) {
        if inner.text().is_some() {
            remarks.push((key, inner));
        } else if !is_table {
            search(key, inner, tables, remarks);
        }
    }
}

/// Each source with its row of values, from `{"a": {…}}` or from `[{"from": "a", "values": {…}}]`.
/// A row of the second kind comes with its key.
fn rows(json: &Json) -> Vec<(&str, Option<&str>, &Json)> {
    let keyed = json.members().iter();
    let mut rows = Vec::from_iter(keyed.map(|(from, row)| (from.as_str(), None, row)));
    let entries = json.items().unwrap_or_default();
    for entry in entries.iter().filter(|it| !is_record(it)) {
        let from = entry.members().iter().find(|(key, _)| is_origin(key));
        let from = from.map_or("", |(_, from)| text_of(from));
        let inner = entry.members().iter().filter(|(_, row)| row.is_object());
        rows.extend(inner.map(|(key, row)| (from, Some(key.as_str()), row)));
    }
    rows
}

/// Whether some source is also a destination.
fn is_nested(json: &Json) -> bool {
    let mut rows = rows(json);
    rows.retain(|(.., row)| row.is_object());
    let sources: HashSet<_> = rows.iter().map(|(site, ..)| folded(site)).collect();
    let has_site = |(key, _): &(String, Json)| sources.contains(&folded(key));
    // What looks like a cell may be keyed by sites itself.
    let is_cell = |it: &Json| !it.text().is_some_and(is_name) && !it.members().iter().any(has_site);
    let mut cells = rows.iter().flat_map(|(.., row)| row.members());
    cells.any(|member| has_site(member) && is_cell(&member.1))
}

fn is_record(json: &Json) -> bool {
    let has = |test: fn(&str) -> bool| json.members().iter().any(|(key, _)| test(key));
    has(is_origin) && has(is_destination)
}

impl Sheet<'_> {
    fn add_table(&mut self, key: Option<&str>, table: &Json) -> Result<(), Problem> {
        let source = self.source;
        if let Some(records) = table.items().filter(|_| !is_nested(table)) {
            return records.iter().try_for_each(|it| match is_record(it) {
                true => self.add_row(&[], key, it),
                false => Err(source.problem_at(it.offset, "this entry does not name two sites")),
            });
        }
        for (from, own_key, row) in rows(table) {
            if row.items().is_some() {
                let message = format!("{from:?} has a list, and not a value for each destination");
                return Err(source.problem_at(row.offset, message));
            }
            for (to, values) in row.members() {
                self.add_row(&[("from", from), ("to", to)], own_key.or(key), values)?;
            }
        }
        Ok(())
    }

    /// `json` is a pair's value, or an object with several.
    fn add_row(
        &mut self,
        ends: &[(&str, &str)],
        key: Option<&str>,
        json: &Json,
    ) -> Result<(), Problem> {
        // A member that says what it is keeps its name. Others, such as `p50`, go by the
        // table's too.
        let is_plain =
            |name| is_origin(name) || is_destination(name) || Meaning::of(name).is_some();
        let members = json.members().iter().map(|(name, value)| match key {
            Some(key) if !is_plain(name) => (format!("{name} {key}"), text_of(value)),
            _ => (name.clone(), text_of(value)),
        });
        let lone = (!json.is_object()).then(|| (key.unwrap_or("latency"), text_of(json)));
        let (named, mut cells) = (ends.iter().copied().chain(lone), Vec::new());
        for (heading, cell) in named.map(|(name, it)| (name.into(), it)).chain(members) {
            let known = self.headings.iter().position(|known| *known == heading);
            let column = known.unwrap_or(self.headings.len());
            let bytes = heading.len() + cell.len() + column * size_of::<&str>();
            self.source.unfold(json.offset, bytes)?;
            self.headings.extend(known.is_none().then_some(heading));
            cells.resize(cells.len().max(column + 1), "");
            cells[column] = cell.trim();
        }
        self.rows.push(Row::new(json.offset, cells));
        Ok(())
    }
}

/// A list or an object is no time, and is refused as one where it is needed.
fn text_of(json: &Json) -> &str {
    match json.value {
        Value::List(_) => "[…]",
        Value::Object(_) => "{…}",
        _ => json.text().unwrap_or_default(),
    }
}
