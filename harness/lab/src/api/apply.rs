//! Makes the kernel follow a batch of changes. Every change of a lab's network comes through here.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use skewlab_net::Problem;
use skewlab_net::change::{Change, Links, Member};
use skewlab_net::network::{Direction, HostId, LinkId};
use skewlab_net::shape::Shape;

use super::Lab;
use crate::error::{self, Error};
use crate::shaper::Shaper;
use crate::shaper::batching::carries_batches;
use crate::shaper::choice::Demands;
use crate::shaper::in_order::Order;
use crate::sys::moment::Moment;
use crate::sys::offload::Batches;

/// What came of some changes.
#[non_exhaustive]
pub struct Changed {
    /// From when the links treated packets in the new way. Routes follow a moment later.
    pub in_force: Moment,
    /// From when the hosts that crashed were silent and stopped.
    pub halted: Moment,
    /// Until when the hosts that restarted were silent.
    pub returned: Moment,
    /// The links whose carrier went or came, in the order in which it did.
    pub carriers: Vec<(LinkId, bool)>,
}

impl Lab {
    /// Makes the changes as one: no packet meets a state between two of them for longer than the
    /// kernel needs, and routes are worked out once. If one is refused, none is made. Packets that
    /// were sent earlier meet their first link as it was.
    pub(super) fn make(&self, changes: &[Change]) -> error::Result<Changed> {
        let (began, links) = (Instant::now(), &mut *self.lock_links());
        let mut new = links.clone();
        changes.iter().try_for_each(|it| self.admit(&mut new, it))?;
        let passed = self.reconciler.hold().wire.fence.pass();
        passed.map_err(Error::of)?;
        let changed = self
            .follow_with_power(links, &new, changes)
            .map_err(Error::of)?;
        *links = new;
        let keys = Vec::from_iter(changes.iter().map(|change| change.kind().key));
        tracing::debug!("made the changes {keys:?} in {:.1?}", began.elapsed());
        Ok(changed)
    }

    /// Takes a change into `links`, unless it is wrong or the shaper could not follow it.
    pub(super) fn admit(&self, links: &mut Links, change: &Change) -> error::Result<()> {
        let network = self.planned();
        let trim = |problem: Problem| problem.map_key(|key| key.trim_start_matches('.').into());
        links.apply(network, "", change).map_err(trim)?;
        let with_shape = |direction| (direction, links.shape(network, direction));
        // Only these are worth a look at every other link.
        let may_be_refused = |(_, it): &(_, Shape)| {
            it.duplicate.0 > 0.0 || it.trace.is_some() || !it.queue.is_fifo()
        };
        match change {
            Change::Set(direction, _)
                if self.shaper == Shaper::Netem
                    && Direction::both(direction.link)
                        .map(with_shape)
                        .iter()
                        .any(may_be_refused) =>
            {
                Demands::of(network, network.directions().map(with_shape)).check(self.shaper)
            }
            Change::Program(..) => Err(Error::invalid(
                "a lab changes only its network; give a program's fault to its `Supervised`",
            )),
            _ => Ok(()),
        }
    }

    /// Hosts crash before all other changes, and restart after them. So a host can do both at once.
    fn follow_with_power(&self, old: &Links, new: &Links, changes: &[Change]) -> Result<Changed> {
        let mut crashing = BTreeSet::new();
        for change in changes {
            if let Change::Power {
                hosts,
                is_on: false,
            } = change
            {
                crashing.extend(hosts.iter().filter(|it| !old.crashed.contains(it)));
            }
        }
        if crashing.is_empty() && old.crashed == new.crashed {
            return self.follow(old, new, changes);
        }
        let around = |hosts: &BTreeSet<HostId>| {
            let exits = hosts.iter().flat_map(|&host| self.hosts.exits(host));
            BTreeSet::from_iter(exits.flat_map(|exit| Direction::both(exit.link))).into_iter()
        };
        let [mut before, mut after] = [old.clone(), new.clone()];
        before.crashed.extend(&crashing);
        after.crashed.clone_from(&before.crashed);
        self.reshape(old, &before, around(&crashing))?;
        let stopped = (!crashing.is_empty())
            .then(|| self.halt(&crashing))
            .transpose()?;
        let halted = Moment::now();
        let mut changed = self.follow(&before, &after, changes)?;
        stopped.map_or(Ok(()), |it| self.wipe(&crashing, it, new))?;
        let returning = &after.crashed - &new.crashed;
        if !returning.is_empty() {
            returning.iter().try_for_each(|&it| self.switch(it, true))?;
            self.cgroups.throttle(&returning, Some(&new.limits))?;
            changed.returned = Moment::now();
            self.reshape(&after, new, around(&returning))?;
        }
        changed.halted = halted;
        Ok(changed)
    }

