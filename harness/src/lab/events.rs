//! The changes that a timeline makes to the links. Each fails if it could not be carried out.

use anyhow::Result;

use super::order::Order;
use super::{Lab, carries_batches, limits};
use crate::plan::network::{Direction, HostId, LinkId};
use crate::plan::shape::{Loss, Shape};
use crate::units::Share;

impl Lab {
    /// Packets in flight still arrive, and routes stay as they are.
    pub fn set_shape(&mut self, direction: Direction, shape: Shape) -> Result<()> {
        limits::check_shape(&self.hosts.network, direction, &shape)?;
        if shape.duplicate.0 > 0.0 {
            let then = |d| {
                if d == direction {
                    shape
                } else {
                    *self.shape(d)
                }
            };
            limits::check_shaper(self.shaper, &self.hosts.network, then)?;
        }
        let old = std::mem::replace(&mut self.shapes[direction.index()], shape);
        let is_captured = self.captures.contains_key(&direction.link);
        let [had_batches, batches] =
            [&old, &shape].map(|s| carries_batches(s, is_captured) && self.order != Order::Ringed);
        // No batch may meet a shape that is meant for single packets.
        if had_batches && !batches {
            self.hosts.allow_batches(direction, false)?;
        }
        self.apply_shapes([direction])?;
        if batches && !had_batches {
            self.hosts.allow_batches(direction, true)?;
        }
        if shape.mtu != old.mtu {
            self.hosts.set_mtu(direction, shape.mtu)?;
        }
        Ok(())
    }

    /// Silently drops all that enters the link from now on. Routes stay.
    pub fn cut(&mut self, link: LinkId) -> Result<()> {
        self.cut.insert(link);
        self.apply_shapes(Direction::both(link))
    }

    /// Takes the carrier away at both ends, and then routes round the link.
    pub fn down(&mut self, link: LinkId) -> Result<()> {
        if self.down.insert(link) {
            self.upkeep.hold().wire.set_carrier(link, false)?;
            self.hosts.reroute(&self.down)?;
        }
        Ok(())
    }

    /// Undoes [`Lab::cut`] and [`Lab::down`].
    pub fn restore(&mut self, link: LinkId) -> Result<()> {
        if self.cut.remove(&link) {
            self.apply_shapes(Direction::both(link))?;
        }
        if self.down.remove(&link) {
            self.upkeep.hold().wire.set_carrier(link, true)?;
            self.hosts.await_carrier(link)?;
            self.hosts.reroute(&self.down)?;
        }
        Ok(())
    }

    /// Silently drops what the first of each pair sends to the second, from and to any address, on
    /// top of earlier blocks. What either forwards for others still passes.
    pub fn block(&mut self, pairs: impl IntoIterator<Item = (HostId, HostId)>) -> Result<()> {
        let mut kept = self.upkeep.hold();
        let has_address = |host| self.hosts.addresses.of(host).is_some();
        for (from, to) in pairs {
            if from != to && has_address(from) && has_address(to) {
                kept.partition.bar(from, to);
            }
        }
        kept.sift()
    }

    /// Ends every block.
    pub fn unblock(&mut self) -> Result<()> {
        let mut kept = self.upkeep.hold();
        kept.partition.heal();
        kept.sift()
    }

    pub(super) fn effective_shape(&self, direction: Direction) -> Shape {
        let mut shape = *self.shape(direction);
        if self.cut.contains(&direction.link) {
            // netem lets a packet through that it both duplicates and loses.
            (shape.loss, shape.duplicate) = (Loss::Independent(Share(1.0)), Share(0.0));
        }
        shape
    }

    fn apply_shapes(&self, directions: impl IntoIterator<Item = Direction>) -> Result<()> {
        let shaping = &mut self.upkeep.hold().wire.shaping;
        directions
            .into_iter()
            .try_for_each(|direction| shaping.set_shape(direction, self.effective_shape(direction)))
    }
}
