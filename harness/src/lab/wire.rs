//! The namespace in the middle of every link, where packets are shaped and counted.
//!
//! A link is two veth pairs that meet here. So hosts can neither see nor change the shaping, and a
//! sender learns of a drop only as it would on a real network.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;

use super::builtin::Builtin;
use super::hosts::Hosts;
use super::interface::{Interface, LOOPBACK, Status};
use super::lateness::Lateness;
use super::namespace::Namespace;
use super::netem::Netem;
use super::netlink::Netlink;
use super::{Shaper, settings};
use crate::plan::network::{Direction, LinkId, Network};
use crate::plan::shape::Shape;

/// Above every index in a host: the kernel is slow to report a carrier if both ends share one.
const FIRST_INDEX: u32 = 100_000;

/// The hosts' interfaces enforce each link's MTU.
pub const WIRE_MTU: u32 = 65_535;

/// What one direction of a link has done with its packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Delivered, duplicates among them.
    pub packets: u64,
    /// Of whole frames: the IP length plus 14.
    pub bytes: u64,
    /// Dropped as the scenario asked: by `loss`, a cut, a partition or a link that was down.
    pub dropped_loss: u64,
    /// Dropped because the rate's buffer was full.
    pub dropped_queue: u64,
    /// Dropped by the machine of its own accord.
    pub dropped_host: u64,
    /// The mean time that packets spent on the link, where the shaper can tell.
    pub achieved_delay: Option<Duration>,
}

/// For each direction, the sender's address and the destinations that it may not reach.
pub type Blocks = HashMap<Direction, (Ipv4Addr, BTreeSet<Ipv4Addr>)>;

/// What the two shapers have in common.
pub trait Shaping {
    /// Takes the links on, once their interfaces exist.
    fn attach(&mut self) -> Result<()>;
    fn set_shape(&mut self, direction: Direction, shape: Shape) -> Result<()>;
    /// Replaces the blocks.
    fn set_blocks(&mut self, blocks: Blocks) -> Result<()>;
    /// Takes the carrier away, and with it the packets in flight, or gives it back.
    fn set_carrier(&mut self, link: LinkId, up: bool) -> Result<()>;
    /// By direction, apart from the packets that the wire's interfaces refused to take.
    fn counters(&mut self, interfaces: &HashMap<u32, Status>) -> Result<Vec<Counters>>;
    /// Forgets the counts and the lateness so far, and starts the random sequences again.
    fn restart(&mut self) -> Result<()>;
    fn lateness(&mut self) -> Result<Lateness>;
    /// Why the links are not shaped as they should be, if they are not.
    fn defect(&mut self) -> Result<Option<String>>;
    /// Delivers nothing more on these links.
    fn halt(&mut self, links: &[LinkId]) -> Result<()>;
    /// Brings about the defect that this shaper can have.
    fn sabotage(&mut self) -> Result<()>;
}

pub struct Wire {
    pub shaping: Box<dyn Shaping>,
    pub namespace: Namespace,
    netlink: Netlink,
    refusals: Vec<Refusals>,
}

/// Sorts the packets that a direction's entry has refused by their cause.
#[derive(Clone, Copy, Default)]
struct Refusals {
    /// The kernel's count when they were last sorted.
    sorted: u64,
    is_down: bool,
    while_down: u64,
    while_up: u64,
}

/// The index of the wire's interface at which a direction comes in, and its reverse goes out.
pub fn entry(direction: Direction) -> u32 {
    FIRST_INDEX + direction.index() as u32
}

pub fn exit(direction: Direction) -> u32 {
    entry(direction.reverse())
}

pub fn entering_at(interface: u32) -> Option<Direction> {
    Some(Direction::from_index(
        interface.checked_sub(FIRST_INDEX)? as usize
    ))
}

/// A seed of its own for each random sequence.
pub fn seed_for(seed: u64, direction: Direction, sequence: u64) -> u64 {
    use rand::{Rng, SeedableRng};
    let mut source = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    source.set_stream(sequence << 32 | direction.index() as u64);
    source.next_u64()
}

impl Wire {
    /// A wire without links. `tapped` says whether a capture will listen on it.
    pub fn new(network: &Network, shaper: Shaper, seed: u64, tapped: bool) -> Result<Self> {
        let namespace = Namespace::create(settings::silence_ipv6)?;
        let mut netlink = namespace.enter(Netlink::open)??;
        netlink.execute([Interface::at(LOOPBACK).up(true).change()])?;
        let shaping = namespace.enter(|| -> Result<Box<dyn Shaping>> {
            Ok(match shaper {
                Shaper::Netem => Box::new(Netem::new(network, seed)?),
                Shaper::Builtin => Box::new(Builtin::start(network, seed, tapped)?),
            })
        })??;
        Ok(Self {
            shaping,
            namespace,
            netlink,
            refusals: vec![Refusals::default(); 2 * network.links.len()],
        })
    }

    /// Makes every link, with the hosts' ends still down.
    pub fn connect(&mut self, hosts: &Hosts, shaper: Shaper) -> Result<()> {
        self.netlink
            .execute(hosts.network.directions().map(|direction| {
                Interface::end(
                    entry(direction),
                    format!("w{}", direction.index()),
                    WIRE_MTU,
                )
                // A qdisc is far quicker to add while its interface is down.
                .up(shaper == Shaper::Builtin)
                .create_veth(hosts.interface(direction))
            }))?;
        self.shaping.attach()
    }

    /// Waits until the kernel lets the links' qdiscs send.
    pub fn await_running(&mut self, directions: impl Iterator<Item = Direction>) -> Result<()> {
        super::interface::await_running(&mut self.netlink, directions.map(entry))
    }

    pub fn set_carrier(&mut self, link: LinkId, up: bool) -> Result<()> {
        if up {
            self.shaping.set_carrier(link, true)?;
            self.await_running(Direction::both(link).into_iter())?;
        }
        for direction in Direction::both(link) {
            let refusals = &mut self.refusals[direction.index()];
            refusals.sort(Status::of(&mut self.netlink, entry(direction))?);
            refusals.is_down = !up;
        }
        if up {
            Ok(())
        } else {
            self.shaping.set_carrier(link, false)
        }
    }

    /// Stops the links for good, so that their counts stand still.
    pub fn halt(&mut self, links: &[LinkId]) -> Result<()> {
        self.counters()?;
        for direction in links.iter().copied().flat_map(Direction::both) {
            self.refusals[direction.index()].is_down = true;
        }
        self.shaping.halt(links)
    }

    pub fn counters(&mut self) -> Result<Vec<Counters>> {
        let interfaces = Status::of_all(&mut self.netlink)?;
        let mut all = self.shaping.counters(&interfaces)?;
        for (index, (counters, refusals)) in all.iter_mut().zip(&mut self.refusals).enumerate() {
            if let Some(&status) = interfaces.get(&entry(Direction::from_index(index))) {
                refusals.sort(status);
            }
            counters.dropped_loss += refusals.while_down;
            counters.dropped_host += refusals.while_up;
        }
        Ok(all)
    }
}

impl Refusals {
    fn sort(&mut self, status: Status) {
        let new = status.receive_drops.saturating_sub(self.sorted);
        self.sorted = status.receive_drops;
        if self.is_down {
            self.while_down += new;
        } else {
            self.while_up += new;
        }
    }
}
