//! `[topology]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::link::LinkSettings;
use crate::scenario::import::{Generate, Graph, Matrix};

/// The network. The lists add to whatever `generate`, `graph` or `matrix` makes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Topology {
    /// They run your programs, and do not forward.
    pub hosts: Vec<String>,
    /// They forward IP, and run an agent when there are CNs.
    pub routers: Vec<String>,
    /// Linux bridges.
    pub switches: Vec<String>,
    /// They run a control node, and do not forward.
    pub cns: Vec<String>,
    /// The routers of each CN. Any other router belongs to its nearest CN.
    pub domains: BTreeMap<String, Vec<String>>,
    /// A link that an import already made is changed in the keys that are given.
    pub links: Vec<LinkSettings>,
    /// Settings for every link, under those that a link or an imported file gives.
    pub defaults: Option<LinkSettings>,
    pub generate: Option<Generate>,
    pub graph: Option<Graph>,
    pub matrix: Option<Matrix>,
}
