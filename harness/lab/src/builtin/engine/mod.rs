//! The packets in flight on every link, in the order in which they are due.

mod counting;
mod queueing;

use std::cmp::Ordering;
use std::collections::{BTreeSet, BinaryHeap};
use std::time::Duration;

use anyhow::Result;
use skewlab_net::network::{Direction, HostId, LinkId, Network, Role};

use self::counting::Drop;
use super::bottleneck::Bottleneck;
use super::frame::{Fingerprint, Frame};
use super::link::{Fate, Link, Times};
use super::port::{Arrival, Port};
use super::queue::Packet;
use crate::counters::Counters;
use crate::ends;
use crate::lateness::Lateness;
use crate::moment::Moment;
use crate::observer::Observer;
use crate::shaping::seed_for;
use crate::sieve::Sieve;

/// Beyond this, a flood is dropped and put down to the machine.
const MOST_BYTES_IN_FLIGHT: usize = 1 << 30;

/// A flood must not keep the shaper from delivering, or from hearing orders.
const MOST_FRAMES_AT_ONCE: usize = 256;

pub struct Engine {
    /// Links that deliver nothing more, so that their counts stand still.
    pub halted: BTreeSet<LinkId>,
    pub lateness: Lateness,
    pub observer: Option<Observer>,
    port: Port,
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
    last_delivery: Option<Delivery>,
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
    sieve: Sieve,
    /// The packets that the receiver did not take.
    refused: u64,
    counters: Counters,
    /// The frames taken from the rings.
    taken: u64,
    /// The sum over the delivered packets, in nanoseconds.
    time_on_link: u128,
}

struct Parcel {
    times: Times,
    /// Keeps the order of packets that are due together.
    number: u64,
    direction: Direction,
    /// For the rate.
    waited: Duration,
    packet: Packet,
}

/// A packet just handed to a host. A router forwards it before the call returns. It then enters its
/// next link at the time when it was due, so that lateness does not add up along a path.
struct Delivery {
    to: HostId,
    fingerprint: Option<Fingerprint>,
    due: Moment,
    late: Duration,
}

