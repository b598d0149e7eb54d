//! Matrices in JSON, which become the rows of the long layout.

use std::collections::HashSet;

use serde_json::json;

use crate::Problem;
use crate::import::json::{Json, Value};
use crate::import::names::{folded, is_destination, is_origin};
use crate::import::quantity::{Meaning, Quantity};
use crate::import::source::Source;
use crate::import::table::cell::is_name;
use crate::import::table::rows::Row;

/// What a file says, wherever in it that is.
#[derive(Default)]
struct Findings<'a> {
    /// Each with the key under which it stands.
    tables: Vec<(&'a str, &'a Json)>,
    /// The values beside the tables that speak of a quantity or a unit.
    remarks: Vec<(&'a str, &'a Json, Meaning)>,
}

struct Sheet<'a> {
    source: &'a Source,
    headings: Vec<String>,
    rows: Vec<(usize, Vec<&'a str>)>,
}

#[derive(Default)]
pub struct Unfolded {
    /// A header, and a row for each pair.
    pub rows: Vec<Row>,
    /// That which the file names for all its values.
    pub unit: Option<String>,
    pub notes: Vec<String>,
}

/// `has_unit` says whether the scenario gives the unit itself.
pub fn read(source: &Source, has_unit: bool) -> Result<Unfolded, Problem> {
    let whole = Json::read(source)?;
    let mut findings = Findings::default();
    findings.search("", &whole);
    let mut sheet = Sheet {
        source,
        headings: Vec::new(),
        rows: Vec::new(),
    };
    for &(key, table) in &findings.tables {
        // Tables side by side, such as `rtt` and `loss`, are told apart by their keys.
        let is_telling = findings.tables.len() > 1 || Meaning::of(key).is_some();
        let key = Some(key).filter(|_| is_telling);
        match table.items() {
            Some(records) if !is_nested(table) => sheet.add_records(key, records)?,
            _ => sheet.add_nested(key, table)?,
        }
    }
    let (mut unit, mut notes) = (None::<String>, Vec::new());
    for (name, json, meaning) in findings.remarks {
        if !matches!(meaning, Meaning::Unit(of) if of.is_none_or(Quantity::is_time)) {
            notes.push(format!(
                "the value {name:?} is not used: a matrix gives delays between sites only"
            ));
        } else if !has_unit {
            let own = Quantity::Delay.unit_in(text_of(json));
            let own = own.filter(|own| unit.as_ref().is_none_or(|it| it == own));
            unit = Some(own.ok_or_else(|| {
                let message = format!(
                    "the {name} {:?} is not the file's one unit of time",
                    text_of(json)
                );
                let remedy = format!(
                    "give the unit, as in {}",
                    source.line(json!({ "unit": "ms" }))
                );
                source.problem_at(json.offset, message).remedy(remedy)
            })?);
        }
    }
    let header = Row::new(whole.offset, sheet.headings.iter().map(String::as_str));
    let rows = sheet
        .rows
        .into_iter()
        .map(|(offset, cells)| Row::new(offset, cells));
    let rows = [header].into_iter().chain(rows).collect();
    Ok(Unfolded { rows, unit, notes })
}

impl<'a> Findings<'a> {
    fn search(&mut self, key: &'a str, json: &'a Json) {
        let is_table =
            is_nested(json) || json.items().and_then(<[_]>::first).is_some_and(is_record);
        if is_table {
            self.tables.push((key, json));
        }
        // An entry with a row of values may name their unit beside them.
        let entries = json.items().filter(|_| is_nested(json)).unwrap_or_default();
        for (key, inner) in entries.iter().chain([json]).flat_map(Json::members) {
            if inner.text().is_some() {
                self.remarks
                    .extend(Meaning::of(key).map(|meaning| (key.as_str(), inner, meaning)));
            } else if !is_table {
                self.search(key, inner);
            }
        }
    }
}

/// Each source with its row of values, from `{"a": {…}}` or from `[{"from": "a", "values": {…}}]`.
/// A row of the second kind comes with its key.
fn rows(json: &Json) -> Vec<(&str, Option<&str>, &Json)> {
    let keyed = json.members().iter();
    let mut rows = Vec::from_iter(keyed.map(|(from, row)| (from.as_str(), None, row)));
    for entry in json
        .items()
        .into_iter()
        .flatten()
        .filter(|it| !is_record(it))
    {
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
    let mut cells = rows.iter().flat_map(|(.., row)| row.members());
    cells.any(|(site, cell)| {
        sources.contains(&folded(site))
            && !cell.text().is_some_and(is_name)
            && !has_rows(cell, &sources)
    })
}

/// Whether what looks like a cell is keyed by sites itself.
fn has_rows(cell: &Json, sites: &HashSet<String>) -> bool {
    cell.members()
        .iter()
        .any(|(key, _)| sites.contains(&folded(key)))
}

fn is_record(json: &Json) -> bool {
    let has = |test: fn(&str) -> bool| json.members().iter().any(|(key, _)| test(key));
    has(is_origin) && has(is_destination)
}

impl<'a> Sheet<'a> {
    fn add_nested(&mut self, key: Option<&str>, table: &'a Json) -> Result<(), Problem> {
        for (from, own_key, row) in rows(table) {
            let key = own_key.or(key);
            if row.items().is_some() {
                let message = format!("{from:?} has a list, and not a value for each destination");
                return Err(self.source.problem_at(row.offset, message));
            }
            for (to, cell) in row.members() {
                self.rows.push((cell.offset, Vec::new()));
                self.put("from", from)?;
                self.put("to", to)?;
                match cell.is_object() {
                    true => self.put_members(key, cell)?,
                    false => self.put(key.unwrap_or("latency"), text_of(cell))?,
                }
            }
        }
        Ok(())
    }

    fn add_records(&mut self, key: Option<&str>, records: &'a [Json]) -> Result<(), Problem> {
        for record in records {
            if !is_record(record) {
                return Err(self
                    .source
                    .problem_at(record.offset, "this entry does not name two sites"));
            }
            self.rows.push((record.offset, Vec::new()));
            self.put_members(key, record)?;
        }
        Ok(())
    }

    /// A member that says what it is keeps its name. Others, such as `p50`, go by the table's too.
    fn put_members(&mut self, key: Option<&str>, object: &'a Json) -> Result<(), Problem> {
        for (name, value) in object.members() {
            let is_plain =
                || is_origin(name) || is_destination(name) || Meaning::of(name).is_some();
            match key.filter(|_| !is_plain()) {
                Some(key) => self.put(&format!("{name} {key}"), text_of(value))?,
                None => self.put(name, text_of(value))?,
            }
        }
        Ok(())
    }

    /// Fills a cell of the last row.
    fn put(&mut self, heading: &str, cell: &'a str) -> Result<(), Problem> {
        let Some((offset, cells)) = self.rows.last_mut() else {
            return Ok(());
        };
        let known = self.headings.iter().position(|known| known == heading);
        let column = known.unwrap_or(self.headings.len());
        self.source.unfold(
            *offset,
            heading.len() + cell.len() + column * size_of::<&str>(),
        )?;
        self.headings
            .extend(known.is_none().then(|| heading.into()));
        cells.resize(cells.len().max(column + 1), "");
        cells[column] = cell.trim();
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
