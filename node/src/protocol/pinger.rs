//! Measures the round trip to every live CN, for as long as a scheduler needs it.
//!
//! Queues and stalls only ever lengthen a sample, so a round trip is the least of the last few.
//! No two of those overlap in time, so one stall spoils one of them, however long it lasts.

use std::collections::VecDeque;
use std::time::Duration;

use skewlab_contract::{Class, CnId};

use super::message::ping::{Message, Ping};
use super::outbox::Outbox;
use super::round_trips::{RoundTrips, Row};
use super::standing::Roster;
use super::time::Instant;

/// Between two pings to one CN.
const INTERVAL: Duration = Duration::from_secs(1);

/// Between any two pings. In a large cluster it stretches the interval, which bounds each CN's work.
const LEAST_GAP: Duration = Duration::from_millis(25);

/// The samples that count. A longer delay shows once it is in all of them.
const WINDOW: usize = 3;

/// The first sample may include the wait for a connection, or for the other CN's start.
const TRUSTED_FROM: usize = 2;

pub struct Pinger {
    me: CnId,
    incarnation: u64,
    /// By [`CnId`].
    paths: Vec<Path>,
    known: RoundTrips,
    has_news: bool,
    rota: Option<Rota>,
}

/// CNs are pinged in turn, so that no ping waits behind the others.
struct Rota {
    class: Class,
    next: CnId,
    due: Instant,
}

#[derive(Clone, Default)]
struct Path {
    samples: VecDeque<Duration>,
    last_ended: Instant,
}

impl Pinger {
    pub fn new(me: CnId, incarnation: u64, cns: usize) -> Self {
        Self {
            me,
            incarnation,
            paths: vec![Path::default(); cns],
            known: RoundTrips::unknown(me, cns),
            has_news: false,
            rota: None,
        }
    }

    pub fn round_trips(&self) -> &RoundTrips {
        &self.known
    }

    /// The round trips, if they may have changed since this was last asked.
    pub fn take_news(&mut self) -> Option<&RoundTrips> {
        std::mem::take(&mut self.has_news).then_some(&self.known)
    }

    pub fn knows_own_paths(&self, roster: &Roster) -> bool {
        let is_known = |cn: &CnId| self.paths[cn.index()].samples.len() >= TRUSTED_FROM;
        roster.live.iter().all(|cn| *cn == self.me || is_known(cn))
    }

    pub fn knows_all_paths(&self, roster: &Roster) -> bool {
        let live = || roster.live.iter().copied();
        live().all(|a| live().all(|b| self.known.measured(a, b).is_some()))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.rota.as_ref().map(|rota| rota.due)
    }

    /// `wanted` is the class of a protocol that needs round trips now. Without one nothing is sent.
    pub fn advance(
        &mut self,
        now: Instant,
        wanted: Option<Class>,
        roster: &Roster,
        out: &mut Outbox,
    ) {
        let cns = self.paths.len() as u16;
        let Some(class) = wanted.filter(|_| cns > 1) else {
            if self.rota.is_some() {
                // By the time that they are wanted again, they may be wrong.
                *self = Self::new(self.me, self.incarnation, cns.into());
                self.has_news = true;
            }
            return;
        };
        let after = |cn: CnId| CnId((cn.0 + 1) % cns);
        let (turn, next) = match &self.rota {
            Some(rota) if now < rota.due => return,
            Some(rota) => (Some(rota.next), after(rota.next)),
            None => (None, after(self.me)),
        };
        let due = now + (INTERVAL / cns.into()).max(LEAST_GAP);
        self.rota = Some(Rota { class, next, due });
        // At first all are asked at once, because a decision may be near.
        for &cn in roster.live.iter() {
            if cn != self.me && turn.is_none_or(|turn| turn == cn) {
                self.ping(now, cn, out);
            }
        }
    }

    pub fn receive(&mut self, now: Instant, from: CnId, message: Message, out: &mut Outbox) {
        match message {
            Message::Ping(ping) => out.send(from, Message::Pong(ping, self.row(TRUSTED_FROM))),
            Message::Pong(ping, row) => {
                let path = &mut self.paths[from.index()];
                let is_awaited = self.rota.is_some() && ping.incarnation == self.incarnation;
                if !is_awaited || ping.sent < path.last_ended {
                    return;
                }
                if path.samples.len() == WINDOW {
                    path.samples.pop_front();
                }
                path.samples.push_back(now - ping.sent);
                path.last_ended = now;
                if path.samples.len() < WINDOW {
                    self.ping(now, from, out);
                }
                self.known.set_row(from, row);
                self.known.set_row(self.me, self.row(1));
                self.has_news = true;
            }
        }
    }

    fn ping(&self, sent: Instant, to: CnId, out: &mut Outbox) {
        if let Some(Rota { class, .. }) = self.rota {
            let ping = Ping {
                class,
                incarnation: self.incarnation,
                sent,
            };
            out.send(to, Message::Ping(ping));
        }
    }

    /// The round trip of each path that has so many samples.
    fn row(&self, samples: usize) -> Row {
        let least = |path: &Path| {
            let least = path.samples.iter().min().copied();
            least.filter(|_| path.samples.len() >= samples)
        };
        self.paths.iter().map(least).collect()
    }
}
