//! GML: lists of keys, each with a number, a string or a further list.

use html_escape::decode_html_entities;

use super::drawing::Drawing;
use super::node_link;
use crate::Problem;
use crate::import::json::{Json, Value};
use crate::import::source::Source;

const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug)]
enum Token<'a> {
    Open,
    Close,
    Word(&'a str),
    Quoted(&'a str),
}

/// `None` if the file holds no graph.
pub fn parse(source: &Source) -> Result<Option<Drawing>, Problem> {
    let value = Reader { source, offset: 0 }.list(0, None)?;
    let top = Json { offset: 0, value };
    let mut graphs = lists(&top, "graph");
    let Some(graph) = graphs.next() else {
        return Ok(None);
    };
    if let Some(second) = graphs.next() {
        let problem = source.problem_at(second.offset, "a second graph starts here");
        return Err(problem.remedy("keep one graph in a file"));
    }
    if let Some(node) = lists(graph, "node").find(|node| node.get("id").is_none()) {
        return Err(source.problem_at(node.offset, "this node has no id"));
    }
    let mut drawing =
        node_link::drawing(source, graph, lists(graph, "node"), lists(graph, "edge"))?;
    drawing.is_gml = true;
    Ok(Some(drawing))
}

fn lists<'a>(parent: &'a Json, key: &'a str) -> impl Iterator<Item = &'a Json> {
    let named = parent
        .members()
        .iter()
        .filter(|it| it.0.eq_ignore_ascii_case(key));
    named.map(|(_, json)| json).filter(|json| json.is_object())
}

struct Reader<'a> {
    source: &'a Source,
    offset: usize,
}

impl<'a> Reader<'a> {
    /// The entries up to the bracket that closes the one at `opened`, or up to the end of the file.
    fn list(&mut self, depth: usize, opened: Option<usize>) -> Result<Value, Problem> {
        let source = self.source;
        if depth > MAX_DEPTH {
            let message = format!("lists are nested deeper than the limit of {MAX_DEPTH}");
            return Err(source.problem_at(self.offset, message));
        }
        let mut entries = Vec::new();
        loop {
            let (offset, key) = match (self.token()?, opened) {
                (None, None) | (Some((_, Token::Close)), Some(_)) => {
                    return Ok(Value::Object(entries));
                }
                (None, Some(opened)) => {
                    return Err(source.problem_at(opened, "this [ is never closed"));
                }
                (Some((offset, Token::Word(key))), _)
                    if key.starts_with(|c: char| c.is_alphabetic() || c == '_') =>
                {
                    (offset, key)
                }
                (Some((offset, _)), _) => {
                    return Err(source.problem_at(offset, "GML needs a key here").remedy(
                        "a value with spaces needs double quotes, and every ] needs its [",
                    ));
                }
            };
            let value = match self.token()? {
                Some((at, Token::Open)) => self.list(depth + 1, Some(at))?,
                Some((_, Token::Quoted(text))) => {
                    Value::Text(decode_html_entities(text.trim()).into())
                }
                // A bare word on a later line is the next key, as after an unquoted `10 ms`.
                Some((at, Token::Word(text)))
                    if !(source.text[offset..at].contains('\n')
                        && text.starts_with(char::is_alphabetic)) =>
                {
                    Value::Text(text.into())
                }
                _ => {
                    return Err(source
                        .problem_at(offset, format!("the GML key {key:?} has no value"))
                        .remedy("a value with spaces needs double quotes"));
                }
            };
            // Some lists only say how to draw.
            if !key.to_lowercase().contains("graphics") {
                entries.push((key.into(), Json { offset, value }));
            }
        }
    }

    fn token(&mut self) -> Result<Option<(usize, Token<'a>)>, Problem> {
        let text = self.source.text.as_str();
        let mut rest = text[self.offset..].trim_start();
        while rest.starts_with('#') {
            rest = rest
                .split_once('\n')
                .map_or("", |(_, after)| after)
                .trim_start();
        }
        let start = text.len() - rest.len();
        let (token, length) = match rest.chars().next() {
            None => return Ok(None),
            Some('[') => (Token::Open, 1),
            Some(']') => (Token::Close, 1),
            Some('"') => {
                let unclosed = || self.source.problem_at(start, "this string is never closed");
                let (inside, _) = rest[1..].split_once('"').ok_or_else(unclosed)?;
                (Token::Quoted(inside), inside.len() + 2)
            }
            Some(_) => {
                let end = rest.find(|c: char| c.is_whitespace() || "[]\"".contains(c));
                let word = &rest[..end.unwrap_or(rest.len())];
                (Token::Word(word), word.len())
            }
        };
        self.offset = start + length;
        Ok(Some((start, token)))
    }
}
