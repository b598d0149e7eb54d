//! What every part of the machine reads and writes during one input.

use std::time::Duration;

use skewlab_contract::{CnConfig, CnId, Fact, JobFact, JobSettings};

use crate::protocol::context::Context;
use crate::protocol::message::jobs::Message;
use crate::protocol::outbox::Outbox;
use crate::protocol::round_trips::RoundTrips;
use crate::protocol::standing::Roster;
use crate::protocol::time::Instant;

pub struct Setup {
    pub me: CnId,
    pub incarnation: u64,
    pub settings: JobSettings,
    cluster_size: usize,
    /// How long an answer may take before the question is asked again.
    pub resend: Duration,
    /// How long a peer may make no progress before it is given up on.
    pub patience: Duration,
}

impl Setup {
    pub fn new(config: &CnConfig, incarnation: u64) -> Option<Self> {
        // T1 exceeds every round trip, even on links that events will slow. A large transfer needs
        // a second one for slow start.
        let resend = (config.timers.t1 * 2).max(Duration::from_millis(200));
        Some(Self {
            me: config.id,
            incarnation,
            settings: config.jobs.clone()?,
            cluster_size: config.cluster.cns.len(),
            resend,
            patience: resend * 4,
        })
    }

    pub fn cns(&self) -> impl Iterator<Item = CnId> + use<> {
        (0..self.cluster_size as u16).map(CnId)
    }

    pub fn majority(&self) -> usize {
        self.cluster_size / 2 + 1
    }

    pub fn speed(&self, cn: CnId) -> f64 {
        self.settings.speeds[cn.index()]
    }
}

pub struct Step<'a> {
    pub now: Instant,
    pub setup: &'a Setup,
    pub pcn: Option<CnId>,
    pub roster: &'a Roster,
    round_trips: &'a RoundTrips,
    pub out: &'a mut Outbox,
}

impl<'a> Step<'a> {
    pub fn of(cx: &'a mut Context, setup: &'a Setup) -> Self {
        Self {
            now: cx.now,
            setup,
            pcn: cx.standing.pcn,
            roster: &cx.standing.roster,
            round_trips: cx.round_trips,
            out: cx.out,
        }
    }

    pub fn is_pcn(&self) -> bool {
        self.pcn == Some(self.setup.me)
    }

    /// One way, as measured.
    pub fn delay(&self, peer: CnId) -> Duration {
        self.round_trips.one_way(self.setup.me, peer)
    }

    pub fn send(&mut self, to: CnId, message: Message) {
        self.out.send(to, message);
    }

    pub fn resend(&mut self, to: CnId, message: Message) {
        self.out.resend(to, message);
    }

    pub fn fact(&mut self, fact: JobFact) {
        self.out.record(Fact::Job(fact));
    }
}
