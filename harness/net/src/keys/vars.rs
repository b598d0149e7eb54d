//! `{vars.NAME}` in any string.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::Value;

use super::KeyPath;
use crate::Problem;

const OPENING: &str = "{vars.";
const MAX_DEPTH: usize = 8;
const MAX_BYTES: usize = 1 << 20;
/// Of all strings together. A variable counts each time that it is filled in.
const MAX_TOTAL_BYTES: usize = 64 << 20;

pub fn substitute(tree: &mut Value) -> Result<(), Problem> {
    let mut vars = Vars {
        values: BTreeMap::new(),
        total: Cell::new(0),
    };
    for (name, value) in tree
        .get_mut("vars")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if value.is_array() || value.is_object() {
            return Err(Problem::at(
                format!("vars.{name}"),
                "a variable is a string, a number or a boolean",
            ));
        }
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        *value = text.clone().into();
        vars.values.insert(name.clone(), text);
    }
    vars.visit(tree, &mut KeyPath::default())
}

struct Vars {
    values: BTreeMap<String, String>,
    total: Cell<usize>,
}

impl Vars {
    fn visit(&self, node: &mut Value, path: &mut KeyPath) -> Result<(), Problem> {
        let children: Vec<(String, &mut Value)> = match node {
            Value::String(text) if text.contains(OPENING) => {
                *text = self.expand(text, path, 0)?;
                return Ok(());
            }
            Value::Array(items) => items
                .iter_mut()
                .enumerate()
                .map(|(i, item)| (i.to_string(), item))
                .collect(),
            Value::Object(table) => table
                .iter_mut()
                .map(|(key, item)| (key.clone(), item))
                .collect(),
            _ => return Ok(()),
        };
        for (step, child) in children {
            path.0.push(step);
            self.visit(child, path)?;
            path.0.pop();
        }
        Ok(())
    }

    fn expand(&self, text: &str, path: &KeyPath, depth: usize) -> Result<String, Problem> {
        let problem = |message: String| Problem::at(path.to_string(), message);
        self.total.update(|total| total + text.len());
        if self.total.get() > MAX_TOTAL_BYTES {
            let message = "with its variables, the scenario is past the limit of 64 MiB";
            return Err(problem(message.to_owned()));
        }
        let mut pieces = text.split(OPENING);
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece
                .split_once('}')
                .ok_or_else(|| problem(format!("{OPENING} is never closed")))?;
            let known = self.values.keys().map(String::as_str);
            let value = self
                .values
                .get(name)
                .ok_or_else(|| Problem::unknown(path.to_string(), "variable", name, known))?;
            if depth == MAX_DEPTH {
                return Err(problem(format!(
                    "variable {name:?} refers to itself, or nests past the limit of {MAX_DEPTH}"
                )));
            }
            expanded += &self.expand(value, path, depth + 1)?;
            expanded += rest;
            if expanded.len() > MAX_BYTES {
                return Err(problem(
                    "with its variables, this string is past the limit of 1 MiB".to_owned(),
                ));
            }
        }
        Ok(expanded)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn many_strings_that_are_each_within_their_limit_are_refused_together() {
        let mut tree =
            json!({ "vars": { "a": "x".repeat(1 << 19) }, "list": vec!["{vars.a}"; 10_000] });
        let problem = substitute(&mut tree).unwrap_err();
        assert!(problem.message.contains("limit of 64 MiB"), "{problem}");
    }
}
