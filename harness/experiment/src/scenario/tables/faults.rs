//! `[faults]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skewlab_net::names::LinkName;
use skewlab_net::units::{Frequency, Span};

/// Faults at random instants, drawn from each trial's seed. Each is undone after a while.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Faults {
    pub flaps: Option<Flaps>,
    pub random: Option<RandomFaults>,
}

/// Links that go down and come back.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flaps {
    /// How often a link goes down, in the whole network, as in `"5/s"`.
    pub rate: Frequency,
    /// For how long new flaps keep starting.
    pub duration: Span,
    /// How long each lasts, on average.
    pub lasting: Span,
    /// The links to pick from. The default is the links between routers for which a detour exists.
    pub links: Option<Vec<LinkName>>,
}

/// A random schedule of faults.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RandomFaults {
    /// How often a fault starts, in the whole lab, as in `"1/s"`.
    pub rate: Frequency,
    /// For how long new faults keep starting.
    pub duration: Span,
    /// How long each lasts, on average.
    pub lasting: Span,
    /// The kinds of fault to pick from. The default is every kind for which the scenario has a target, except `"crash"` and `"isolate"`, which partitions one target's host from the other servers, or the only server from everyone.
    pub kinds: Option<Vec<FaultKind>>,
    /// What may be killed, paused or crashed, named as in an event. Partitions split the hosts of these targets. The
    /// default is skewlab's own nodes if there are any, and otherwise the background processes.
    pub targets: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Kill,
    Pause,
    Partition,
    OneWay,
    Cut,
    Down,
    Crash,
    Isolate,
}
