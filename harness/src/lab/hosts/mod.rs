//! The hosts' side of a lab: their namespaces, interfaces and routes.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::forwarding::{self, Segments, Table, Target};
use super::interface::{self, Interface, LOOPBACK};
use super::namespace::Namespace;
use super::netlink::{Netlink, Request};
use super::{offload, settings};
use crate::plan::addresses::Addresses;
use crate::plan::network::{Direction, HostId, LinkId, Network, Role};
use crate::plan::routes::Routes;
use crate::plan::shape::Shape;
use crate::plan::tcp::Tcp;

pub struct Hosts {
    /// As planned. Routes keep following these delays when a link is changed.
    pub network: Network,
    pub addresses: Addresses,
    pub routes: Routes,
    namespaces: Vec<Namespace>,
    exits: Vec<Vec<Direction>>,
    segments: Segments,
    mtus: Mtus,
}

/// An interface has one MTU for sending and receiving, so a direction with a smaller one is held
/// to it by its routes. Packets in flight then survive a change.
#[derive(Clone)]
struct Mtus {
    of_direction: Vec<u32>,
    of_interfaces: Vec<u32>,
}

impl Hosts {
    /// Makes the namespaces, as yet without links.
    pub fn create(network: &Network, addresses: &Addresses, tcp: &Tcp) -> Result<Self> {
        let namespaces = for_each_host(network, |host| {
            Namespace::create(|| settings::apply_to_host(network.host(host).role, tcp))
        })?;
        let larger = |[a, b]: [Shape; 2]| a.mtu.max(b.mtu);
        Ok(Self {
            network: network.clone(),
            addresses: addresses.clone(),
            routes: Routes::new(network),
            namespaces,
            exits: network.exits(),
            segments: Segments::new(network, &BTreeSet::new()),
            mtus: Mtus {
                of_direction: network.directions().map(|d| network.shape(d).mtu).collect(),
                of_interfaces: network
                    .links
                    .iter()
                    .map(|link| larger(link.shapes))
                    .collect(),
            },
        })
    }

    pub fn namespace(&self, host: HostId) -> &Namespace {
        &self.namespaces[host.0]
    }

    /// The sender's end of a direction, for the wire to make.
    pub fn interface(&self, direction: Direction) -> Interface {
        let (host, _) = self.network.ends(direction);
        let mtu = self.mtus.of_interfaces[direction.link.0];
        Interface::end(
            direction.interface_index(),
            self.interface_name(direction),
            mtu,
        )
        .inside(host, self.namespace(host))
    }

    /// Brings every host up, once its interfaces exist.
    pub fn configure(&self, batches: impl Fn(Direction) -> bool + Sync) -> Result<()> {
        let neighbours = self.segments.neighbours(&self.network);
        for_each_host(&self.network, |host| {
            let mut netlink = self.netlink(host)?;
            let exits = &self.exits[host.0];
            for &exit in exits {
                offload::set(&netlink, &self.interface_name(exit), batches(exit))?;
            }
            if self.is_switch(host) {
                netlink.execute(self.switch_setup(host))?;
                interface::await_running(&mut netlink, exits.iter().map(|d| d.interface_index()))
            } else {
                netlink.execute(self.host_setup(host, &neighbours))
            }
        })?;
        Ok(())
    }

    fn host_setup(&self, host: HostId, neighbours: impl Fn(HostId) -> Vec<HostId>) -> Vec<Request> {
        let address = |host| {
            self.addresses
                .of(host)
                .expect("only a switch has no address")
        };
        let mut requests = vec![Interface::at(LOOPBACK).up(true).change()];
        if self.exits[host.0].is_empty() {
            requests.push(forwarding::add_address(LOOPBACK, address(host)));
        }
        for &exit in &self.exits[host.0] {
            let index = exit.interface_index();
            requests.push(self.raise(exit).change());
            requests.push(forwarding::add_address(index, address(host)));
            for other in neighbours(self.network.ends(exit).1) {
                if other != host {
                    requests.push(forwarding::add_neighbour(index, other, address(other)));
                }
            }
        }
        let table = self.table(host, &self.routes, &self.mtus);
        requests.extend(forwarding::update_routes(&Table::new(), &table));
        requests
    }

    fn switch_setup(&self, switch: HostId) -> Vec<Request> {
        let mut requests = vec![
            Interface::at(LOOPBACK).up(true).change(),
            Interface::create_bridge(),
        ];
        for &exit in &self.exits[switch.0] {
            let floods = !self.segments.spare.contains(&exit.link);
            requests.push(self.raise(exit).on_bridge().change());
            requests.push(Interface::at(exit.interface_index()).port(floods).change());
        }
        let ports = self.routes.ports(switch).into_iter();
        requests
            .extend(ports.map(|(host, port)| forwarding::set_port(port.interface_index(), host)));
        requests
    }

