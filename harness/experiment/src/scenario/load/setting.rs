//! `KEY=VALUE` from the command line.

use std::str::FromStr;

use serde_json::{Map, Value};
use skewlab_net::Problem;
use skewlab_net::keys::{KeyPath, position, to_tree};

use crate::scenario::Syntax;

#[derive(Clone, Debug)]
pub struct Setting {
    /// As it was typed.
    pub text: String,
    pub(super) path: KeyPath,
    pub(super) value: Value,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = "write KEY=VALUE, such as vars.delay=20ms";
        let (key, written) = text.split_once('=').ok_or(usage)?;
        let mut path = KeyPath::parse(key);
        let mut value = written.parse().map_or_else(|_| written.into(), to_tree);
        match path.0.as_slice() {
            [] => return Err(usage.to_owned()),
            // A variable is text, so that version 1.10 does not become 1.1.
            [table, _] if table == "vars" && !value.is_string() => value = written.into(),
            [table, key @ ..] if table == "sweep" && key.len() > 1 => {
                path = KeyPath(vec![table.clone(), key.join(".")]);
            }
            _ => {}
        }
        Ok(Self {
            text: text.to_owned(),
            path,
            value,
        })
    }
}

impl Setting {
    /// Sets a key to a number, as `--seed` and `--trials` do.
    pub fn number(key: &str, number: u64) -> Self {
        Self {
            text: format!("{key}={number}"),
            path: KeyPath::parse(key),
            value: number.into(),
        }
    }

    /// The steps after `sweep`, if this changes the sweep itself.
    pub(super) fn swept_key(&self) -> Option<&[String]> {
        self.path
            .0
            .split_first()
            .filter(|(table, _)| *table == "sweep")
            .map(|(_, rest)| rest)
    }
}

/// Sets one key of the tree, making the tables on the way.
pub(super) fn assign(
    tree: &mut Value,
    path: &KeyPath,
    value: Value,
    syntax: &Syntax,
) -> Result<(), Problem> {
    remove_alternatives(tree, path, syntax);
    let mut node = tree;
    for (depth, step) in path.0.iter().enumerate() {
        let parent = KeyPath(path.0[..depth].to_vec());
        node = match node {
            Value::Object(table) => table.entry(step).or_insert_with(|| Map::new().into()),
            Value::Array(items) => match position(items, step) {
                Some(index) => &mut items[index],
                None => {
                    let message = format!("{parent} has no entry {step:?}");
                    let remedy = format!("give a name, or an index below {}", items.len());
                    return Err(Problem::at(path.to_string(), message).remedy(remedy));
                }
            },
            _ => {
                return Err(Problem::at(
                    path.to_string(),
                    format!("{parent} is not a table"),
                ));
            }
        };
    }
    match (node, value) {
        // Variables that are swept together leave the others as they are.
        (Value::Object(all), Value::Object(some)) if path.0 == ["vars"] => all.extend(some),
        (node, value) => *node = value,
    }
    Ok(())
}

fn remove_alternatives(tree: &mut Value, path: &KeyPath, syntax: &Syntax) {
    let [table, key] = path.0.as_slice() else {
        return;
    };
    let Some(keys) = tree.get_mut(table).and_then(Value::as_object_mut) else {
        return;
    };
    for known in syntax.keys.iter().filter(|known| known.name == table) {
        let [one, other] = known.alternatives;
        for (chosen, replaced) in [(one, other), (other, one)] {
            if chosen.contains(&key.as_str()) {
                keys.retain(|key, _| !replaced.contains(&key.as_str()));
            }
        }
    }
}
