//! Node-link JSON, as networkx, TopoHub and D3 write it.

use std::fmt::Display;

use super::drawing::{Attributes, Drawing, Edge, Node};
use crate::Problem;
use crate::import::json::{Json, Value};
use crate::import::names::is_among;
use crate::import::source::Source;

/// Members that hold no attributes. The last two are TopoHub's traffic matrix and its statistics.
const STRUCTURE: &str = "node nodes links edge edges graph demands stats";

/// `None` if the file is some other JSON.
pub fn parse(source: &Source) -> Result<Option<Drawing>, Problem> {
    let whole = Json::read(source, &source.text)?;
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
        let members = part.members().iter();
        for (name, value) in members.filter(|(name, _)| !is_among(STRUCTURE, name)) {
            flatten(source, name, value, &mut drawing.attributes)?;
        }
    }
    for (position, node) in nodes.into_iter().enumerate() {
        let id = node.get("id").or(node.get("name"));
        let id = id.map_or(position.to_string(), spelled);
        let attributes = attributes(source, node, node.offset)?;
        drawing.add_node(source, Node { id, attributes })?;
    }
    // D3, and networkx before version 2, give an end as its position among the nodes.
    let has_numbers = drawing.nodes.iter().any(|it| it.id.parse::<f64>().is_ok());
    let counted = 0..if has_numbers { 0 } else { drawing.nodes.len() };
    for edge in edges {
        let end = |name, other_name| {
            let missing = || source.problem_at(edge.offset, format!("this edge has no {name}"));
            let end = edge
                .get(name)
                .or(edge.get(other_name))
                .ok_or_else(missing)?;
            match (&end.value, spelled(end).parse()) {
                (Value::Number(_), Ok(position)) if counted.contains(&position) => Ok(position),
                _ => drawing.end(source, edge.offset, &spelled(end)),
            }
        };
        drawing.edges.push(Edge {
            ends: [end("source", "from")?, end("target", "to")?],
            directed,
            attributes: attributes(source, edge, edge.offset)?,
        });
    }
    Ok(drawing)
}

fn objects<'a>(source: &Source, list: &'a Json, noun: &str) -> Result<&'a [Json], Problem> {
    let items = list.items();
    let Some(stray) = items.map_or(Some(list), |it| it.iter().find(|item| !item.is_object()))
    else {
        return Ok(items.unwrap_or_default());
    };
    let message = format!("node-link JSON has a list with an object for each {noun}");
    Err(source.problem_at(stray.offset, message))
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
