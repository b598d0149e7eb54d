//! The keys of a scenario. Their doc comments are what editors show, through the JSON Schema.

pub mod event;
pub mod expect;
pub mod faults;
mod parallel;
pub mod wire;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skewlab_net::Problem;
use skewlab_net::change::Kind;
use skewlab_net::host_limits::HostLimits;
use skewlab_net::keys::{KeyPath, decode_part};
use skewlab_net::names::LinkName;
use skewlab_net::tcp::Tcp;
use skewlab_net::topology::{DEFAULT_SEED, Topology};
use skewlab_net::units::Span;

pub use self::parallel::Parallel;
use super::keys::{AnyKey, Key, KeyValue, Syntax};

/// An experiment for skewlab: a network, what runs on it, and what happens to it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Scenario {
    /// Fixes every random choice. The nth trial of every cell gets the same seed.
    pub seed: u64,
    /// How often each cell of the sweep is run, each time in a fresh lab.
    pub trials: u32,
    /// How often a trial is run again if the machine distorted it.
    pub retries: u32,
    /// How many trials may run at once, each in its own lab: a number, or `"auto"` for as many as the machine has
    /// room for. Without this key they run one at a time, because their programs share `/tmp` and the working folder.
    #[serde(skip_serializing)]
    pub parallel: Option<Parallel>,
    /// The minimum length of a trial. Without it, a trial ends when its processes and its events are done.
    pub duration: Option<Span>,
    /// The time at the start of each trial whose samples are left out of the statistics.
    pub warmup: Option<Span>,
    /// A folder on a disk in which each process gets its `{trial.scratch}`. Without this key, those scratch
    /// folders are in memory.
    #[serde(skip_serializing_if = "is_empty")]
    pub disk: PathBuf,
    /// The folder at which the scenario's relative paths start, and in which its processes run. The default is
    /// the folder of its file.
    #[serde(skip_serializing)]
    pub folder: PathBuf,
    pub topology: Topology,
    pub tcp: Tcp,
    /// Variables. In any string, `{vars.NAME}` stands for one of them.
    #[schemars(with = "BTreeMap<String, Value>")]
    pub vars: BTreeMap<String, String>,
    /// Limits of hosts' CPU and memory, and their modelled disks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limit: Vec<HostLimits>,
    pub event: Vec<event::Event>,
    pub faults: faults::Faults,
    /// The links whose packets are written to a pcapng file. Give each by its name or its two ends.
    pub capture: Vec<LinkName>,
    /// Gives packets their final TCP and UDP checksums, for programs that read raw sockets.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub checksums: bool,
    pub wire: wire::Wire,
    /// Requirements that the results must meet, such as a limit on a latency.
    pub expect: Vec<expect::Expect>,
    /// The keys to vary, each with a list of values. Every combination of those values is run.
    #[serde(skip_serializing)]
    pub sweep: BTreeMap<String, Value>,
    #[serde(skip)]
    of_workloads: BTreeMap<&'static str, KeyValue>,
}

impl Scenario {
    pub(super) fn decode(mut tree: Value, syntax: &Syntax) -> Result<Self, Problem> {
        let take = |table: &mut Value, key| table.as_object_mut()?.shift_remove(key);
        let mut take_key = |key: &AnyKey| match key.place() {
            (None, name) => take(&mut tree, name),
            (Some(table), name) => take(tree.get_mut(table)?, name),
        };
        let written = Vec::from_iter(syntax.keys.iter().map(&mut take_key));
        let events = tree.get_mut("event").and_then(Value::as_array_mut);
        let actions = Vec::from_iter(events.into_iter().flatten().map(|event| {
            let action = |kind: &Kind| Some((*kind, take(event, kind.key)?));
            Vec::from_iter(syntax.events.iter().filter_map(action))
        }));
        let mut scenario: Self =
            decode_part(&KeyPath::default(), tree, |table| match &table.0[..] {
                [list, _] if list == "event" => syntax.events.iter().map(|kind| kind.key).collect(),
                steps => {
                    let places = syntax.keys.iter().map(AnyKey::place);
                    places
                        .filter(|it| it.0.as_slice() == steps)
                        .map(|it| it.1)
                        .collect()
                }
            })?;
        for (event, actions) in scenario.event.iter_mut().zip(actions) {
            event.actions = actions;
        }
        for (key, written) in syntax.keys.iter().zip(written) {
            let value = (key.read)(key.name, written)?;
            if let Some((names, reserved)) = value.typed.downcast_ref().zip(key.lists_hosts) {
                let topology = &mut scenario.topology;
                (topology.workload_hosts).insert(key.place().1, Vec::clone(names));
                topology.reserved_names.extend(reserved);
            }
            scenario.of_workloads.insert(key.name, value);
        }
        Ok(scenario)
    }

