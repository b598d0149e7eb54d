//! One CN of the model: the real [`Election`], driven as a node drives it, with its disk.

use std::mem::take;

use skewlab_contract::{CnConfig, CnId, Epoch, Fact, Peer, Role};

use super::ticks::{Draws, TICK, Tick, ticks};
use crate::protocol::durable::Durable;
use crate::protocol::election::Election;
use crate::protocol::message::{self, election::Message};
use crate::protocol::outbox::{Outbox, Outgoing, Output};
use crate::protocol::standing::{Standing, Status};
use crate::protocol::time::Instant;

/// A message on its way.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Letter {
    pub from: CnId,
    pub to: CnId,
    pub epoch: Epoch,
    pub message: Message,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Host {
    election: Election<Draws>,
    pub stored: Durable,
    /// Each run's clock starts at zero, so an echo from the last run can pass for one of this.
    started: Tick,
    /// As in a trial's records, it is over once the CN takes another role.
    lease_until: Tick,
    /// A running lease has been extended.
    pub renewed: bool,
    /// A bit for each epoch in which this CN was the PCN, in any of its runs.
    pub reigns: u32,
}

/// One way in which a step can end.
pub struct Outcome {
    pub host: Host,
    pub sent: Vec<Letter>,
}

impl Host {
    pub fn start(config: &CnConfig, stored: Durable, now: Tick) -> Self {
        let stored = Durable {
            incarnation: stored.incarnation + 1,
            ..stored
        };
        Self {
            election: Election::with_jitter(config, stored, Instant(0), Draws::default()),
            stored,
            started: now,
            lease_until: 0,
            renewed: false,
            reigns: 0,
        }
    }

    pub fn restart(&self, config: &CnConfig, now: Tick) -> Self {
        Self {
            reigns: self.reigns,
            ..Self::start(config, self.stored, now)
        }
    }

    pub fn standing(&self) -> &Standing {
        self.election.standing()
    }

    pub fn holds_lease(&self, now: Tick) -> bool {
        now < self.lease_until
    }

    /// Every outcome of taking `letter`, or of waking with none: one for each draw of the random
    /// waits, and one for each crash just before a write to the disk.
    pub fn step(
        &self,
        config: &CnConfig,
        status: Status,
        now: Tick,
        letter: Option<&Letter>,
    ) -> Vec<Outcome> {
        let clock = Instant(0) + TICK * (now - self.started).into();
        let mut outcomes = Vec::new();
        let mut next = Some(Draws::default());
        while let Some(draws) = next {
            let mut host = self.clone();
            // An outbox takes the epoch of its messages from the last write.
            let mut out = Outbox::new(Peer::Cn(config.id));
            out.persist(self.stored);
            out.take();

            // The order of `Node::step`.
            let election = &mut host.election;
            election.jitter = draws;
            election.advance(clock, status, &mut out);
            if let Some(letter) = letter {
                election.observe(clock, letter.epoch, &mut out);
                let sender = (letter.from, letter.epoch);
                election.receive(clock, status, sender, letter.message.clone(), &mut out);
            }
            next = take(&mut election.jitter).next();

            let mut sent = Vec::new();
            for output in out.take() {
                if let Output::Persist(_) = output {
                    outcomes.push(Outcome {
                        host: host.restart(config, now),
                        sent: sent.clone(),
                    });
                }
                sent.extend(host.carry_out(config.id, output));
            }
            // Whatever it has recorded, a CN that says it serves is taken at its word.
            if host.standing().serving {
                host.lease_until = host.lease_until.max(now + 1);
            }
            outcomes.push(Outcome { host, sent });
        }
        outcomes
    }

    fn carry_out(&mut self, me: CnId, output: Output) -> Option<Letter> {
        match output {
            Output::Send(Outgoing {
                to: Peer::Cn(to),
                ref packet,
                ..
            }) if let message::Message::Election(message) = &packet.message => {
                return Some(Letter {
                    from: me,
                    to,
                    epoch: packet.epoch,
                    message: message.clone(),
                });
            }
            Output::Persist(durable) => self.stored = durable,
            Output::Lease { until, .. } => {
                self.renewed |= self.lease_until > 0;
                self.lease_until = self.started + ticks(until - Instant(0));
            }
            Output::Record(Fact::Role { role, epoch, .. }) => match role {
                Role::Pcn => self.reigns |= 1 << epoch.0,
                Role::Scn | Role::Electing => self.lease_until = 0,
            },
            other => panic!("the model does not know the output {other:?}"),
        }
        None
    }
}
