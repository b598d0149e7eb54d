//! A requester under `scm` and `scm-raw`, which asks every CN itself.

use std::sync::Arc;

use skewlab_contract::{Cluster, CnId, Granularity, Purpose, Ticket, Timers};

use super::collection::Collection;
use super::pending::Pending;
use crate::protocol::content::LastStamps;
use crate::protocol::context::Context;
use crate::protocol::message::views::{Collect, Delivery, Outcome, Part};
use crate::protocol::outbox::Output;
use crate::protocol::standing::Roster;
use crate::protocol::time::Instant;

pub struct Baseline {
    cluster: Arc<Cluster>,
    roster: Roster,
    pending: Pending<Gathering>,
}

/// One attempt at a request. A change of roster begins another.
struct Gathering {
    ticket: Ticket,
    attempt: u32,
    collection: Collection,
}

impl Gathering {
    fn begin(
        cx: &mut Context,
        ticket: Ticket,
        attempt: u32,
        granularity: Granularity,
        roster: &Roster,
    ) -> Self {
        let purpose = Purpose::Request {
            requester: cx.me,
            ticket,
            attempt,
        };
        let collection = Collection::new(Collect {
            purpose,
            granularity,
            roster: roster.clone(),
        });
        collection.ask(cx.out, attempt > 0);
        Self {
            ticket,
            attempt,
            collection,
        }
    }
}

impl Baseline {
    pub fn new(cluster: Arc<Cluster>, timers: Timers) -> Self {
        let roster = Roster::first(cluster.cns.len());
        Self {
            pending: Pending::new(timers.qt, timers.resend(), 2 * (cluster.cns.len() - 1)),
            cluster,
            roster,
        }
    }

    pub fn request(&mut self, cx: &mut Context, ticket: Ticket, granularity: Granularity) {
        if !self.pending.admits(cx, ticket) {
            return;
        }
        let gathering = Gathering::begin(cx, ticket, 0, granularity, &self.roster);
        self.pending.insert(cx.now, ticket, gathering);
    }

    /// The request that still waits for parts of this purpose.
    fn waiting(&mut self, purpose: Purpose) -> Option<&mut Gathering> {
        let Purpose::Request { ticket, .. } = purpose else {
            return None;
        };
        self.pending
            .get_mut(ticket)
            .filter(|gathering| gathering.collection.order.purpose == purpose)
    }

    /// Does the work on the records that their owner does under `scm`.
    pub fn build(&mut self, purpose: Purpose, raw: Part) -> Option<Part> {
        let granularity = self.waiting(purpose)?.collection.order.granularity;
        let routers = raw
            .routers
            .iter()
            .map(|router| router.project(granularity))
            .collect();
        Some(Part { routers, ..raw })
    }

    pub fn part(
        &mut self,
        cx: &mut Context,
        from: CnId,
        purpose: Purpose,
        part: Part,
        stamps: &mut LastStamps,
    ) {
        let Some(gathering) = self.waiting(purpose) else {
            return;
        };
        gathering.collection.add(from, part);
        let ticket = gathering.ticket;
        if gathering.collection.is_complete()
            && let Some(Gathering {
                collection,
                attempt,
                ..
            }) = self.pending.answered(cx.now, ticket)
        {
            let outcome = match collection.merge(&self.cluster) {
                Ok(view) => Outcome::View(Delivery {
                    view: stamps.complete(view),
                    provenance: None,
                    attempt,
                }),
                Err(reason) => Outcome::Failed(reason),
            };
            cx.out.push(Output::Answered { ticket, outcome });
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.pending.deadline()
    }

    pub fn advance(&mut self, cx: &mut Context, roster: &Roster) {
        self.pending
            .advance(cx, |cx, gathering| gathering.collection.ask(cx.out, true));
        if roster.id > self.roster.id {
            self.roster = roster.clone();
            for old in self.pending.values_mut() {
                let granularity = old.collection.order.granularity;
                *old = Gathering::begin(cx, old.ticket, old.attempt + 1, granularity, roster);
            }
        }
    }
}
