//! `[[event]]`.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skewlab_net::change::{Form, Kind};
use skewlab_net::host_limits::HostLimits;
use skewlab_net::link::LinkSettings;
use skewlab_net::names::LinkName;
use skewlab_net::units::Span;

/// One thing that happens, at one time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// When the event happens, counted from the trial's start.
    pub at: Span,
    /// Makes a `partition` drop only the packets from a group to the groups that are listed after it.
    #[serde(default)]
    pub one_way: bool,
    /// Its other keys with their values, which are read once it is known what they can name.
    #[serde(skip)]
    pub actions: Vec<(Kind, Value)>,
}

/// The values that a key of an event takes.
pub(super) fn schema_of(kind: &Kind, generator: &mut SchemaGenerator) -> Schema {
    let mut schema = match kind.form {
        Form::Set => generator.subschema_for::<LinkSettings>(),
        Form::Link(_) => generator.subschema_for::<LinkName>(),
        Form::Partition => generator.subschema_for::<Vec<Vec<String>>>(),
        Form::Limit => generator.subschema_for::<HostLimits>(),
        Form::Heal => generator.subschema_for::<bool>(),
        Form::Program(_) | Form::Note => generator.subschema_for::<String>(),
    };
    let takes = match kind.form {
        Form::Link(_) => " Give the link's name or its two ends.",
        Form::Program(_) => " Give a process, `PROCESS@HOST` or a host.",
        _ => "",
    };
    schema.insert("description".into(), format!("{}.{takes}", kind.doc).into());
    schema
}
