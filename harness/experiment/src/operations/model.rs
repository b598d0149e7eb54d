//! `[operations]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skewlab_net::units::Span;

use crate::scenario::Key;

pub const OPERATIONS: Key<Option<Operations>> = Key::new(
    "operations",
    "Checks the calls that clients log in the file that `SKEWLAB_OPERATIONS` names.",
)
.fixed();

pub const DEFAULT_TIME_LIMIT: Span = Span(Duration::from_secs(30));

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Operations {
    /// What the system promises.
    pub model: Model,
    /// A trial is undecided if its check takes longer.
    #[serde(default = "default_time_limit")]
    pub time_limit: Span,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// Each key is linearizable under `read`, `write` and `cas`.
    Register,
    /// A `read` has every value whose `add` was acknowledged before, and none that was not added.
    Set,
}

fn default_time_limit() -> Span {
    DEFAULT_TIME_LIMIT
}
