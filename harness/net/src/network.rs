//! The description of a network, apart from its realisation.

use std::collections::BTreeMap;

use crate::addressing::Addressing;
use crate::ip::Prefix;
use crate::shape::Shape;

/// It means something else in a lab, so no host has this name.
pub(crate) const RESERVED_NAME: &str = "localhost";

/// The most hosts, routers and switches in one lab.
pub const MAX_HOSTS: usize = 10_000;

/// The most routers and switches among them. Their routes grow with the square of their number.
pub const MAX_FORWARDERS: usize = 3_000;

/// The most links in one lab. A matrix of 200 sites fits.
pub const MAX_LINKS: usize = 20_000;

/// The kernel's index of the first interface of a link. Lower ones are the kernel's own.
pub const FIRST_LINK_INDEX: u32 = 100;

/// A position in [`Network::hosts`].
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct HostId(pub usize);

/// A position in [`Network::links`].
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct LinkId(pub usize);

/// One direction of a link: from `ends[side]` to the other end, shaped by `shapes[side]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Direction {
    pub link: LinkId,
    pub side: usize,
}

/// No link joins a host to itself. Links that join the same pair each have a name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    pub hosts: Vec<Host>,
    pub links: Vec<Link>,
    pub addressing: Addressing,
    /// Each is unique whatever the letter case, and valid as a file name.
    pub link_names: BTreeMap<LinkId, String>,
    /// Those that the scenario gives, where addresses are per link.
    pub subnets: BTreeMap<LinkId, Vec<Prefix>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// Unique whatever the letter case, and valid as a host name and as a file name.
    pub name: String,
    pub role: Role,
    /// The name in an imported file.
    pub label: Option<String>,
    /// Latitude and longitude in degrees, where an imported file gives them.
    pub place: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Host,
    Router,
    Switch,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub ends: [HostId; 2],
    /// The shape of the traffic that leaves each end.
    pub shapes: [Shape; 2],
    /// The delay is a guess, because the imported file does not give it.
    pub estimated: bool,
    /// The link stands for a whole measured path of a matrix, so no route crosses two such links.
    pub measured: bool,
}

impl Role {
    /// Its word in result folders.
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Router => "router",
            Self::Switch => "switch",
        }
    }
}

impl Host {
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self {
            name: name.into(),
            role,
            label: None,
            place: None,
        }
    }
}

impl Link {
    /// A link with the same shape in each direction.
    pub fn new(a: HostId, b: HostId, shape: Shape) -> Self {
        Self {
            ends: [a, b],
            shapes: [shape; 2],
            estimated: false,
            measured: false,
        }
    }
}

impl Network {
    pub fn add_host(&mut self, host: Host) -> HostId {
        self.hosts.push(host);
        HostId(self.hosts.len() - 1)
    }

    pub fn add_link(&mut self, link: Link) -> LinkId {
        self.links.push(link);
        LinkId(self.links.len() - 1)
    }

    pub fn host(&self, id: HostId) -> &Host {
        &self.hosts[id.0]
    }

    pub fn link(&self, id: LinkId) -> &Link {
        &self.links[id.0]
    }

    pub fn name(&self, id: HostId) -> &str {
        &self.host(id).name
    }

    pub fn link_name(&self, id: LinkId) -> Option<&str> {
        self.link_names.get(&id).map(String::as_str)
    }

    pub fn is_switch(&self, id: HostId) -> bool {
        self.host(id).role == Role::Switch
    }

    /// A direction as messages name it: `from a to b`.
    pub fn way(&self, direction: Direction) -> String {
        let (from, to) = self.ends(direction);
        format!("from {} to {}", self.name(from), self.name(to))
    }

    pub fn find(&self, name: &str) -> Option<HostId> {
        self.hosts
            .iter()
            .position(|host| host.name == name)
            .map(HostId)
    }

    pub fn host_ids(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.hosts.len()).map(HostId)
    }

    pub fn link_ids(&self) -> impl Iterator<Item = LinkId> + Clone + use<> {
        (0..self.links.len()).map(LinkId)
    }

    pub fn directions(&self) -> impl Iterator<Item = Direction> + Clone + use<> {
        self.link_ids().flat_map(Direction::both)
    }

    /// Each direction with its shape.
    pub fn shapes(&self) -> impl Iterator<Item = (Direction, Shape)> + Clone {
        self.directions().map(|it| (it, *self.shape(it)))
    }

    /// For each host, the directions that leave it, in the order of the links.
    pub fn exits(&self) -> Vec<Vec<Direction>> {
        let mut exits = vec![Vec::new(); self.hosts.len()];
        for direction in self.directions() {
            exits[self.ends(direction).0.0].push(direction);
        }
        exits
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = HostId> {
        self.host_ids()
            .filter(move |&id| self.host(id).role == role)
    }

    /// The first direction that leads from `from` straight to `to`.
    pub fn direction(&self, from: HostId, to: HostId) -> Option<Direction> {
        self.directions_between(from, to).next()
    }

    pub fn directions_between(&self, from: HostId, to: HostId) -> impl Iterator<Item = Direction> {
        self.directions()
            .filter(move |&direction| self.ends(direction) == (from, to))
    }

    /// The name of the interface that a direction leaves by. `exits` are those of its sender.
    pub fn interface_name(exits: &[Direction], direction: Direction) -> String {
        format!("eth{}", exits.partition_point(|&exit| exit < direction))
    }

    /// The sender and the receiver of a direction.
    pub fn ends(&self, direction: Direction) -> (HostId, HostId) {
        let ends = self.link(direction.link).ends;
        (ends[direction.side], ends[1 - direction.side])
    }

    pub fn shape(&self, direction: Direction) -> &Shape {
        &self.link(direction.link).shapes[direction.side]
    }
}

impl Direction {
    pub fn both(link: LinkId) -> [Self; 2] {
        [0, 1].map(|side| Self { link, side })
    }

    /// The kernel's index of the interface that this direction leaves by, inside the sending host.
    pub fn interface_index(self) -> u32 {
        FIRST_LINK_INDEX + self.index() as u32
    }

    /// The inverse of [`Self::interface_index`]. The network need not have such a link.
    pub fn leaving_by(interface: u32) -> Option<Self> {
        let index = interface.checked_sub(FIRST_LINK_INDEX)?;
        Some(Self::from_index(index as usize))
    }

    /// A position among all the directions of a network.
    pub fn index(self) -> usize {
        2 * self.link.0 + self.side
    }

    pub fn from_index(index: usize) -> Self {
        Self {
            link: LinkId(index / 2),
            side: index % 2,
        }
    }

    pub fn reverse(self) -> Self {
        Self {
            side: 1 - self.side,
            ..self
        }
    }
}
