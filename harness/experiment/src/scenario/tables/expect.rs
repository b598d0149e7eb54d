//! `[[expect]]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skewlab_net::either::Names;

/// Either a `measure` with its limits, or a `violation`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// A column of summary.csv, such as "metric.put_ms.p99".
    pub measure: Option<String>,
    /// Its mean over each cell's trials must be less than this: a number, or a time such as "80ms".
    #[schemars(extend("type" = ["number", "string"]))]
    pub below: Option<Value>,
    /// The same, where it must be more.
    #[schemars(extend("type" = ["number", "string"]))]
    pub above: Option<Value>,
    /// With true, each trial must keep the limits, and not only the mean over trials.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub every_trial: bool,
    /// Properties, such as "C5", that some trial of each cell must violate.
    pub violation: Option<Names>,
    /// Properties that may be violated too.
    #[serde(default)]
    pub allow: Vec<String>,
    /// The swept values that this applies to. Without any, it applies to every cell. Some cell must have them.
    #[serde(default)]
    pub when: BTreeMap<String, Value>,
}
