//! A router's state, and what its agent and its owner say to each other.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};
use skewlab_contract::Stamp;

use super::address::Address;
use super::encoded::Encoded;
use super::standing::RosterId;

/// What the kernel says. Every list is sorted, so equal states are equal values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RouterState {
    pub interfaces: Vec<Interface>,
    pub tables: Tables,
}

impl RouterState {
    /// Whether the route to that address leaves by an interface without a carrier.
    pub(super) fn leads_into_a_dead_link(&self, to: IpAddr) -> bool {
        let fitting = self.tables.routes.iter().filter(|route| route.covers(to));
        fitting
            .max_by_key(|route| route.prefix)
            .is_some_and(|route| {
                let mut interfaces = self.interfaces.iter();
                interfaces.any(|it| it.index == route.interface && !it.carrier)
            })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Interface {
    pub index: u32,
    pub carrier: bool,
    pub neighbours: Vec<Address>,
}

/// The part of the state that only protocol granularity shows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tables {
    pub routes: Vec<Route>,
    pub sockets: Vec<Socket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub destination: Address,
    pub prefix: u8,
    pub gateway: Option<Address>,
    pub interface: u32,
}

impl Route {
    fn covers(&self, address: IpAddr) -> bool {
        let alike = match (self.destination.0, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        alike >= self.prefix.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Socket {
    pub transport: Transport,
    pub local: SocketAddr,
    /// None for a listener.
    pub remote: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Udp,
}

/// [`Tables`] on the wire. Reports, raw records and views all have them so, or a comparison of
/// algorithms would be one of encodings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Protocols {
    pub forwarding: Vec<NextHop>,
    pub sockets: Vec<Socket>,
}

/// The routes that share a next hop and a prefix length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NextHop {
    pub gateway: Option<Address>,
    pub interface: u32,
    /// The length, with [`OF_IPV6`] added for that version.
    prefix: u8,
    /// The distance of each destination from the one before. Addresses lie close together, so a
    /// route takes about one byte on the wire.
    gaps: Vec<u128>,
}

/// More than any prefix of IPv4 is long.
const OF_IPV6: u8 = 64;

impl NextHop {
    /// Each with the length of its prefix.
    pub(crate) fn destinations(&self) -> impl Iterator<Item = (IpAddr, u8)> {
        self.gaps.iter().scan(0u128, |address, &gap| {
            *address = address.wrapping_add(gap);
            Some(match self.prefix.checked_sub(OF_IPV6) {
                Some(length) => (Ipv6Addr::from(*address).into(), length),
                None => (Ipv4Addr::from(*address as u32).into(), self.prefix),
            })
        })
    }
}

impl From<&Tables> for Protocols {
    fn from(tables: &Tables) -> Self {
        let mut hops: BTreeMap<_, (u128, Vec<u128>)> = BTreeMap::new();
        for route in &tables.routes {
            let (destination, prefix) = match route.destination.0 {
                IpAddr::V4(address) => (address.to_bits().into(), route.prefix),
                IpAddr::V6(address) => (address.to_bits(), route.prefix.saturating_add(OF_IPV6)),
            };
            let (last, gaps) = hops
                .entry((route.interface, route.gateway, prefix))
                .or_default();
            gaps.push(destination.wrapping_sub(*last));
            *last = destination;
        }
        let forwarding = hops
            .into_iter()
            .map(|((interface, gateway, prefix), (_, gaps))| NextHop {
                gateway,
                interface,
                prefix,
                gaps,
            })
            .collect();
        Self {
            forwarding,
            sockets: tables.sockets.clone(),
        }
    }
}

/// A router's raw records, as its agent reported them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Records {
    pub interfaces: Encoded<Vec<Interface>>,
    pub protocols: Encoded<Protocols>,
}

impl From<&RouterState> for Records {
    fn from(state: &RouterState) -> Self {
        Self {
            interfaces: Encoded::new(&state.interfaces),
            protocols: Encoded::new(&(&state.tables).into()),
        }
    }
}

/// A CN's title to a router. An agent obeys the highest that it has seen, and an owner believes
/// only reports made under its present one. So no report from before a move or a restart is taken
/// for news.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    pub roster: RosterId,
    /// The owner's.
    pub incarnation: u64,
}

impl Claim {
    /// The title of a router's home CN at a cold start, which goes without saying.
    pub(crate) const FIRST: Self = Self {
        roster: RosterId::FIRST,
        incarnation: 1,
    };
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// Report to me, now and from now on.
    Claim(Claim),
    State {
        claim: Claim,
        stamp: Stamp,
        records: Records,
    },
    /// Nothing has changed. The stamp shows the owner whether it missed a report.
    Alive { claim: Claim, stamp: Stamp },
}

impl Message {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Claim(_) => "claim",
            Self::State { .. } => "state",
            Self::Alive { .. } => "alive",
        }
    }
}