    fn raise(&self, exit: Direction) -> Interface {
        let peer = self.network.name(self.network.ends(exit).1);
        Interface::at(exit.interface_index()).alias(peer).up(true)
    }

    /// Moves to the routes that avoid the links that are down.
    pub fn reroute(&mut self, down: &BTreeSet<LinkId>) -> Result<()> {
        let routes = Routes::avoiding(&self.network, down);
        for_each_host(&self.network, |host| {
            let requests = if self.is_switch(host) {
                let old: BTreeSet<_> = self.routes.ports(host).into_iter().collect();
                let moved = routes
                    .ports(host)
                    .into_iter()
                    .filter(|port| !old.contains(port));
                moved
                    .map(|(to, port)| forwarding::set_port(port.interface_index(), to))
                    .collect()
            } else {
                let old = self.table(host, &self.routes, &self.mtus);
                forwarding::update_routes(&old, &self.table(host, &routes, &self.mtus))
            };
            self.execute(host, requests)
        })?;
        self.routes = routes;

        let segments = Segments::new(&self.network, down);
        let (old, new) = (&self.segments.spare, &segments.spare);
        // Flooding stops on some links before it starts on others, so that no loop is ever open.
        let stops = new.difference(old).map(|&link| (link, false));
        for (link, floods) in stops.chain(old.difference(new).map(|&link| (link, true))) {
            for exit in Direction::both(link) {
                let port = Interface::at(exit.interface_index()).port(floods);
                self.execute(self.network.ends(exit).0, vec![port.change()])?;
            }
        }
        self.segments = segments;
        Ok(())
    }

    pub fn allow_batches(&self, direction: Direction, batches: bool) -> Result<()> {
        let netlink = self.netlink(self.network.ends(direction).0)?;
        offload::set(&netlink, &self.interface_name(direction), batches)
    }

    pub fn set_mtu(&mut self, direction: Direction, mtu: u32) -> Result<()> {
        let old = self.mtus.clone();
        self.mtus.of_direction[direction.index()] = mtu;
        let largest = old.of_interfaces[direction.link.0].max(mtu);
        self.mtus.of_interfaces[direction.link.0] = largest;
        // The receiver first, so that it is ready for larger packets.
        for exit in [direction.reverse(), direction] {
            let (host, _) = self.network.ends(exit);
            let mut requests = vec![Interface::at(exit.interface_index()).mtu(largest).change()];
            let [before, after] = [&old, &self.mtus].map(|m| self.table(host, &self.routes, m));
            requests.extend(forwarding::update_routes(&before, &after));
            self.execute(host, requests)?;
        }
        Ok(())
    }

    /// Waits until both ends have seen that the carrier is back.
    pub fn await_carrier(&self, link: LinkId) -> Result<()> {
        Direction::both(link).into_iter().try_for_each(|exit| {
            let mut netlink = self.netlink(self.network.ends(exit).0)?;
            interface::await_running(&mut netlink, [exit.interface_index()])
        })
    }

    fn table(&self, host: HostId, routes: &Routes, mtus: &Mtus) -> Table {
        let entries = routes.table(host, &self.addresses).into_iter();
        let entries = entries.map(|(prefix, hop)| {
            let target = hop.map(|hop| {
                let mtu = mtus.of_direction[hop.direction.index()];
                Target {
                    interface: hop.direction.interface_index(),
                    gateway: hop.gateway.and_then(|gateway| self.addresses.of(gateway)),
                    mtu: (mtu < mtus.of_interfaces[hop.direction.link.0]).then_some(mtu),
                }
            });
            (prefix, target)
        });
        entries.collect()
    }

    fn interface_name(&self, direction: Direction) -> String {
        let exits = &self.exits[self.network.ends(direction).0.0];
        format!("eth{}", exits.partition_point(|&exit| exit < direction))
    }

    fn is_switch(&self, host: HostId) -> bool {
        self.network.host(host).role == Role::Switch
    }

    fn netlink(&self, host: HostId) -> Result<Netlink> {
        self.namespace(host).enter(Netlink::open)?
    }

    fn execute(&self, host: HostId, requests: Vec<Request>) -> Result<()> {
        if requests.is_empty() {
            return Ok(());
        }
        self.netlink(host)?.execute(requests)
    }
}

/// Shares the work among a few threads. More would only queue for the kernel's one network lock.
fn for_each_host<T: Send>(
    network: &Network,
    work: impl Fn(HostId) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let hosts: Vec<_> = network.host_ids().collect();
    let named = |&host: &HostId| work(host).with_context(|| format!("in {}", network.name(host)));
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for share in hosts.chunks(hosts.len().div_ceil(threads).max(1)) {
            let run = || share.iter().map(named).collect::<Result<Vec<T>>>();
            workers.push(std::thread::Builder::new().spawn_scoped(scope, run)?);
        }
        let mut all = Vec::with_capacity(hosts.len());
        for worker in workers {
            all.extend(
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            );
        }
        Ok(all)
    })
}
