//! GML: lists of keys, each with a number, a string or a further list.

use html_escape::decode_html_entities;
use regex::Matches;

use super::drawing::{Drawing, second_graph};
use super::node_link;
use crate::Problem;
use crate::import::json::{Json, Value};
use crate::import::names::regex;
use crate::import::source::Source;

/// A comment, a string, a bracket or a word.
const TOKEN: &str = r#"#.*|"[^"]*"?|[\[\]]|[^\s\[\]"]+"#;
const QUOTES: &str = "a value with spaces needs double quotes, and every ] needs its [";

/// `None` if the file holds no graph.
pub fn parse(source: &Source) -> Result<Option<Drawing>, Problem> {
    let value = list(source, &mut regex(TOKEN).find_iter(&source.text), 0, 0)?;
    let top = Json { offset: 0, value };
    let graph = match lists(&top, "graph")[..] {
        [] => return Ok(None),
        [only] => only,
        [_, second, ..] => return Err(second_graph(source, second.offset)),
    };
    let nodes = lists(graph, "node");
    if let Some(node) = nodes.iter().find(|node| node.get("id").is_none()) {
        return Err(source.problem_at(node.offset, "this node has no id"));
    }
    let mut drawing = node_link::drawing(source, graph, nodes, lists(graph, "edge"))?;
    drawing.is_gml = true;
    Ok(Some(drawing))
}

fn lists<'a>(parent: &'a Json, key: &str) -> Vec<&'a Json> {
    parent.all(key).filter(|json| json.is_object()).collect()
}

fn next<'a>(tokens: &mut Matches<'_, 'a>) -> Option<(usize, &'a str)> {
    let token = tokens.find(|token| !token.as_str().starts_with('#'))?;
    Some((token.start(), token.as_str()))
}

/// The entries up to the bracket that closes the one at `start`, or at depth 0 to the end of
/// the file.
fn list(
    source: &Source,
    tokens: &mut Matches,
    depth: usize,
    start: usize,
) -> Result<Value, Problem> {
    source.within_depth(start, depth)?;
    let mut entries = Vec::new();
    loop {
        let (offset, key) = match (next(tokens), depth) {
            (None, 0) | (Some((_, "]")), 1..) => return Ok(Value::Object(entries)),
            (None, _) => return Err(source.problem_at(start, "this [ is never closed")),
            (Some(key), _) => key,
        };
        let refuse = |message: &str| Err(source.problem_at(offset, message).remedy(QUOTES));
        if !key.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            return refuse("GML needs a key here");
        }
        let (at, text) = next(tokens).unwrap_or((offset, "]"));
        // A bare word on a later line is the next key, as after an unquoted `10 ms`.
        let is_key =
            text.starts_with(char::is_alphabetic) && source.text[offset..at].contains('\n');
        let value = match text.strip_prefix('"').map(|rest| rest.strip_suffix('"')) {
            Some(Some(inside)) => Value::Text(decode_html_entities(inside.trim()).into()),
            Some(None) => return Err(source.problem_at(at, "this string is never closed")),
            None if text == "[" => list(source, tokens, depth + 1, at)?,
            None if text != "]" && !is_key => Value::Text(text.into()),
            None => return refuse(&format!("the GML key {key:?} has no value")),
        };
        // Some lists only say how to draw.
        if !key.to_lowercase().contains("graphics") {
            entries.push((key.into(), Json { offset, value }));
        }
    }
}
