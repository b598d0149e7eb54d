//! Edge lists: a line for each edge, with its two ends and then its values.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::json;

use super::drawing::{Attributes, Columns, Drawing, Edge, Node};
use super::glossary::IGNORE;
use super::{Graph, node_link};
use crate::Problem;
use crate::import::json::Json;
use crate::import::names::{ends, folded, regex};
use crate::import::source::Source;
use crate::import::table::cell::is_number;
use crate::import::table::rows::{self, Row};
use crate::import::table::{Column, Table, is_header_of_pairs};

/// `None` if the file has no edges.
pub fn parse(settings: &Graph, source: &Source) -> Result<Option<Drawing>, Problem> {
    let rows = rows::read(source, &cells_only(&source.text), 3)?;
    let named = [&settings.from, &settings.to].map(Option::as_ref);
    let table = Table::new(source, &rows, 3, &named, is_header_of_pairs);
    let headings = &table.headings;
    // The headings of a square matrix are the names of its rows.
    let is_site = |heading: &String| table.sample(0).any(|site| site == heading);
    if table.body.is_empty() || headings.iter().skip(1).all(is_site) {
        return Ok(None);
    }
    table.refuse_wide_rows()?;
    // A first column without a heading is a data frame's row number.
    let start = usize::from(table.has_header && headings[0].is_empty());
    let [from, to] = ends(headings).unwrap_or([start, start + 1]);
    let ends = [
        table.find("from", named[0])?.unwrap_or(from),
        table.find("to", named[1])?.unwrap_or(to),
    ];
    let names = attribute_names(settings, &table, ends)?;

    let (mut drawing, mut spellings) = (Drawing::default(), HashMap::new());
    for row in &table.body {
        let mut edge = edge(source, row, &names, ends)?;
        for id in &mut edge.ends {
            // As in a matrix, a site has the spelling with which the file first names it.
            let first = spellings.entry(folded(id)).or_insert_with(|| {
                let (id, attributes) = (id.clone(), Attributes::at(row.offset));
                drawing.nodes.push(Node { id, attributes });
                drawing.nodes.len() - 1
            });
            id.clone_from(&drawing.nodes[*first].id);
        }
        drawing.edges.push(edge);
    }
    // Rocketfuel has a line for each direction, and networkx one for each link.
    let pairs = HashSet::<_>::from_iter(drawing.edges.iter().map(|edge| edge.ends.each_ref()));
    if (pairs.iter()).any(|&[a, b]| a != b && pairs.contains(&[b, a])) {
        drawing.edges.iter_mut().for_each(|it| it.directed = true);
    }
    let all = Vec::from_iter((0..names.len()).map(|index| table.column(index)));
    drawing.columns = Some(Columns { all, names, ends });
    Ok(Some(drawing))
}

/// The text with spaces in place of what follows a line's cells: a dictionary or a remark.
fn cells_only(text: &str) -> String {
    static AFTER: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?m)(\{.*\}[ \t]*$)|[^\s#][ \t,;|]+(#(?: .*)?$)"));
    let cells = AFTER.replace_all(text, |found: &Captures| {
        let after = found.get(1).or(found.get(2)).map_or(0, |it| it.len());
        found[0][..found[0].len() - after].to_owned() + &" ".repeat(after)
    });
    // A tab and a space are alike, unless a name holds a space.
    let is_plain = |line: &str| {
        let mut rest = line.split_whitespace().skip(2);
        line.starts_with(['#', '%']) || rest.next().is_none_or(is_number) && rest.next().is_none()
    };
    match cells.lines().all(is_plain) {
        true => cells.replace('\t', " "),
        false => cells.into(),
    }
}

/// The name of the attribute in each column: its heading, or else its position.
fn attribute_names(
    settings: &Graph,
    table: &Table,
    ends: [usize; 2],
) -> Result<Vec<String>, Problem> {
    let source = table.source;
    let position = |index: usize| (index + 1).to_string();
    let is_settled = |&index: &usize| settings.attributes.contains_key(&position(index));
    let mut names = Vec::from_iter((0..table.headings.len()).map(
        |index| match table.column(index) {
            Column::Heading(heading) if !is_settled(&index) => heading,
            _ => position(index),
        },
    ));
    // A column that has no heading of its own may hold anything.
    let is_open = |&index: &usize| {
        let has_heading = !table.headings[index].is_empty();
        let is_nameless = !table.has_header || has_heading && names[index] == position(index);
        is_nameless && !ends.contains(&index) && !is_settled(&index)
    };
    match Vec::from_iter((0..names.len()).filter(is_open))[..] {
        [] => {}
        // Rocketfuel's `weights.intra` looks just like its `latencies.intra`.
        [only] if names.len() == 3 => {
            let file = source.name.rsplit('/').next().unwrap_or_default();
            names[only] = if file.starts_with("weights.") {
                "weight"
            } else {
                "delay"
            }
            .into();
        }
        ref open => {
            let mut attributes = settings.attributes.clone();
            let is_first = |index| index == open[0] && !table.has_header && attributes.is_empty();
            let plain = |index| if is_first(index) { "delay_ms" } else { IGNORE };
            let added = Vec::from_iter(open.iter().map(|&it| (position(it), plain(it).into())));
            attributes.extend(added);
            let message = format!(
                "nothing says what is in {}",
                table.list(open.iter().copied())
            );
            let line = source.line(json!({ "attributes": attributes }));
            let remedy = format!("say what each is, by its position, as in {line}");
            return Err(source
                .problem_at(table.body[0].offset, message)
                .remedy(remedy));
        }
    }
    Ok(names)
}

fn edge(source: &Source, row: &Row, names: &[String], ends: [usize; 2]) -> Result<Edge, Problem> {
    if ends.iter().any(|&column| row.cell(column).is_empty()) {
        return Err(source
            .problem_at(
                row.offset,
                "this line does not name the two ends of an edge",
            )
            .remedy("separate its cells as in the first line, or put # before a remark"));
    }
    let mut attributes = dictionary(source, row.offset)?;
    for (column, (name, cell)) in names.iter().zip(row.cells()).enumerate() {
        if !ends.contains(&column) && !cell.is_empty() {
            attributes.add(source, name, cell)?;
        }
    }
    Ok(Edge {
        ends: ends.map(|column| row.cell(column).into()),
        directed: false,
        attributes,
    })
}

/// The attributes that networkx writes at the end of the line at `offset`, as in `{'delay': '3ms'}`.
fn dictionary(source: &Source, offset: usize) -> Result<Attributes, Problem> {
    let line = source.text[offset..].lines().next().unwrap_or_default();
    let start = line.find('{').filter(|_| line.trim_end().ends_with('}'));
    let text = start.map_or("{}", |start| &line[start..]);
    let spellings = [
        ("'", "\""),
        (": True", ": true"),
        (": False", ": false"),
        (": None", ": null"),
    ];
    let respell = |text: String, (python, json)| text.replace(python, json);
    let refuse = || source.problem_at(offset, "these attributes are not a plain dictionary");
    let object =
        Json::parse(&spellings.into_iter().fold(text.into(), respell)).map_err(|_| refuse())?;
    node_link::attributes(source, &object, offset).map_err(|_| refuse())
}
