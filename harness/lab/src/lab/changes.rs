//! The changes that a timeline makes to the links. Each fails if it could not be carried out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use skewlab_net::network::{Direction, HostId, LinkId, Network};
use skewlab_net::shape::{Loss, Shape};
use skewlab_net::units::Share;
use skewlab_net::wording::count;

use super::Lab;
use crate::moment::Moment;
use crate::offload::carries_batches;
use crate::order::Order;
use crate::{error, limits};

/// One change to a lab's links.
#[derive(Clone, Debug)]
pub enum LinkChange {
    /// Packets in flight still arrive, and routes stay as they are.
    Shape(Direction, Shape),
    /// Silently drops all that enters the link from now on. Routes stay.
    Cut(LinkId),
    /// Takes the carrier away at both ends, and then routes round the link.
    Down(LinkId),
    /// Undoes `Cut` and `Down`.
    Restore(LinkId),
    /// Silently drops what hosts of different groups send to each other, from and to any address, on
    /// top of earlier blocks. What they forward for others still passes.
    Block {
        /// Hosts in no group reach everyone.
        groups: Vec<Vec<HostId>>,
        /// Whether only what a group sends to a later group is dropped.
        one_way: bool,
    },
    /// Ends every block.
    Unblock,
}

/// What came of some changes.
pub struct Changed {
    /// From when the links treated packets in the new way. Routes follow a moment later.
    pub in_force: Moment,
    /// The links whose carrier went or came, in the order in which it did.
    pub carriers: Vec<(LinkId, bool)>,
}

/// What has been made of the links since they were built.
pub(super) struct Links {
    /// By direction, whether or not the link is cut.
    pub shapes: Vec<Shape>,
    pub cut: BTreeSet<LinkId>,
    pub down: BTreeSet<LinkId>,
}

impl Links {
    pub fn of(network: &Network) -> Self {
        Self {
            shapes: network.directions().map(|d| *network.shape(d)).collect(),
            cut: BTreeSet::new(),
            down: BTreeSet::new(),
        }
    }

    pub fn effective_shape(&self, direction: Direction) -> Shape {
        let mut shape = self.shapes[direction.index()];
        if self.cut.contains(&direction.link) {
            // netem lets a packet through that it both duplicates and loses.
            (shape.loss, shape.duplicate) = (Loss::Independent(Share(1.0)), Share(0.0));
        }
        shape
    }
}

impl LinkChange {
    fn describe(&self, network: &Network) -> String {
        let name = |link| {
            network
                .link(link)
                .ends
                .map(|end| network.name(end))
                .join(" and ")
        };
        match *self {
            Self::Shape(direction, shape) => {
                let (from, to) = network.ends(direction);
                let (from, to) = (network.name(from), network.name(to));
                format!("setting the link from {from} to {to}: {shape:?}")
            }
            Self::Cut(link) => format!("cutting the link between {}", name(link)),
            Self::Down(link) => format!("taking down the link between {}", name(link)),
            Self::Restore(link) => format!("restoring the link between {}", name(link)),
            Self::Block { ref groups, .. } => format!("parting {}", count(groups.len(), "group")),
            Self::Unblock => "ending every partition".into(),
        }
    }
}

/// For a trial runner, which changes links by their ids and needs to know when.
impl Lab {
    /// Makes the changes as one: no packet meets a state between two of them for longer than the
    /// kernel needs, and routes are worked out once.
    pub fn apply(&self, changes: impl IntoIterator<Item = LinkChange>) -> error::Result<Changed> {
        Ok(self.apply_to(&mut self.links(), changes)?)
    }

    pub(super) fn apply_to(
        &self,
        links: &mut Links,
        changes: impl IntoIterator<Item = LinkChange>,
    ) -> Result<Changed> {
        let began = Instant::now();
        let (mut cut, mut down) = (links.cut.clone(), links.down.clone());
        let (mut shapes, mut blocks) = (BTreeMap::new(), Vec::new());
        for change in changes {
            tracing::debug!("{}", change.describe(&self.hosts.network));
            match change {
                LinkChange::Shape(direction, shape) => drop(shapes.insert(direction, shape)),
                LinkChange::Cut(link) => drop(cut.insert(link)),
                LinkChange::Down(link) => drop(down.insert(link)),
                LinkChange::Restore(link) => drop((cut.remove(&link), down.remove(&link))),
                LinkChange::Block { groups, one_way } => blocks.push(Some((groups, one_way))),
                LinkChange::Unblock => blocks.push(None),
            }
        }
        self.check(links, &shapes)?;
        self.prepare_for(shapes.values())?;
        if !blocks.is_empty() {
            self.repartition(blocks)?;
        }
        if !shapes.is_empty() || cut != links.cut {
            self.reshape(links, &shapes, cut)?;
        }
        let changed = self.move_carriers(links, down)?;
        tracing::debug!("changed the links in {:.1?}", began.elapsed());
        Ok(changed)
    }

