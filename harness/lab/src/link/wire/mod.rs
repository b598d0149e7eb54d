//! The namespace in the middle of every link, where packets are shaped and counted.
//!
//! A link is two veth pairs that meet here. So hosts can neither see nor change the shaping, and a
//! sender learns of a drop only as it would on a real network.

mod counting;
pub mod drops;
mod fence;

use anyhow::Result;
use skewlab_net::network::{Direction, HostId, LinkId, Network, Role};

use self::drops::{Drops, Overflows};
use self::fence::Fence;
use crate::host::{Hosts, sysctl};
use crate::observe::Observer;
use crate::observe::counters::Counters;
use crate::shaper::builtin::Builtin;
use crate::shaper::in_order::{Order, Steering};
use crate::shaper::netem::Netem;
use crate::shaper::{Shaper, Shaping};
use crate::sys::interface::{Interface, LOOPBACK, Status};
use crate::sys::moment::Moment;
use crate::sys::namespace::Namespace;
use crate::sys::netlink::Netlink;
use crate::sys::offload::{self, Batches};
use crate::sys::packet::filter::Filter;
use crate::sys::wire_ends::{WIRE_MTU, entry};
use crate::sys::{interface, notifications};

pub struct Wire {
    pub shaping: Box<dyn Shaping>,
    pub namespace: Namespace,
    pub order: Order,
    pub fence: Fence,
    steering: Option<Steering>,
    netlink: Netlink,
    lanes: Vec<Lane>,
    is_observed: bool,
    /// When the wire was made.
    first_overflows: Overflows,
    /// When the receivers' refusals were last looked at.
    last_overflows: Overflows,
    /// The time before that.
    earlier_overflows: Overflows,
}

/// One direction of a link.
struct Lane {
    sender: HostId,
    leaves_switch: bool,
    /// That of the partitions. While the receiver is down, nothing passes.
    filter: Filter,
    /// By the wire's end. It is down while the link is.
    at_entry: Drops,
    /// By the receiver. It is down while a program wants it so.
    at_exit: Drops,
    /// When `at_exit` was last sorted.
    overflows: Overflows,
}

impl Wire {
    /// A wire without links. `tapped` says whether a capture will listen on it.
    pub fn new(network: &Network, shaper: Shaper, seed: u64, tapped: bool) -> Result<Self> {
        let namespace = Namespace::create(sysctl::silence_ipv6)?;
        let mut netlink = namespace.enter(Netlink::open)??;
        netlink.execute([Interface::at(LOOPBACK).up(true).change()])?;
        let (order, steering) = namespace.enter(|| Order::arrange(shaper))??;
        let fence = namespace.enter(|| Fence::open(&mut netlink, steering.as_ref()))??;
        let shaping = namespace.enter(|| -> Result<Box<dyn Shaping>> {
            Ok(match shaper {
                Shaper::Netem => Box::new(Netem::new(network, seed, order)?),
                Shaper::Builtin => Box::new(Builtin::start(network, seed, tapped)?),
            })
        })??;
        let overflows = Overflows::read()?;
        let lane = |direction| Lane {
            sender: network.ends(direction).0,
            leaves_switch: network.is_switch(network.ends(direction).0),
            filter: Filter::default(),
            at_entry: Drops::default(),
            at_exit: Drops::default(),
            overflows,
        };
        Ok(Self {
            shaping,
            namespace,
            order,
            fence,
            steering,
            netlink,
            lanes: network.directions().map(lane).collect(),
            is_observed: false,
            first_overflows: overflows,
            last_overflows: overflows,
            earlier_overflows: overflows,
        })
    }

    /// Makes a group's ends of their links, still down. Groups must come from the highest ids down.
    ///
    /// Whenever one of the wire's interfaces changes, the kernel looks for its host's number among
    /// all that have been given, lowest first. In that order it finds it at once.
    pub fn connect(&mut self, hosts: &Hosts, group: &[HostId], shaper: Shaper) -> Result<()> {
        let number = |&host: &HostId| notifications::number(host, hosts.namespace(host));
        self.netlink.execute(group.iter().map(number))?;
        let name = |direction: Direction| format!("w{}", direction.index());
        let entries = Vec::from_iter(group.iter().flat_map(|&host| hosts.exits(host)).copied());
        self.netlink.execute(entries.iter().map(|&direction| {
            Interface::end(entry(direction), name(direction), WIRE_MTU)
                .unmerged()
                // A qdisc is far quicker to add while its interface is down.
                .up(shaper == Shaper::Builtin)
                .create_veth(hosts.interface(direction))
        }))?;
        if let Some(steering) = &self.steering {
            entries
                .iter()
                .try_for_each(|&direction| steering.apply(&name(direction)))?;
        }
        if self.order == Order::Ringed {
            for &direction in &entries {
                // A program's packets reach the wire on its own core, and in bursts that no ring holds.
                match hosts.network.host(hosts.network.ends(direction).0).role {
                    Role::Host => offload::set(&self.netlink, &name(direction), Batches::None)?,
                    _ => offload::set_ringed(&self.netlink, &name(direction))?,
                }
            }
        }
        self.shaping.prepare(&entries)
    }