    fn follow(&self, old: &Links, new: &Links, changes: &[Change]) -> Result<Changed> {
        let (network, mut touched) = (self.planned(), BTreeSet::new());
        for change in changes {
            if let Change::Limit(hosts, _) = change {
                hosts
                    .iter()
                    .try_for_each(|&it| self.follow_limits(it, new))?;
            }
            let (Change::Set(link, _) | Change::Link(_, link)) = change else {
                continue;
            };
            // Even settings that stay the same start a trace again.
            let is_new = |&it: &Direction| {
                matches!(change, Change::Set(..))
                    || old.effective_shape(network, it) != new.effective_shape(network, it)
            };
            touched.extend(Direction::both(link.link).into_iter().filter(is_new));
        }
        self.ask_for_ecn(touched.iter().map(|&it| new.shape(network, it)))?;
        if changes
            .iter()
            .any(|it| matches!(it, Change::Partition { .. } | Change::Heal))
        {
            self.repartition(changes)?;
        }
        if !touched.is_empty() {
            self.reshape(old, new, touched.into_iter())?;
        }
        self.move_carriers(&old.down, &new.down)
    }

    /// Has the hosts' TCP ask for ECN from now on, if one of the shapes marks packets.
    pub(super) fn ask_for_ecn(&self, mut shapes: impl Iterator<Item = Shape>) -> Result<()> {
        if shapes.any(|shape| shape.queue.ecn) && !self.asks_for_ecn.swap(true, Ordering::Relaxed) {
            for host in self.planned().host_ids() {
                // It holds for IPv6 too.
                let ask = || std::fs::write("/proc/sys/net/ipv4/tcp_ecn", "1");
                let asked = self.hosts.namespace(host).enter(ask)?;
                asked.context("cannot set net/ipv4/tcp_ecn")?;
            }
        }
        Ok(())
    }

    fn repartition(&self, changes: &[Change]) -> Result<()> {
        let mut state = self.reconciler.hold();
        for change in changes {
            match change {
                Change::Partition { groups, one_way } => {
                    state.partition.bar(&self.hosts_of(groups)?, *one_way)
                }
                Change::Heal => state.partition.heal(),
                _ => {}
            }
        }
        state.update_filters()
    }

    /// The hosts of each group of a partition. A lone group gets all other hosts as its second.
    fn hosts_of(&self, groups: &[Vec<Member>]) -> Result<Vec<Vec<HostId>>> {
        let host = |member: &Member| match *member {
            Member::Host(host) => Ok(host),
            Member::Alias(_) => {
                bail!("a lab cannot tell which host an alias stands for; name the host itself")
            }
        };
        let groups = groups.iter().map(|group| group.iter().map(host).collect());
        let mut groups: Vec<Vec<_>> = groups.collect::<Result<_>>()?;
        if let [lone] = &groups[..] {
            let lone = HashSet::<_>::from_iter(lone);
            let others = self.planned().host_ids().filter(|it| !lone.contains(it));
            groups.push(others.collect());
        }
        for group in &mut groups {
            // A switch sends nothing of its own, and must go on carrying the frames of others.
            group.retain(|&host| self.hosts.addresses.of(host).is_some());
        }
        Ok(groups)
    }

    pub(super) fn reshape(
        &self,
        old: &Links,
        new: &Links,
        directions: impl Iterator<Item = Direction>,
    ) -> Result<()> {
        let (network, mut effective, mut afterwards) = (self.planned(), Vec::new(), Vec::new());
        for direction in directions {
            let shapes @ [before, after] = [old, new].map(|links| links.shape(network, direction));
            let [had, batches] = shapes.map(|shape| self.batches(self.shaper, direction, &shape));
            // No batch may meet a shape that is meant for single packets.
            if batches < had {
                self.hosts.allow_batches(direction, batches)?;
            }
            effective.push((direction, new.effective_shape(network, direction)));
            let mtu = Some(after.mtu).filter(|&mtu| mtu != before.mtu);
            afterwards.push((direction, (batches > had).then_some(batches), mtu));
        }
        self.reconciler.hold().wire.shaping.set_shapes(effective)?;
        for (direction, more_batches, mtu) in afterwards {
            if let Some(batches) = more_batches {
                self.hosts.allow_batches(direction, batches)?;
            }
            if let Some(mtu) = mtu {
                self.hosts.set_mtu(direction, mtu)?;
            }
        }
        Ok(())
    }

    /// Those that the direction would carry with that shape, under that shaper.
    pub(super) fn batches(&self, shaper: Shaper, direction: Direction, shape: &Shape) -> Batches {
        let is_inspected = self.checksums || self.captures.contains_key(&direction.link);
        match (shaper, self.order) {
            (Shaper::Netem, Order::Ringed) => Batches::None,
            _ => carries_batches(shaper, shape, is_inspected),
        }
    }

    fn move_carriers(
        &self,
        were_down: &BTreeSet<LinkId>,
        down: &BTreeSet<LinkId>,
    ) -> Result<Changed> {
        let going = Vec::from_iter(down.difference(were_down).copied());
        let coming = Vec::from_iter(were_down.difference(down).copied());
        let mut changed = Changed {
            in_force: Moment::now(),
            halted: Moment::default(),
            returned: Moment::default(),
            carriers: Vec::new(),
        };
        for (links, up) in [(&going, false), (&coming, true)] {
            if !links.is_empty() {
                changed.in_force = self.reconciler.hold().wire.set_carriers(links, up)?;
                changed
                    .carriers
                    .extend(links.iter().map(|&link| (link, up)));
            }
        }
        coming
            .iter()
            .try_for_each(|&link| self.hosts.await_carrier(link))?;
        if !changed.carriers.is_empty() {
            self.hosts.reroute(down, &[going, coming].concat())?;
        }
        Ok(changed)
    }
}