impl Engine {
    pub fn new(network: &Network, seed: u64, port: Port) -> Self {
        let lane = |direction| Lane {
            link: Link::new(*network.shape(direction), seed_for(seed, direction, 0)),
            bottleneck: None,
            alarm: None,
            sender: network.ends(direction).0,
            is_fed_by_links: matches!(
                network.host(network.ends(direction).0).role,
                Role::Router | Role::Switch
            ),
            has_carrier: true,
            sieve: Sieve::default(),
            refused: 0,
            counters: Counters::default(),
            taken: 0,
            time_on_link: 0,
        };
        let mut engine = Self {
            halted: BTreeSet::new(),
            lateness: Lateness::default(),
            observer: None,
            port,
            seed,
            lanes: network.directions().map(lane).collect(),
            in_flight: BinaryHeap::new(),
            alarms: BTreeSet::new(),
            origin: None,
            bytes_in_flight: 0,
            admitted: 0,
            last_delivery: None,
        };
        for direction in network.directions() {
            engine.renew_bottleneck(direction);
        }
        engine
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    pub fn next_due(&self) -> Option<Moment> {
        let due = self.in_flight.peek().map(|parcel| parcel.times.due);
        match self.alarms.first() {
            Some(&(alarm, _)) => Some(due.map_or(alarm, |due| due.min(alarm))),
            None => due,
        }
    }

    /// Takes frames off the wire, and says whether more are waiting.
    pub fn receive(&mut self) -> bool {
        for _ in 0..MOST_FRAMES_AT_ONCE {
            let Some(arrival) = self.port.receive() else {
                self.end_journey();
                return false;
            };
            self.accept(arrival);
        }
        true
    }

    fn accept(&mut self, arrival: Arrival) {
        let Arrival {
            interface,
            at,
            frame,
        } = arrival;
        let direction = ends::entering_at(interface).filter(|d| d.index() < self.lanes.len());
        let Some(direction) = direction else {
            return;
        };
        let lane = &mut self.lanes[direction.index()];
        lane.taken += 1;
        let is_forwarded = |last: &mut Delivery| {
            last.to == lane.sender
                && last
                    .fingerprint
                    .is_some_and(|f| Some(f) == frame.fingerprint())
        };
        let at = self
            .last_delivery
            .take_if(is_forwarded)
            .map_or(at, |last| last.due);
        if let Some(observer) = &mut self.observer {
            observer.enter(frame.seen(direction, at));
        }
        if !lane.has_carrier || !lane.sieve.passes(frame.ethernet()) {
            return self.count_drop(direction, Drop::Loss, frame.extent().packets);
        }
        if lane.link.duplicates() {
            self.admit(direction, at, frame.clone());
        }
        self.admit(direction, at, frame);
    }

    fn admit(&mut self, direction: Direction, arrival: Moment, frame: Frame) {
        let lane = &mut self.lanes[direction.index()];
        let extent = frame.extent();
        if self.bytes_in_flight > MOST_BYTES_IN_FLIGHT {
            return self.count_drop(direction, Drop::Host, extent.packets);
        }
        let fate = match lane.bottleneck {
            Some(_) => lane.link.mishap(arrival),
            None => lane.link.admit(arrival, extent.bytes as usize),
        };
        let mut packet = Packet {
            arrival,
            extent,
            frame,
        };
        match fate {
            Fate::Lost => self.count_drop(direction, Drop::Loss, extent.packets),
            Fate::BufferFull => {
                let cause = self.cause_of_overflow(direction, arrival);
                self.count_drop(direction, cause, extent.packets);
            }
            Fate::Passes { times, corruption } => {
                if let Some(choice) = corruption {
                    packet.frame.corrupt(choice);
                }
                self.bytes_in_flight += packet.frame.0.len();
                match times {
                    Some(times) => self.launch(direction, packet, times),
                    None => self.enqueue(direction, packet),
                }
            }
        }
    }

    /// Sets a packet that has its times on its way.
    fn launch(&mut self, direction: Direction, packet: Packet, times: Times) {
        let shape = self.lanes[direction.index()].link.shape();
        let sending = shape.time_to_send(packet.extent.bytes as usize);
        self.admitted += 1;
        self.in_flight.push(Parcel {
            times,
            number: self.admitted,
            direction,
            waited: (times.sent - packet.arrival).saturating_sub(sending),
            packet,
        });
    }

    /// Serves a queue or delivers a packet if that is due, and says whether it was.
    pub fn deliver(&mut self) -> Result<bool> {
        let now = Moment::now();
        if self.serve_next(now) {
            return Ok(true);
        }
        if self.next_due().is_none_or(|due| due > now) {
            return Ok(false);
        }
        let parcel = self.in_flight.pop().expect("a packet is due");
        self.bytes_in_flight -= parcel.packet.frame.0.len();
        if self.halted.contains(&parcel.direction.link) {
            return Ok(true);
        }
        self.end_journey();
        let was_taken = self
            .port
            .send(ends::exit(parcel.direction), &parcel.packet.frame)?;
        if was_taken {
            self.count_delivery(&parcel, now);
        } else {
            let packets = parcel.packet.extent.packets;
            self.count_drop(parcel.direction, Drop::Host, packets);
            self.lanes[parcel.direction.index()].refused += packets;
        }
        self.last_delivery = Some(Delivery {
            to: self.lanes[parcel.direction.reverse().index()].sender,
            fingerprint: parcel.packet.frame.fingerprint(),
            due: parcel.times.due,
            late: now - parcel.times.due,
        });
        self.port.recycle(parcel.packet.frame);
        Ok(true)
    }

    /// The last packet was not forwarded, so its lateness is that of its whole path.
    fn end_journey(&mut self) {
        if let Some(delivery) = self.last_delivery.take() {
            self.lateness.record(delivery.due, delivery.late);
        }
    }

    pub fn set_sieve(&mut self, direction: Direction, sieve: Sieve) {
        self.lanes[direction.index()].sieve = sieve;
    }

    pub fn set_carriers(&mut self, links: &[LinkId], up: bool) {
        for direction in links.iter().copied().flat_map(Direction::both) {
            if !up {
                self.write_off(direction);
            }
            self.lanes[direction.index()].has_carrier = up;
        }
    }

    /// Loses what is in flight. Gives the number of packets that the receiver has refused so far.
    pub fn write_off(&mut self, direction: Direction) -> u64 {
        self.serve(direction, Moment::now());
        let lost = self.withdraw(|parcel| parcel.direction == direction);
        let queued = self.renew_bottleneck(direction);
        for packet in lost.into_iter().map(|parcel| parcel.packet).chain(queued) {
            self.discard(direction, Drop::Loss, packet);
        }
        let lane = &mut self.lanes[direction.index()];
        lane.link.empty_buffer(Moment(0));
        lane.refused
    }

    fn withdraw(&mut self, chosen: impl Fn(&Parcel) -> bool) -> Vec<Parcel> {
        let (withdrawn, kept): (Vec<_>, Vec<_>) = self.in_flight.drain().partition(chosen);
        self.in_flight = kept.into();
        withdrawn
    }

    pub fn restart(&mut self) {
        self.in_flight.clear();
        self.bytes_in_flight = 0;
        self.last_delivery = None;
        self.lateness = Lateness::default();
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