    /// The value of a key that a workload of the program has listed.
    pub fn get<T: 'static>(&self, key: &Key<T>) -> &T {
        let value = self.of_workloads.get(key.any.name);
        value
            .and_then(|value| value.typed.downcast_ref())
            .expect("a workload lists the keys that it reads")
    }

    /// For a workload whose statistics are always of the whole trial.
    pub fn refuse_warmup(&self, workload: &str) -> Result<(), Problem> {
        let problem = Problem::at(
            "warmup",
            format!("the statistics of {workload} cover the whole trial"),
        );
        match self.warmup {
            Some(_) => Err(problem.remedy("give `warmup` to a [[process]] instead")),
            None => Ok(()),
        }
    }

    /// With every default filled in, for the manifest.
    pub fn resolved(&self) -> serde_json::Result<Value> {
        let mut tree = serde_json::to_value(self)?;
        for (&key, value) in &self.of_workloads {
            *key.split('.')
                .fold(&mut tree, |table, step| &mut table[step]) = value.resolved.clone();
        }
        for (index, event) in self.event.iter().enumerate() {
            for (kind, value) in &event.actions {
                tree["event"][index][kind.key] = value.clone();
            }
        }
        forget_nulls(&mut tree);
        Ok(tree)
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: DEFAULT_SEED,
            trials: 1,
            retries: 2,
            parallel: None,
            duration: None,
            warmup: None,
            disk: PathBuf::new(),
            folder: PathBuf::new(),
            wire: Default::default(),
            topology: Default::default(),
            tcp: Default::default(),
            vars: BTreeMap::new(),
            limit: Vec::new(),
            event: Vec::new(),
            faults: Default::default(),
            capture: Vec::new(),
            checksums: false,
            expect: Vec::new(),
            sweep: BTreeMap::new(),
            of_workloads: BTreeMap::new(),
        }
    }
}

pub fn json_schema(syntax: &Syntax) -> Value {
    let mut generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let keys = Vec::from_iter(
        syntax
            .keys
            .iter()
            .map(|key| (key, (key.schema)(&mut generator))),
    );
    let events = syntax.events.iter();
    let events = Vec::from_iter(events.map(|it| (it.key, event::schema_of(it, &mut generator))));
    let mut schema = generator.into_root_schema_for::<Scenario>().to_value();
    for (key, mut of_key) in keys {
        if !key.doc.is_empty() {
            of_key.insert("description".into(), key.doc.into());
        }
        let table = match key.place().0 {
            None => &mut schema,
            Some(_) => &mut schema["definitions"]["Topology"],
        };
        table["properties"][key.place().1] = of_key.to_value();
    }
    for (key, of_key) in events {
        schema["definitions"]["Event"]["properties"][key] = of_key.to_value();
    }
    forget_nulls(&mut schema);
    schema
}

fn is_empty(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// TOML has no null, so neither a manifest nor a schema should speak of one.
pub(super) fn forget_nulls(node: &mut Value) {
    match node {
        Value::Object(table) => {
            table.retain(|_, value| !value.is_null());
            if let Some(Value::Array(types)) = table.get_mut("type") {
                types.retain(|name| name != "null");
            }
            table.values_mut().for_each(forget_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| item["type"] != "null");
            items.iter_mut().for_each(forget_nulls);
        }
        _ => {}
    }
}
