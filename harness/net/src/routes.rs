//! Which way packets go: along the shortest delay, chosen for each direction on its own.
//!
//! Only routers forward IP, and switches bridge. Ties go to the path with fewer links. Where addresses
//! are per link, a host that shares a subnet with an address sends straight to it.

mod search;
mod steps;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::addressing::Addressing;
use crate::network::{Direction, HostId, LinkId, Network, Role};
use crate::segments::Segments;
use steps::Steps;
pub use table::Way;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routes {
    steps: Arc<Steps>,
    /// The steps that hosts fall back on where `steps` has none.
    planned: Arc<Steps>,
    down: BTreeSet<LinkId>,
    /// The receiver of each direction.
    receivers: Vec<HostId>,
    roles: Vec<Role>,
    addressing: Addressing,
    /// Each host's first link that is up.
    first_exits: Vec<Option<Direction>>,
    /// Where addresses are per link.
    subnets: Option<Subnets>,
}

/// Who reaches an interface without a route.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Subnets {
    /// The interface whose address each host's name stands for.
    named: Vec<Option<Direction>>,
    /// For each direction that is up, its receiver, or the switch that stands for it.
    places: Vec<Option<HostId>>,
    /// A host's way onto a segment.
    entries: HashMap<(HostId, HostId), Direction>,
}

impl Subnets {
    fn new(network: &Network, down: &BTreeSet<LinkId>) -> Self {
        let segments = Segments::new(network, down);
        let place =
            |d: Direction| (!down.contains(&d.link)).then(|| segments.leader(network.ends(d).1));
        let entry = |d| Some(((network.ends(d).0, place(d)?), d));
        Self {
            named: network
                .exits()
                .iter()
                .map(|exits| exits.first().copied())
                .collect(),
            places: network.directions().map(place).collect(),
            entries: network.directions().filter_map(entry).collect(),
        }
    }
}

/// Packed, because there is one for every pair of hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Step {
    direction: u16,
    /// The next host that is no switch.
    gateway: u16,
}

/// Where a kernel route sends a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NextHop {
    pub direction: Direction,
    /// `None` if the destination itself is sought on the link or the switch that `direction` leads to.
    pub gateway: Option<HostId>,
}

impl Step {
    const NONE: Self = Self {
        direction: u16::MAX,
        gateway: u16::MAX,
    };

    fn new(direction: Direction, gateway: HostId) -> Self {
        Self {
            direction: direction.index() as u16,
            gateway: gateway.0 as u16,
        }
    }

    fn direction(self) -> Option<Direction> {
        (self != Self::NONE).then(|| Direction::from_index(self.direction.into()))
    }
}

impl Routes {
    /// The routes while every link is up. The network must be within the limits on hosts and links.
    pub fn new(network: &Network) -> Self {
        Self::avoiding(network, &BTreeSet::new())
    }

    pub fn avoiding(network: &Network, down: &BTreeSet<LinkId>) -> Self {
        let mut first_exits = vec![None; network.hosts.len()];
        for exit in network.directions().filter(|d| !down.contains(&d.link)) {
            first_exits[network.ends(exit).0.0].get_or_insert(exit);
        }
        let steps = Arc::new(Steps::new(network, down));
        Self {
            addressing: network.addressing,
            first_exits,
            subnets: (network.addressing.is_per_link()).then(|| Subnets::new(network, down)),
            planned: Arc::clone(&steps),
            steps,
            down: down.clone(),
            receivers: network.directions().map(|d| network.ends(d).1).collect(),
            roles: network.hosts.iter().map(|host| host.role).collect(),
        }
    }

    /// The routes of a lab that began with these, once those links are down. The paths are those of
    /// [`avoiding`](Self::avoiding), but a host's table keeps its routes to what is now out of reach.
    pub fn after(&self, network: &Network, down: &BTreeSet<LinkId>) -> Self {
        Self {
            planned: Arc::clone(&self.planned),
            ..Self::avoiding(network, down)
        }
    }

    /// The way to the address that the name of `to` stands for. Empty from a host to itself. `None`
    /// if there is no route, if it is for programs to make one, or if either end is a switch.
    pub fn path(&self, from: HostId, to: HostId) -> Option<Vec<Direction>> {
        self.follow(from, to, !self.addressing.has_own_routes())
    }

    /// The same, where routes that programs make are taken to be those that skewlab would.
    pub fn likely_path(&self, from: HostId, to: HostId) -> Option<Vec<Direction>> {
        self.follow(from, to, true)
    }

    fn follow(&self, from: HostId, to: HostId, is_routed: bool) -> Option<Vec<Direction>> {
        if self.is_switch(from) || self.is_switch(to) {
            return None;
        }
        let named = self
            .subnets
            .as_ref()
            .and_then(|subnets| subnets.named[to.0]);
        let mut path = Vec::new();
        let (mut at, mut addressee) = (from, to);
        while at != to {
            let direction = if self.is_switch(at) {
                self.steps.get(at, addressee).direction()?
            } else if let Some(direct) = named.and_then(|named| self.direct(at, named)) {
                addressee = to;
                direct
            } else {
                let step = self.steps.get(at, to);
                addressee = HostId(step.gateway.into());
                step.direction().filter(|_| is_routed)?
            };
            path.push(direction);
            at = self.receivers[direction.index()];
        }
        Some(path)
    }

    /// The way from a host to another's interface in one of its own subnets, over links that are up.
    fn direct(&self, from: HostId, interface: Direction) -> Option<Direction> {
        let subnets = self.subnets.as_ref()?;
        match subnets.places[interface.index()]? {
            segment if self.is_switch(segment) => subnets.entries.get(&(from, segment)).copied(),
            peer => (peer == from).then(|| interface.reverse()),
        }
    }

    fn sender(&self, direction: Direction) -> HostId {
        self.receivers[direction.reverse().index()]
    }

    /// By which port a switch sends the frames for each host that it can reach.
    pub fn ports(&self, switch: HostId) -> Vec<(HostId, Direction)> {
        let port = |to| Some((to, self.steps.get(switch, to).direction()?));
        (0..self.roles.len()).map(HostId).filter_map(port).collect()
    }

    fn is_switch(&self, host: HostId) -> bool {
        self.roles[host.0] == Role::Switch
    }
}
