//! The packets in flight on every link, in the order in which they are due.

mod admission;
mod counting;
mod delivery;
mod helper;
mod queueing;

use std::cmp::Ordering;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use skewlab_net::network::{Direction, HostId, LinkId, Network, Role};

use self::counting::Drop;
use self::delivery::Delivery;
pub use self::helper::Helper;
use self::helper::Share;
use super::bottleneck::Bottleneck;
use super::link::{Link, Times};
use super::meter::Meter;
use super::port::Port;
use super::queue::Packet;
use crate::observe::Observer;
use crate::observe::counters::Counters;
use crate::shaper::lateness::Lateness;
use crate::shaper::seed_for;
use crate::sys::moment::Moment;
use crate::sys::packet::filter::Filter;

/// A flood must not keep the shaper from delivering, or from hearing orders.
const MOST_FRAMES_AT_ONCE: usize = 256;

pub struct Engine {
    /// Links that deliver nothing more, so that their counts stand still.
    pub halted: BTreeSet<LinkId>,
    lateness: Lateness,
    pub observer: Option<Observer>,
    /// Whether a link has ever had a delay, and one so short that a wake-up can outlast it.
    pub has_short_links: bool,
    pub meter: Meter,
    pub port: Port,
    seed: u64,
    lanes: Vec<Lane>,
    in_flight: BinaryHeap<Parcel>,
    /// When each lane whose queue holds packets must next be served.
    alarms: BTreeSet<(Moment, Direction)>,
    /// When the traces start.
    origin: Option<Moment>,
    /// With those in queues.
    bytes_in_flight: usize,
    admitted: u64,
    /// Empty between deliveries. It spares each an allocation.
    leaving: [Share; 2],
    helper: Option<Helper>,
    /// The least that any shape has allowed.
    together: Duration,
    /// By host, the largest frame that all links out of it have always allowed.
    narrowest: Vec<usize>,
    deliveries: VecDeque<Delivery>,
}

/// One direction of a link.
struct Lane {
    link: Link,
    /// It takes the place of the link's own buffer and rate.
    bottleneck: Option<Box<Bottleneck>>,
    alarm: Option<Moment>,
    sender: HostId,
    is_fed_by_links: bool,
    has_carrier: bool,
    filter: Filter,
    /// The packets that the receiver did not take.
    refused: u64,
    counters: Counters,
    /// The frames taken from the rings.
    taken: u64,
    /// The sum over the delivered packets, in nanoseconds.
    time_on_link: u128,
}

pub struct Parcel {
    /// Of its last segment.
    times: Times,
    /// How much sooner the first is due.
    spread: Duration,
    /// Keeps the order of packets that are due together.
    number: u64,
    direction: Direction,
    /// The sum of its segments' waits for the rate.
    waited: Duration,
    packet: Packet,
}

impl Engine {
    pub fn new(network: &Network, seed: u64, port: Port, helper: Option<Helper>) -> Self {
        let lane = |direction| Lane {
            link: Link::new(*network.shape(direction), seed_for(seed, direction, 0)),
            bottleneck: None,
            alarm: None,
            sender: network.ends(direction).0,
            is_fed_by_links: network.host(network.ends(direction).0).role != Role::Host,
            has_carrier: true,
            filter: Filter::default(),
            refused: 0,
            counters: Counters::default(),
            taken: 0,
            time_on_link: 0,
        };
        let mut engine = Self {
            halted: BTreeSet::new(),
            lateness: Lateness::default(),
            observer: None,
            meter: Meter::new(Moment::now()),
            port,
            seed,
            lanes: network.directions().map(lane).collect(),
            in_flight: BinaryHeap::new(),
            alarms: BTreeSet::new(),
            origin: None,
            bytes_in_flight: 0,
            admitted: 0,
            leaving: Default::default(),
            helper,
            together: Duration::MAX,
            narrowest: vec![usize::MAX; network.hosts.len()],
            has_short_links: false,
            deliveries: VecDeque::new(),
        };
        for direction in network.directions() {
            engine.renew_bottleneck(direction);
            engine.allow_for(direction, network.shape(direction));
        }
        engine
    }

    pub fn lateness(&mut self) -> Result<Lateness> {
        self.meter.close(Moment::now(), self.port.overflowed()?);
        let mut lateness = self.lateness.clone();
        lateness.load = self.meter.peak;
        Ok(lateness)
    }

    pub fn next_due(&self) -> Option<Moment> {
        let due = self.in_flight.peek().map(|parcel| parcel.times.due);
        let alarm = self.alarms.first().map(|&(alarm, _)| alarm);
        due.into_iter().chain(alarm).min()
    }

    /// Takes frames off the wire. If more are waiting, it gives the time at which the last one came.
    pub fn receive(&mut self) -> Option<Moment> {
        let mut reached = None;
        for _ in 0..MOST_FRAMES_AT_ONCE {
            let Some(arrival) = self.port.receive() else {
                self.end_journeys();
                return None;
            };
            reached = Some(arrival.at);
            self.accept(arrival);
        }
        reached
    }

    pub fn set_filter(&mut self, direction: Direction, filter: Filter) {
        self.lanes[direction.index()].filter = filter;
    }

    pub fn set_carriers(&mut self, links: &[LinkId], up: bool) {
        for direction in links.iter().copied().flat_map(Direction::both) {
            if !up {
                self.write_off(direction);
            }
            self.lanes[direction.index()].has_carrier = up;
        }
    }

    /// Loses what is in flight.
    pub fn write_off(&mut self, direction: Direction) {
        self.serve(direction, Moment::now());
        let lost = self.withdraw(|parcel| parcel.direction == direction);
        let queued = self.renew_bottleneck(direction);
        for packet in lost.into_iter().map(|parcel| parcel.packet).chain(queued) {
            self.discard(direction, Drop::Loss, packet);
        }
        self.lanes[direction.index()].link.empty_buffer(Moment(0));
    }

    pub fn refused(&self, direction: Direction) -> u64 {
        self.lanes[direction.index()].refused
    }

    fn withdraw(&mut self, chosen: impl Fn(&Parcel) -> bool) -> Vec<Parcel> {
        let (withdrawn, kept): (Vec<_>, Vec<_>) = self.in_flight.drain().partition(chosen);
        self.in_flight = kept.into();
        withdrawn
    }

    pub fn restart(&mut self) {
        self.in_flight.clear();
        self.bytes_in_flight = 0;
        self.deliveries.clear();
        self.lateness = Lateness::default();
        self.meter = Meter::new(Moment::now());
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let seed = seed_for(self.seed, Direction::from_index(index), 0);
            lane.link = Link::new(*lane.link.shape(), seed);
            lane.counters = Counters::default();
            lane.link.origin = self.origin;
            (lane.time_on_link, lane.refused) = (0, 0);
        }
        for index in 0..self.lanes.len() {
            self.renew_bottleneck(Direction::from_index(index));
        }
    }
}

impl Ord for Parcel {
    /// The greatest is the one to deliver first.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.times.due, other.number).cmp(&(self.times.due, self.number))
    }
}

impl PartialOrd for Parcel {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Parcel {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Parcel {}
