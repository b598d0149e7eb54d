//! Node-link JSON, as networkx, TopoHub and D3 write it.

use std::fmt::Display;

use super::drawing::{Attributes, Drawing, Edge, Node};
use crate::Problem;
use crate::import::json::{Json, Value};
use crate::import::names::is_among;
use crate::import::source::Source;

const ENDS: [[&str; 2]; 2] = [["source", "from"], ["target", "to"]];

/// Members that hold no attributes. The last two are TopoHub's traffic matrix and its statistics.
const STRUCTURE: &str = "node nodes links edge edges graph demands stats";

/// `None` if the file is some other JSON.
pub fn parse(source: &Source) -> Result<Option<Drawing>, Problem> {
    let whole = Json::read(source)?;
    let edges = match (whole.get("links"), whole.get("edges")) {
        (Some(_), Some(second)) => {
            let problem = source.problem_at(second.offset, "there are both links and edges");
            return Err(problem.remedy("keep one of the two lists"));
        }
        (links, edges) => links.or(edges),
    };
    let Some((nodes, edges)) = whole.get("nodes").zip(edges) else {
        return Ok(None);
    };
    let nodes = objects(source, nodes, "node")?;
    drawing(source, &whole, nodes, objects(source, edges, "edge")?).map(Some)
}

/// GML has the same objects as node-link JSON, in another notation.
pub fn drawing<'a>(
    source: &Source,
    whole: &Json,
    nodes: impl IntoIterator<Item = &'a Json>,
    edges: impl IntoIterator<Item = &'a Json>,
) -> Result<Drawing, Problem> {
    let directed = whole.get("directed").and_then(Json::text);
    let directed = matches!(directed, Some("true" | "1"));
    let mut drawing = Drawing::default();
    for part in [whole].into_iter().chain(whole.get("graph")) {
        drawing.attributes.offset = part.offset;
        for (name, value) in part
            .members()
            .iter()
            .filter(|it| !is_among(STRUCTURE, &it.0))
        {
            flatten(source, name, value, &mut drawing.attributes)?;
        }
    }
    for (position, node) in nodes.into_iter().enumerate() {
        let id = ["id", "name"].iter().find_map(|name| node.get(name));
        drawing.nodes.push(Node {
            id: id.map_or(position.to_string(), spelled),
            attributes: attributes(source, node, node.offset)?,
        });
    }
    // D3, and networkx before version 2, give an end as its position among the nodes.
    let has_numbers = drawing
        .nodes
        .iter()
        .any(|node| node.id.parse::<f64>().is_ok());
    for edge in edges {
        let [from, to] = ENDS.map(|names| {
            let missing =
                || source.problem_at(edge.offset, format!("this edge has no {}", names[0]));
            let end = names
                .iter()
                .find_map(|name| edge.get(name))
                .ok_or_else(missing)?;
            let counted = match &end.value {
                Value::Number(text) if !has_numbers => text.parse::<usize>().ok(),
                _ => None,
            };
            let node = counted.and_then(|position| drawing.nodes.get(position));
            Ok::<_, Problem>(node.map_or_else(|| spelled(end), |node| node.id.clone()))
        });
        drawing.edges.push(Edge {
            ends: [from?, to?],
            directed,
            attributes: attributes(source, edge, edge.offset)?,
        });
    }
    Ok(drawing)
}

fn objects<'a>(source: &Source, list: &'a Json, noun: &str) -> Result<&'a [Json], Problem> {
    let refuse = |offset| {
        let message = format!("node-link JSON has a list with an object for each {noun}");
        source.problem_at(offset, message)
    };
    let items = list.items().ok_or_else(|| refuse(list.offset))?;
    match items.iter().find(|item| !item.is_object()) {
        Some(item) => Err(refuse(item.offset)),
        None => Ok(items),
    }
}

/// An id may be a list, as in networkx's grids.
fn spelled(json: &Json) -> String {
    match json.items() {
        Some(items) => format!("[{}]", Vec::from_iter(items.iter().map(spelled)).join(", ")),
        None => json.text().unwrap_or_default().into(),
    }
}

/// The members of an object that starts at `offset`. Inner ones get names such as `qos.delay`.
pub fn attributes(source: &Source, object: &Json, offset: usize) -> Result<Attributes, Problem> {
    let mut attributes = Attributes::at(offset);
    for (name, value) in object.members() {
        flatten(source, name, value, &mut attributes)?;
    }
    Ok(attributes)
}

fn flatten(source: &Source, name: &str, json: &Json, into: &mut Attributes) -> Result<(), Problem> {
    source.unfold(json.offset, name.len())?;
    let mut inner = |key: &dyn Display, json| flatten(source, &format!("{name}.{key}"), json, into);
    match &json.value {
        Value::Null => Ok(()),
        Value::Object(members) => members.iter().try_for_each(|(key, it)| inner(key, it)),
        Value::List(items) if items.iter().any(Json::is_object) => {
            (items.iter().enumerate()).try_for_each(|(index, it)| inner(&index, it))
        }
        _ => into.add(source, name, &spelled(json)),
    }
}
