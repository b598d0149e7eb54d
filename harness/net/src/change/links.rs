//! What changes have made of a network's links and hosts.

use std::collections::{BTreeMap, BTreeSet};

use super::{Change, Delay, LinkFault, Variation};
use crate::host_limits::{self, Limits, Storage};
use crate::network::{Direction, HostId, LinkId, Network};
use crate::shape::{Loss, Shape};
use crate::units::Share;
use crate::{Problem, limits, topology};

/// How the links differ from their network. A plan checks a timeline with it, and a lab keeps one
/// and makes the kernel follow it.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// The shapes of the links that have been set, by side.
    set: BTreeMap<LinkId, [Shape; 2]>,
    pub cut: BTreeSet<LinkId>,
    pub down: BTreeSet<LinkId>,
    /// The hosts without power, whose links drop everything.
    pub crashed: BTreeSet<HostId>,
    pub limits: Limits,
    /// The delays that have ever been changed.
    pub moved_delays: BTreeSet<Delay>,
    pub variation: Variation,
}

impl Links {
    /// Takes a change into account, unless it is refused. `key` is where the change was written.
    pub fn apply(&mut self, network: &Network, key: &str, change: &Change) -> Result<(), Problem> {
        match *change {
            Change::Set(Direction { link, side }, ref settings) => {
                let old = self.as_set(network, link);
                let mut new = old;
                topology::change(key, settings, &mut new, side)?;
                for direction in Direction::both(link) {
                    limits::check_shape(network, direction, &new[direction.side])
                        .map_err(|error| Problem::at(key, error.0))?;
                }
                if new.map(|shape| shape.delay) != old.map(|shape| shape.delay) {
                    self.moved_delays.insert(Delay::Link(link));
                }
                self.set.insert(link, new);
            }
            Change::Link(fault, Direction { link, .. }) => match fault {
                LinkFault::Cut => drop(self.cut.insert(link)),
                LinkFault::Down => drop(self.down.insert(link)),
                LinkFault::Restore => drop((self.cut.remove(&link), self.down.remove(&link))),
            },
            Change::Power {
                ref hosts,
                is_on: true,
            } => self.crashed.retain(|it| !hosts.contains(it)),
            Change::Power {
                ref hosts,
                is_on: false,
            } => self.crashed.extend(hosts),
            Change::Limit(ref hosts, ref new) => {
                for &host in hosts {
                    let limits = self.limits.entry(host).or_default();
                    if let Some(line) = limits.lacks_for(new) {
                        let why = "was built without that limit";
                        return Err(host_limits::unprepared(why, network.name(host), line));
                    }
                    let sync = limits.storage.map(Storage::as_link);
                    limits.update(new);
                    if sync != limits.storage.map(Storage::as_link) {
                        self.moved_delays.insert(Delay::Sync(host));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A link's state, in the words of `skewlab status`.
    pub fn state(&self, link: LinkId) -> &'static str {
        match (self.down.contains(&link), self.cut.contains(&link)) {
            (true, _) => "down",
            (false, true) => "cut",
            (false, false) => "up",
        }
    }

    /// A direction's settings, whether or not the link is cut or down.
    ///
    /// A fault that treats packets one by one belongs here, because `skewlab status` shows this
    /// shape, and it decides whether the link may carry batches.
    pub fn shape(&self, network: &Network, direction: Direction) -> Shape {
        let shape = self.as_set(network, direction.link)[direction.side];
        self.variation.of(direction, shape)
    }

    /// What a direction does to packets. After each change, a lab gives this to its shaper.
    pub fn effective_shape(&self, network: &Network, direction: Direction) -> Shape {
        let mut shape = self.shape(network, direction);
        let ends = network.link(direction.link).ends;
        if self.cut.contains(&direction.link) || ends.iter().any(|it| self.crashed.contains(it)) {
            // netem lets a packet through that it both duplicates and loses.
            (shape.loss, shape.duplicate) = (Loss::Independent(Share(1.0)), Share(0.0));
        }
        shape
    }

    /// A host's disk, if it has one.
    pub fn storage(&self, host: HostId) -> Option<Storage> {
        Some(
            self.variation
                .of_storage(host, self.limits.get(&host)?.storage?),
        )
    }

    fn as_set(&self, network: &Network, link: LinkId) -> [Shape; 2] {
        *self.set.get(&link).unwrap_or(&network.link(link).shapes)
    }
}
