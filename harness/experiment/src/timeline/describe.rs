//! A change in words.

use skewlab_net::change::{Change, ProgramFault, Target};
use skewlab_net::link::LinkSettings;
use skewlab_net::network::{Direction, HostId, Network};

use super::Declarations;

impl Declarations {
    /// The host that a change hits, where the plan can tell, and the rest in words.
    pub fn describe(&self, network: &Network, change: &Change) -> (Option<HostId>, String) {
        let on_link = |link: Direction, more: &str| {
            let (from, to) = network.ends(link);
            let name = network
                .link_name(link.link)
                .map(|name| format!(" ({name})"));
            let name = name.unwrap_or_default();
            (
                Some(from),
                format!("{} - {}{name} {more}", network.name(from), network.name(to))
                    .trim_end()
                    .to_owned(),
            )
        };
        let on_hosts = |hosts: &[HostId], more: &str| {
            let names = Vec::from_iter(hosts.iter().map(|&host| network.name(host))).join(" ");
            (
                hosts.first().copied(),
                format!("{names} {more}").trim_end().to_owned(),
            )
        };
        match change {
            Change::Set(link, settings) => {
                let settings = LinkSettings {
                    between: None,
                    name: None,
                    ..*settings.clone()
                };
                on_link(*link, &as_written(settings))
            }
            Change::Link(_, link) => on_link(*link, ""),
            Change::Partition { groups, one_way } => {
                let name = |member| self.name_member(network, member);
                let mut sides: Vec<_> = groups
                    .iter()
                    .map(|group| group.iter().map(name).collect::<Vec<_>>().join(" "))
                    .collect();
                if sides.len() == 1 {
                    sides.push("all others".to_owned());
                }
                (None, sides.join(if *one_way { " > " } else { " | " }))
            }
            Change::Heal => (None, String::new()),
            Change::Program(_, Target::Alias(alias)) => (None, self.alias(*alias).name.to_owned()),
            Change::Program(ProgramFault::Crash, target)
            | Change::Program(_, target @ Target::Host(_)) => on_hosts(&self.hosts_of(target), ""),
            Change::Power { hosts, .. } => on_hosts(hosts, ""),
            Change::Limit(hosts, limits) => on_hosts(hosts, &as_written(limits)),
            Change::Program(_, Target::Programs(group)) => {
                let labels = group
                    .iter()
                    .filter_map(|id| self.program(*id).label(network));
                (
                    Some(self.program(group[0]).host),
                    Vec::from_iter(labels).join(" "),
                )
            }
            Change::Note { host, detail, .. } => (*host, detail.clone()),
        }
    }
}

fn as_written(settings: impl serde::Serialize) -> String {
    let table = toml::Value::try_from(settings);
    table
        .map(|it| it.to_string().replace('"', ""))
        .unwrap_or_default()
}
