//! A router's agent: it stamps each state that it sees, and reports it to the router's owner.

use std::net::IpAddr;
use std::time::Duration;

use skewlab_contract::{AgentConfig, CnId, Epoch, Peer, Stamp};

use super::message::{Message, Packet};
use super::outbox::Outgoing;
use super::report::{self, Claim, Records, RouterState};
use super::time::Instant;

pub struct Agent {
    heartbeat: Duration,
    cns: Vec<IpAddr>,
    owner: CnId,
    claim: Claim,
    stamp: Stamp,
    records: Records,
    /// The present state has not been sent.
    is_held: bool,
    next_heartbeat: Instant,
    outgoing: Vec<Outgoing>,
}

impl Agent {
    /// `incarnation` must be higher than that of any earlier agent on this router.
    pub fn new(config: &AgentConfig, incarnation: u64, state: &RouterState, now: Instant) -> Self {
        let mut agent = Self {
            heartbeat: config.timers.heartbeat(),
            cns: config.cns.clone(),
            owner: config.home,
            claim: Claim::FIRST,
            stamp: Stamp {
                incarnation,
                sequence: 1,
            },
            records: state.into(),
            is_held: false,
            next_heartbeat: now,
            outgoing: Vec::new(),
        };
        agent.report(now, false);
        agent
    }

    /// Takes the state that the kernel shows now, changed or not.
    pub fn observe(&mut self, now: Instant, state: &RouterState) {
        let records = Records::from(state);
        if records != self.records {
            (self.records, self.is_held) = (records, true);
            self.stamp.sequence += 1;
        }
        // Sent into a dead link, the report would be lost, and wait for TCP to notice. It is sooner
        // there if it waits for the new route. If none comes, the heartbeat's stamp tells of it.
        let owner = self.cns.get(self.owner.index());
        if self.is_held && !owner.is_some_and(|&owner| state.leads_into_a_dead_link(owner)) {
            self.report(now, false);
        }
    }

    pub fn receive(&mut self, now: Instant, from: Peer, packet: Packet) {
        if let (Peer::Cn(cn), Message::Report(report::Message::Claim(claim))) =
            (from, packet.message)
            && claim >= self.claim
        {
            let repeated = claim == self.claim;
            self.owner = cn;
            self.claim = claim;
            self.report(now, repeated);
        }
    }

    pub fn deadline(&self) -> Instant {
        self.next_heartbeat
    }

    pub fn advance(&mut self, now: Instant) {
        if now >= self.next_heartbeat {
            let (claim, stamp) = (self.claim, self.stamp);
            self.send(now, report::Message::Alive { claim, stamp }, false);
        }
    }

    pub fn take_outgoing(&mut self) -> Vec<Outgoing> {
        std::mem::take(&mut self.outgoing)
    }

    fn report(&mut self, now: Instant, resend: bool) {
        self.is_held = false;
        let state = report::Message::State {
            claim: self.claim,
            stamp: self.stamp,
            records: self.records.clone(),
        };
        self.send(now, state, resend);
    }

    fn send(&mut self, now: Instant, message: report::Message, resend: bool) {
        // An agent takes no part in elections, so it has no epoch to tell of.
        let packet = Packet {
            epoch: Epoch::default(),
            message: message.into(),
        };
        self.outgoing.push(Outgoing {
            to: Peer::Cn(self.owner),
            packet,
            resend,
        });
        self.next_heartbeat = now + self.heartbeat;
    }
}
