//! From a random fault back to the `[[event]]` that makes it.

use serde_json::{Value, json};
use skewlab_net::change::{Change, Target};
use skewlab_net::network::Network;
use skewlab_net::units::Span;

use super::{Declarations, Timed};

impl Declarations {
    /// It knows the kinds of change that random faults are made of.
    pub(crate) fn write(&self, network: &Network, Timed { at, change }: &Timed) -> Value {
        let member = |member| self.name_member(network, member);
        let mut event = json!({ "at": Span(*at) });
        event[change.kind().key] = match change {
            Change::Link(_, link) => {
                let (from, to) = network.ends(*link);
                let ends = json!([network.name(from), network.name(to)]);
                network.link_name(link.link).map_or(ends, Value::from)
            }
            Change::Partition { groups, one_way } => {
                if *one_way {
                    event["one_way"] = true.into();
                }
                let groups = groups
                    .iter()
                    .map(|it| Value::from_iter(it.iter().map(member)));
                groups.collect()
            }
            Change::Program(_, Target::Alias(alias)) => self.alias(*alias).name.as_str().into(),
            Change::Program(_, Target::Programs(group)) => self.name(network, group[0]).into(),
            _ => true.into(),
        };
        event
    }
}
