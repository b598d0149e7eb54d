//! The keys of a scenario that say how its lab is built, for a program that runs no trials.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{DEFAULT_SEED, Topology};
use crate::host_limits::HostLimits;
use crate::keys::{self, KeyPath};
use crate::tcp::Tcp;
use crate::{Problem, nearest};

const KEYS: [&str; 5] = ["topology", "seed", "tcp", "checksums", "limit"];

/// A scenario without what runs in its lab, what happens there and what is recorded.
#[derive(Clone, Debug)]
pub struct LabKeys {
    pub topology: Topology,
    pub seed: u64,
    pub tcp: Tcp,
    pub checksums: bool,
    pub limits: Vec<HostLimits>,
}

impl LabKeys {
    /// Reads them from a scenario's text, with its variables filled in. Workloads add keys to
    /// `[topology]`: the `host_lists` name plain hosts here, and the `unread` keys are skipped.
    pub fn read(text: &str, host_lists: &[&'static str], unread: &[&str]) -> Result<Self, Problem> {
        let table = text
            .parse::<toml::Table>()
            .map_err(|error| Problem::at("", error.to_string()))?;
        // Workloads add keys that are unknown here, so only a near miss can be told from those.
        let is_misspelt =
            |key: &&String| *key != "sweep" && nearest(key, KEYS).is_some_and(|near| near != *key);
        if let Some(key) = table.keys().find(is_misspelt) {
            return Err(Problem::unknown(key, "key", key, KEYS));
        }
        let mut tree = keys::to_tree(table.into());
        refuse_only_swept(&tree, &[], &tree["sweep"])?;
        keys::substitute(&mut tree)?;
        let [topology, seed, tcp, checksums, limit] = KEYS;
        let missing = || Problem::at(topology, "the scenario has no such table");
        let mut workload_hosts = BTreeMap::new();
        if let Some(table) = tree[topology].as_object_mut() {
            table.retain(|key, _| !unread.contains(&key.as_str()));
            for &list in host_lists {
                if let Some(names) = table.shift_remove(list) {
                    let names = keys::decode(&format!("{topology}.{list}"), names)?;
                    workload_hosts.insert(list, names);
                }
            }
        }
        Ok(Self {
            topology: Topology {
                workload_hosts,
                ..decode(&mut tree, topology)?.ok_or_else(missing)?
            },
            seed: decode(&mut tree, seed)?.unwrap_or(DEFAULT_SEED),
            tcp: decode(&mut tree, tcp)?.unwrap_or_default(),
            checksums: decode(&mut tree, checksums)?.unwrap_or_default(),
            limits: decode(&mut tree, limit)?.unwrap_or_default(),
        })
    }
}

fn decode<T: DeserializeOwned>(tree: &mut Value, key: &str) -> Result<Option<T>, Problem> {
    keys::decode(key, tree[key].take())
}

/// The sweep is not read, so the lab would lack a setting that every cell has, such as a delay.
fn refuse_only_swept(tree: &Value, steps: &[&str], swept: &Value) -> Result<(), Problem> {
    if let Value::Object(table) = swept {
        let below = |(step, swept): (&String, _)| {
            refuse_only_swept(tree, &[steps, &[step.as_str()]].concat(), swept)
        };
        return table.iter().try_for_each(below);
    }
    let path = KeyPath::parse(&steps.join("."));
    let is_of_lab = path.0.first().is_some_and(|key| KEYS.contains(&&**key));
    if is_of_lab && path.get(tree).is_none() {
        let problem = Problem::at(path.to_string(), "only the sweep gives this key a value");
        return Err(problem.remedy("a single lab has no sweep, so give it a value outside [sweep]"));
    }
    Ok(())
}