    /// Call it once every host is connected.
    pub fn attach(&mut self) -> Result<()> {
        self.steering = None;
        self.shaping.attach()
    }

    /// Waits until the kernel lets the links' qdiscs send.
    pub fn await_running(&mut self, directions: impl Iterator<Item = Direction>) -> Result<()> {
        interface::await_running(&mut self.netlink, directions.map(entry))
    }

    /// Gives the time from which the links did, or did not, carry packets.
    pub fn set_carriers(&mut self, links: &[LinkId], up: bool) -> Result<Moment> {
        let directions = || links.iter().copied().flat_map(Direction::both);
        let is_in_force = match up {
            true => self
                .shaping
                .set_carriers(links, true)
                .and_then(|()| self.await_running(directions()))
                .map(|()| true)?,
            false => self.shaping.stop_early(links)?,
        };
        let in_force = is_in_force.then(Moment::now);
        for direction in directions() {
            let status = Status::of(&mut self.netlink, entry(direction))?;
            self.sort_entry(direction, status)?;
            self.lanes[direction.index()].at_entry.is_down = !up;
        }
        if !up {
            self.shaping.set_carriers(links, false)?;
        }
        Ok(in_force.unwrap_or_else(Moment::now))
    }

    /// Takes a filter for each direction, by [`Direction::index`].
    pub fn set_filters(&mut self, mut filters: Vec<Filter>) -> Result<()> {
        let mut changed = Vec::new();
        for (index, (lane, filter)) in self.lanes.iter_mut().zip(&mut filters).enumerate() {
            if lane.filter != *filter && !lane.at_exit.is_down {
                changed.push((Direction::from_index(index), filter.clone()));
            }
            // The old filters are freed here afterwards, and not by a shaper that has packets to send.
            std::mem::swap(&mut lane.filter, filter);
        }
        // The last links must know of an address's new holder before its first link lets it pass.
        changed.sort_by_key(|(direction, _)| !self.lanes[direction.index()].leaves_switch);
        self.shaping.set_filters(changed)
    }

    /// What the kernel says of the sender's end of a direction, unless a program has deleted it.
    pub fn sender(&mut self, direction: Direction) -> Result<Option<Status>> {
        let host = self.lanes[direction.index()].sender;
        Status::in_host(&mut self.netlink, host, direction)
    }

    pub fn has_receiver(&self, direction: Direction) -> bool {
        !self.lanes[direction.index()].at_exit.is_down
    }

    /// Follows a program that has taken the receiving end of a direction down, or up again.
    pub fn set_receiver(&mut self, direction: Direction, up: bool) -> Result<()> {
        if up {
            self.await_running([direction.reverse()].into_iter())?;
        } else {
            self.shaping
                .set_filters(vec![(direction, Filter::shut())])?;
        }
        self.sort_exit(direction)?;
        let lane = &mut self.lanes[direction.index()];
        lane.at_exit.is_down = !up;
        if up {
            self.shaping
                .set_filters(vec![(direction, lane.filter.clone())])?;
        }
        Ok(())
    }

    pub fn observe(&mut self, observer: Observer) -> Result<()> {
        self.is_observed = true;
        self.namespace.enter(|| self.shaping.observe(observer))?
    }

    /// Stops the links for good, so that their counts stand still.
    pub fn halt(&mut self, links: &[LinkId]) -> Result<()> {
        self.counters()?;
        for direction in links.iter().copied().flat_map(Direction::both) {
            self.lanes[direction.index()].at_entry.is_down = true;
        }
        self.shaping.halt(links)
    }

    /// Takes the observer off the wire, between two readings of the counters.
    pub fn take_observer(&mut self) -> Result<Option<(Observer, [Vec<Counters>; 2])>> {
        if !std::mem::take(&mut self.is_observed) {
            return Ok(None);
        }
        let before = self.counters()?;
        let Some(mut observer) = self.shaping.take_observer()? else {
            return Ok(None);
        };
        let after = self.counters()?;
        if self.lanes.iter().any(|lane| lane.at_entry.while_up > 0) {
            observer.miss();
        }
        Ok(Some((observer, [before, after])))
    }
}