    /// Makes one change.
    pub fn change(&self, change: LinkChange) -> error::Result<()> {
        self.apply([change]).map(drop)
    }

    fn check(&self, links: &Links, shapes: &BTreeMap<Direction, Shape>) -> Result<()> {
        let network = &self.hosts.network;
        for (&direction, shape) in shapes {
            skewlab_net::limits::check_shape(network, direction, shape)?;
        }
        let may_be_refused =
            |it: &Shape| it.duplicate.0 > 0.0 || it.trace.is_some() || !it.queue.is_fifo();
        if shapes.values().any(may_be_refused) {
            let then = |d: Direction| *shapes.get(&d).unwrap_or(&links.shapes[d.index()]);
            limits::check_shaper(self.shaper, network, then)?;
        }
        Ok(())
    }

    /// `None` heals.
    fn repartition(&self, blocks: Vec<Option<(Vec<Vec<HostId>>, bool)>>) -> Result<()> {
        let mut kept = self.upkeep.hold();
        for block in blocks {
            let Some((mut groups, one_way)) = block else {
                kept.partition.heal();
                continue;
            };
            for group in &mut groups {
                group.retain(|&host| self.hosts.addresses.of(host).is_some());
            }
            kept.partition.bar(&groups, one_way);
        }
        kept.sift()
    }

    fn reshape(
        &self,
        links: &mut Links,
        shapes: &BTreeMap<Direction, Shape>,
        cut: BTreeSet<LinkId>,
    ) -> Result<()> {
        let toggled = cut
            .symmetric_difference(&links.cut)
            .flat_map(|&link| Direction::both(link));
        let touched = BTreeSet::from_iter(toggled.chain(shapes.keys().copied()));
        links.cut = cut;
        let mut afterwards = Vec::new();
        for (&direction, shape) in shapes {
            let old = std::mem::replace(&mut links.shapes[direction.index()], *shape);
            let is_inspected = self.checksums || self.captures.contains_key(&direction.link);
            let [had_batches, batches] = [&old, shape].map(|s| {
                carries_batches(self.shaper, s, is_inspected) && self.order != Order::Ringed
            });
            // No batch may meet a shape that is meant for single packets.
            if had_batches && !batches {
                self.hosts.allow_batches(direction, false)?;
            }
            afterwards.push((
                direction,
                batches && !had_batches,
                Some(shape.mtu).filter(|&mtu| mtu != old.mtu),
            ));
        }
        let effective = touched
            .into_iter()
            .map(|direction| (direction, links.effective_shape(direction)));
        self.upkeep
            .hold()
            .wire
            .shaping
            .set_shapes(effective.collect())?;
        for (direction, gains_batches, mtu) in afterwards {
            if gains_batches {
                self.hosts.allow_batches(direction, true)?;
            }
            if let Some(mtu) = mtu {
                self.hosts.set_mtu(direction, mtu)?;
            }
        }
        Ok(())
    }

    fn move_carriers(&self, links: &mut Links, down: BTreeSet<LinkId>) -> Result<Changed> {
        let going = Vec::from_iter(down.difference(&links.down).copied());
        let coming = Vec::from_iter(links.down.difference(&down).copied());
        links.down = down;
        let mut changed = Changed {
            in_force: Moment::now(),
            carriers: Vec::new(),
        };
        for (links, up) in [(&going, false), (&coming, true)] {
            if !links.is_empty() {
                changed.in_force = self.upkeep.hold().wire.set_carriers(links, up)?;
                changed
                    .carriers
                    .extend(links.iter().map(|&link| (link, up)));
            }
        }
        coming
            .iter()
            .try_for_each(|&link| self.hosts.await_carrier(link))?;
        if !changed.carriers.is_empty() {
            self.hosts.reroute(&links.down, &[going, coming].concat())?;
        }
        Ok(changed)
    }
}
