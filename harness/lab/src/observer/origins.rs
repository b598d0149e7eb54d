//! Whose a packet is, and whom it is for.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use etherparse::IpNumber;
use skewlab_net::addresses::{Addresses, link_local};
use skewlab_net::network::{Direction, HostId, Network, Role};

use crate::datagram::Datagram;

/// Hosts send with a TTL of 255, and a program that chooses another takes 128 or less. So these
/// show that a packet was forwarded, even if its source was rewritten on the way.
const FORWARDED: RangeInclusive<u8> = 129..=254;
/// These can take their TTL from the packet that they carry.
const TUNNELS: [IpNumber; 3] = [IpNumber::IPV4, IpNumber::IPV6, IpNumber::GRE];
/// A program that makes up its sources must not fill the memory.
const MOST_LEARNT: usize = 65_536;

/// Whom a packet is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Addressee {
    /// The host that has its destination address.
    Host(HostId),
    /// A group, a broadcast, or an address that no host or several have had.
    Address(IpAddr),
    /// The frame is not IP, or there were too many flows to tell them apart.
    Unknown,
}

pub struct Origins {
    /// By direction.
    ends: Vec<(HostId, HostId)>,
    roles: Vec<Role>,
    planned: BTreeMap<IpAddr, HostId>,
    /// The last host that sent from each other address, and whether it was the only one.
    learnt: BTreeMap<IpAddr, (HostId, bool)>,
}

impl Origins {
    pub fn new(network: &Network, addresses: &Addresses) -> Self {
        let of_host = |host| {
            let own = addresses.all_of(host).into_iter();
            own.chain([link_local(host).address])
                .map(move |address| (address, host))
        };
        Self {
            ends: network.directions().map(|d| network.ends(d)).collect(),
            roles: network.hosts.iter().map(|host| host.role).collect(),
            planned: network.host_ids().flat_map(of_host).collect(),
            learnt: BTreeMap::new(),
        }
    }

    pub fn only_forwards(&self, direction: Direction) -> bool {
        self.roles[self.ends[direction.index()].0.0] == Role::Switch
    }

    /// The host at the start of that direction, unless it only forwards the packet.
    pub fn sender(&mut self, direction: Direction, packet: Option<&Datagram>) -> Option<HostId> {
        let (host, _) = self.ends[direction.index()];
        let Some(packet) = packet else {
            return Some(host);
        };
        let is_forwarded = FORWARDED.contains(&packet.ttl);
        if is_forwarded && !TUNNELS.contains(&packet.protocol) {
            return None;
        }
        let holder = self.holder(packet.source);
        if holder == Some(host) {
            return holder;
        }
        if is_forwarded {
            return None;
        }
        // An address is first seen where it is used, so one that nobody has had is the router's.
        if self.roles[host.0] == Role::Router && packet.ttl < u8::MAX && holder.is_some() {
            return None;
        }
        self.learn(packet.source, host);
        Some(host)
    }

    pub fn learn(&mut self, address: IpAddr, host: HostId) {
        if !self.planned.contains_key(&address) && self.learnt.len() < MOST_LEARNT {
            let (last, is_alone) = self.learnt.entry(address).or_insert((host, true));
            *is_alone &= std::mem::replace(last, host) == host;
        }
    }

    fn holder(&self, address: IpAddr) -> Option<HostId> {
        let learnt = || Some(self.learnt.get(&address)?.0);
        self.planned.get(&address).copied().or_else(learnt)
    }

    /// As far as the plan tells.
    pub fn addressee(&self, address: IpAddr) -> Addressee {
        let planned = self.planned.get(&address);
        planned.map_or(Addressee::Address(address), |&host| Addressee::Host(host))
    }

    /// The same with all that has been learnt since.
    pub fn settle(&self, addressee: Addressee) -> Addressee {
        match addressee {
            Addressee::Address(address) => match self.learnt.get(&address) {
                Some(&(host, true)) => Addressee::Host(host),
                _ => addressee,
            },
            _ => addressee,
        }
    }

    /// Whether a packet for that address has arrived once that direction delivers it.
    pub fn ends_at(&self, direction: Direction, address: IpAddr) -> bool {
        self.holder(address) == Some(self.ends[direction.index()].1)
    }
}
