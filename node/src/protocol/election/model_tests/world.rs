//! A state of the model: three CNs, and the messages between them.

use skewlab_contract::CnId;

use super::host::{Host, Letter};
use super::memo::Known;
use super::ticks::Tick;

/// The most that any bound may keep in flight.
pub const ROOM: usize = 3;

#[derive(Clone, Copy, PartialEq, Hash)]
pub struct World {
    pub now: Tick,
    pub hosts: [Known<Host>; 3],
    /// In the order of their numbers, so that the order of sending tells no two states apart.
    flight: [Option<Known<Letter>>; ROOM],
    pub restarted: bool,
    /// The CN that restarted was the PCN's only voter, and the lease was running.
    pub restarted_under_lease: bool,
}

impl World {
    pub fn new(hosts: [Known<Host>; 3], now: Tick) -> Self {
        Self {
            now,
            hosts,
            flight: [None; ROOM],
            restarted: false,
            restarted_under_lease: false,
        }
    }

    pub fn at(self, now: Tick) -> Self {
        Self { now, ..self }
    }

    pub fn letters(&self) -> impl Iterator<Item = Known<Letter>> {
        self.flight.into_iter().flatten()
    }

    pub fn in_flight(&self) -> usize {
        self.flight.partition_point(Option::is_some)
    }

    pub fn post(&mut self, letter: Known<Letter>) {
        let mut at = self.in_flight();
        while at > 0 && self.flight[at - 1].is_some_and(|it| it.number() > letter.number()) {
            self.flight[at] = self.flight[at - 1];
            at -= 1;
        }
        self.flight[at] = Some(letter);
    }

    pub fn without_letter(mut self, at: usize) -> Self {
        self.flight.copy_within(at + 1.., at);
        self.flight[ROOM - 1] = None;
        self
    }

    /// Whether `voter` chose a PCN whose lease runs, and the third CN has not heard of that epoch.
    pub fn lease_rests_on(&self, voter: CnId) -> bool {
        let stored = self.hosts[voter.index()].stored;
        stored.voted_for.is_some_and(|pcn| {
            let informed = self
                .hosts
                .iter()
                .filter(|it| it.stored.epoch >= stored.epoch);
            pcn != voter && self.hosts[pcn.index()].holds_lease(self.now) && informed.count() == 2
        })
    }
}
