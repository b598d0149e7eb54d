//! The keys of a scenario. Their doc comments are what editors show, through the JSON Schema.

mod either;
pub mod event;
pub mod faults;
pub mod history;
pub mod jobs;
pub mod link;
pub mod node;
pub mod process;
pub mod topology;
pub mod views;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::either::{Either, Names, Word};
use crate::plan::tcp::Tcp;
use crate::units::Span;

/// An experiment for skewlab: a network, what runs on it, and what happens to it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Scenario {
    /// Fixes every random choice.
    pub seed: u64,
    /// How often each cell of the sweep is run, each time in a fresh lab.
    pub trials: u32,
    /// How often a trial that the machine distorted is run again.
    pub retries: u32,
    /// The least length of a trial.
    pub duration: Option<Span>,
    pub topology: topology::Topology,
    pub tcp: Tcp,
    pub views: Option<views::Views>,
    pub jobs: Option<jobs::Jobs>,
    pub node: node::Node,
    pub history: Option<history::History>,
    /// Text that `{vars.NAME}` stands for, in any string.
    #[schemars(with = "BTreeMap<String, Value>")]
    pub vars: BTreeMap<String, String>,
    pub process: Vec<process::Process>,
    /// What is known of the metrics that processes report, by name.
    pub metrics: BTreeMap<String, Metric>,
    pub event: Vec<event::Event>,
    pub faults: faults::Faults,
    /// Links whose packets go to a pcapng file, each named by its two ends.
    pub capture: Vec<link::Pair>,
    /// Violations that the scenario sets out to show.
    pub expect: Vec<Expect>,
    /// Further summaries to print.
    pub findings: Vec<Finding>,
    /// Dotted keys, each with a list of values. Every combination is run.
    #[serde(skip_serializing)]
    pub sweep: BTreeMap<String, Value>,
}

impl Scenario {
    /// With every default filled in, for the manifest.
    pub fn resolved(&self) -> serde_json::Result<Value> {
        let mut tree = serde_json::to_value(self)?;
        forget_nulls(&mut tree);
        Ok(tree)
    }

    /// Whether a trial has work besides views. Without any, CNs ask for views unbidden.
    pub fn has_other_workload(&self) -> bool {
        self.jobs.is_some()
            || self.history.as_ref().is_some_and(|table| table.topics > 0)
            || self.process.iter().any(|process| !process.background)
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: 1,
            trials: 1,
            retries: 2,
            duration: None,
            topology: Default::default(),
            tcp: Default::default(),
            views: None,
            jobs: None,
            node: Default::default(),
            history: None,
            vars: BTreeMap::new(),
            process: Vec::new(),
            metrics: BTreeMap::new(),
            event: Vec::new(),
            faults: Default::default(),
            capture: Vec::new(),
            expect: Vec::new(),
            findings: Vec::new(),
            sweep: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// Properties, such as "C5", that some trial of each cell must violate.
    pub violation: Names,
    /// Properties that may be violated too.
    #[serde(default)]
    pub allow: Vec<String>,
    /// The swept values that this applies to. Without any, it applies to every cell.
    #[serde(default)]
    pub when: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    /// For each size, whether the paper's two claims held.
    PaperClaims,
    /// Where SCVCA starts to beat each baseline.
    Crossover,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Metric {
    /// For tables and axes.
    pub unit: Option<String>,
    /// With true, `compare` takes a fall for a regression, and with false a rise. Without it, the unit decides.
    pub higher_is_better: Option<bool>,
}

pub fn json_schema() -> Value {
    let mut schema = schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Scenario>()
        .to_value();
    forget_nulls(&mut schema);
    schema
}

/// TOML has no null, so neither a manifest nor a schema should speak of one.
fn forget_nulls(node: &mut Value) {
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
