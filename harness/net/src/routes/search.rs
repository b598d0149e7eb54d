//! Dijkstra's search, backward from one destination.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashSet};

use super::Step;
use crate::network::{HostId, LinkId, Network, Role};

/// Some of the hosts, numbered anew, and the links between them that are up.
pub struct Graph {
    hosts: Vec<HostId>,
    roles: Vec<Role>,
    /// For each host, the directions that lead to it.
    entries: Vec<Vec<Entry>>,
    /// Whether the host is a site of a matrix.
    is_site: Vec<bool>,
    measured: HashSet<(usize, usize)>,
}

struct Entry {
    from: usize,
    direction: u16,
    cost: Cost,
    measured: bool,
}

/// Nanoseconds, then links.
type Cost = (u64, u16);

/// The best way yet found from one host.
#[derive(Clone, Copy)]
struct Way {
    cost: Cost,
    step: Step,
    crosses_measured: bool,
    /// The site on the way that is nearest to the destination.
    last_site: Option<usize>,
}

impl Graph {
    /// `hosts` are in order.
    pub fn new(network: &Network, down: &BTreeSet<LinkId>, hosts: &[HostId]) -> Self {
        assert!(
            network.hosts.len().max(2 * network.links.len()) < usize::from(u16::MAX),
            "a network beyond the limits is refused before it is routed"
        );
        let mut graph = Self {
            hosts: hosts.to_vec(),
            roles: hosts.iter().map(|&host| network.host(host).role).collect(),
            entries: hosts.iter().map(|_| Vec::new()).collect(),
            is_site: vec![false; hosts.len()],
            measured: HashSet::new(),
        };
        for direction in network.directions().filter(|d| !down.contains(&d.link)) {
            let ends: [_; 2] = network.ends(direction).into();
            let [Ok(from), Ok(to)] = ends.map(|end| hosts.binary_search(&end)) else {
                continue;
            };
            let measured = network.link(direction.link).measured;
            graph.entries[to].push(Entry {
                from,
                direction: direction.index() as u16,
                cost: (network.shape(direction).delay.as_nanos() as u64, 1),
                measured,
            });
            if measured {
                graph.is_site[from] = true;
                graph.measured.insert((from, to));
            }
        }
        graph
    }

    /// Every host's first step toward `to`.
    pub fn steps_to(&self, to: usize) -> Vec<Step> {
        if self.roles[to] == Role::Switch {
            return vec![Step::NONE; self.roles.len()];
        }
        let mut steps = self.search(to, |role| matches!(role, Role::Router | Role::Switch));
        if self.roles.contains(&Role::Switch) {
            // A switch goes by a frame's addressee, whom it must reach without passing a router.
            let bridged = self.search(to, |role| role == Role::Switch);
            for (host, step) in steps.iter_mut().enumerate() {
                if self.roles[host] == Role::Switch {
                    *step = bridged[host];
                }
            }
        }
        steps
    }

    fn search(&self, to: usize, forwards: impl Fn(Role) -> bool) -> Vec<Step> {
        let mut ways: Vec<Option<Way>> = vec![None; self.roles.len()];
        ways[to] = Some(Way {
            cost: (0, 0),
            step: Step::NONE,
            crosses_measured: false,
            last_site: self.is_site[to].then_some(to),
        });
        let mut frontier = BinaryHeap::from([Reverse(((0, 0), to as u16))]);
        while let Some(Reverse((cost, at))) = frontier.pop() {
            let at = usize::from(at);
            let Some(onward) = ways[at].filter(|way| way.cost == cost) else {
                continue;
            };
            let gateway = match self.roles[at] {
                Role::Switch => onward.step.gateway,
                _ => self.hosts[at].0 as u16,
            };
            for entry in &self.entries[at] {
                let cost = (cost.0.saturating_add(entry.cost.0), cost.1 + entry.cost.1);
                let from = entry.from;
                if ways[from].is_some_and(|way| way.cost <= cost) || !self.allows(entry, &onward) {
                    continue;
                }
                ways[from] = Some(Way {
                    cost,
                    step: Step {
                        direction: entry.direction,
                        gateway,
                    },
                    crosses_measured: onward.crosses_measured || entry.measured,
                    last_site: onward.last_site.or(self.is_site[from].then_some(from)),
                });
                if forwards(self.roles[from]) {
                    frontier.push(Reverse((cost, from as u16)));
                }
            }
        }
        let step = |way: Option<Way>| way.map_or(Step::NONE, |way| way.step);
        ways.into_iter().map(step).collect()
    }

    /// A measured link stands for a whole path: it is neither chained nor bypassed.
    fn allows(&self, entry: &Entry, onward: &Way) -> bool {
        if entry.measured {
            return !onward.crosses_measured;
        }
        let bypassed = |site| self.measured.contains(&(entry.from, site));
        !(self.is_site[entry.from] && onward.last_site.is_some_and(bypassed))
    }
}
