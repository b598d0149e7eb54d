//! The hosts' side of a lab: their namespaces, interfaces, routes, private files and resolver.

pub mod cgroups;
mod changes;
mod congestion;
pub mod discovery;
pub mod forwarding;
pub mod private;
pub mod resolver;
mod routing;
mod setup;
pub mod sysctl;

use std::sync::{Mutex, MutexGuard, OnceLock};

use anyhow::{Context, Result};
use skewlab_net::addresses::Addresses;
use skewlab_net::network::{Direction, HostId, Network};
use skewlab_net::tcp::Tcp;

use crate::host::forwarding::Table;
use crate::sys::interface::{Interface, LOOPBACK};
use crate::sys::namespace::Namespace;
use crate::sys::netlink::{Netlink, Request};
use crate::sys::offload::{self, Batches};
use crate::sys::{interface, mounts};
use routing::Routing;

/// Hosts are made in groups of this size. Much of the kernel's work for one grows with the number of
/// those that are half made.
pub const GROUP: usize = 128;

pub struct Hosts {
    /// As planned. Routes keep following these delays when a link is changed.
    pub network: Network,
    pub addresses: Addresses,
    namespaces: Vec<Namespace>,
    exits: Vec<Vec<Direction>>,
    /// The one that every route names, if it cannot be the hosts' default.
    congestion_control: Option<String>,
    routing: Mutex<Routing>,
}

impl Hosts {
    /// Makes the namespaces, as yet without links.
    pub fn create(network: &Network, addresses: &Addresses, tcp: &Tcp) -> Result<Self> {
        let (inherited, for_routes) = (sysctl::Inherited::default(), OnceLock::new());
        let create = |host| {
            Namespace::create(|| {
                let role = network.host(host).role;
                if let Some(name) =
                    sysctl::apply_to_host(role, network.addressing, tcp, &inherited)?
                {
                    for_routes.get_or_init(|| name.to_owned());
                }
                Ok(())
            })
        };
        let mut namespaces = Vec::new();
        for group in Vec::from_iter(network.host_ids()).chunks(GROUP) {
            if !namespaces.is_empty() {
                mounts::forget_proc();
            }
            namespaces.extend(for_each_host(network, group, create)?);
        }
        Ok(Self {
            network: network.clone(),
            addresses: addresses.clone(),
            namespaces,
            exits: network.exits(),
            congestion_control: for_routes.into_inner(),
            routing: Mutex::new(Routing::new(network)),
        })
    }

    pub fn namespace(&self, host: HostId) -> &Namespace {
        &self.namespaces[host.0]
    }

    /// The way that packets take now.
    pub fn path(&self, from: HostId, to: HostId) -> Option<Vec<Direction>> {
        self.routing().routes.path(from, to)
    }

    pub fn exits(&self, host: HostId) -> &[Direction] {
        &self.exits[host.0]
    }

    pub fn has_exit(&self, host: HostId, direction: Direction) -> bool {
        let exits = self.exits.get(host.0);
        exits.is_some_and(|exits| exits.binary_search(&direction).is_ok())
    }

    /// The sender's end of a direction, for the wire to make.
    pub fn interface(&self, direction: Direction) -> Interface {
        let (host, _) = self.network.ends(direction);
        let mtu = self.routing().mtus.of_interfaces[direction.link.0];
        Interface::end(
            direction.interface_index(),
            self.interface_name(direction),
            mtu,
        )
        .inside(host, self.namespace(host))
    }

    /// Brings a group of hosts up, once their interfaces exist. With `is_ringed`, they receive through rings.
    pub fn configure(
        &self,
        group: &[HostId],
        is_ringed: bool,
        batches: impl Fn(Direction) -> Batches + Sync,
    ) -> Result<()> {
        let routing = &*self.routing();
        for_each_host(&self.network, group, |host| {
            let mut netlink = self.netlink(host)?;
            let exits = &self.exits[host.0];
            for &exit in exits {
                let name = self.interface_name(exit);
                if is_ringed {
                    offload::set_ringed(&netlink, &name)?;
                    netlink.execute([Interface::at(exit.interface_index()).unmerged().change()])?;
                } else {
                    offload::set(&netlink, &name, batches(exit))?;
                }
            }
            if self.network.is_switch(host) {
                netlink.execute(self.switch_setup(host, routing))?;
                interface::await_running(&mut netlink, exits.iter().map(|d| d.interface_index()))
            } else {
                self.set_up(&mut netlink, host, routing)?;
                self.set_tcp_in_routes(host)
            }
        })?;
        Ok(())
    }

    pub fn routes_set_tcp(&self) -> bool {
        self.congestion_control.is_some()
    }

    /// Gives the congestion control to the routes that the kernel or a program has made.
    pub fn set_tcp_in_routes(&self, host: HostId) -> Result<()> {
        match &self.congestion_control {
            Some(name) => congestion::set_in_routes(&mut self.netlink(host)?, name),
            None => Ok(()),
        }
    }

    fn update_routes(&self, old: &Table, new: &Table) -> Vec<Request> {
        forwarding::update_routes(old, new, self.congestion_control.as_deref())
    }

    fn switch_setup(&self, switch: HostId, routing: &Routing) -> Vec<Request> {
        let mut requests = vec![
            Interface::at(LOOPBACK).up(true).change(),
            Interface::create_bridge(),
        ];
        for &exit in &self.exits[switch.0] {
            let floods = !routing.spare.contains(&exit.link);
            requests.push(self.raise(exit).on_bridge().change());
            requests.push(Interface::at(exit.interface_index()).port(floods).change());
        }
        let ports = routing.routes.ports(switch).into_iter();
        requests
            .extend(ports.map(|(host, port)| forwarding::set_port(port.interface_index(), host)));
        requests
    }

    fn raise(&self, exit: Direction) -> Interface {
        let peer = self.network.name(self.network.ends(exit).1);
        Interface::at(exit.interface_index()).alias(peer).up(true)
    }

    fn interface_name(&self, direction: Direction) -> String {
        let exits = &self.exits[self.network.ends(direction).0.0];
        Network::interface_name(exits, direction)
    }

    fn netlink(&self, host: HostId) -> Result<Netlink> {
        self.namespace(host).enter(Netlink::open)?
    }

    fn routing(&self) -> MutexGuard<'_, Routing> {
        self.routing.lock().expect("routing does not panic")
    }
}

/// Shares the work among a few threads. More would only queue for the kernel's one network lock.
fn for_each_host<T: Send>(
    network: &Network,
    hosts: &[HostId],
    work: impl Fn(HostId) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));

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
