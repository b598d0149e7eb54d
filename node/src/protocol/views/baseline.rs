//! A requester under `scm` and `scm-raw`, which asks every CN itself.

use std::sync::Arc;

use super::collection::Collection;
use super::content::{LastStamps, RawRouter};
use super::message::{Collect, Part};
use super::pending::Pending;
use super::{Delivery, Outcome};
use crate::contract::{Cluster, Granularity, Purpose, Ticket, Timers};
use crate::protocol::ids::CnId;
use crate::protocol::outbox::Output;
use crate::protocol::standing::{Context, Roster};
use crate::protocol::time::Instant;

pub struct Baseline {
    cluster: Arc<Cluster>,
    roster: Roster,
    pending: Pending<Collection>,
}

impl Baseline {
    pub fn new(cluster: Arc<Cluster>, timers: Timers) -> Self {
        let roster = Roster::first(cluster.cns.len());
        Self {
            cluster,
            roster,
            pending: Pending::new(timers.qt, timers.resend()),
        }
    }

    pub fn request(&mut self, cx: &mut Context, ticket: Ticket, granularity: Granularity) {
        let purpose = Purpose::Request {
            requester: cx.me,
            ticket,
        };
        let collection = Collection::new(Collect {
            purpose,
            granularity,
            roster: self.roster.clone(),
        });
        collection.ask(cx.out, false);
        self.pending.insert(cx.now, ticket, collection);
    }

    /// Does the work on the records that their owner does under `scm`.
    pub fn build(&mut self, ticket: Ticket, raw: Part<RawRouter>) -> Option<Part> {
        let granularity = self.pending.get_mut(ticket)?.order.granularity;
        let routers = raw
            .routers
            .iter()
            .map(|router| router.build(granularity))
            .collect();
        Some(Part {
            roster: raw.roster,
            revision: raw.revision,
            routers,
        })
    }

    pub fn part(
        &mut self,
        cx: &mut Context,
        from: CnId,
        ticket: Ticket,
        part: Part,
        stamps: &mut LastStamps,
    ) {
        let Some(collection) = self.pending.get_mut(ticket) else {
            return;
        };
        collection.add(from, part);
        if collection.is_complete()
            && let Some(collection) = self.pending.remove(ticket)
        {
            let outcome = match collection.merge(&self.cluster) {
                Ok(view) => Outcome::View(Delivery {
                    view: stamps.complete(view),
                    provenance: None,
                    attempt: 0,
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
            .advance(cx, |cx, collection| collection.ask(cx.out, true));
        if roster.id > self.roster.id {
            self.roster = roster.clone();
            for collection in self.pending.values_mut() {
                *collection = Collection::new(Collect {
                    roster: roster.clone(),
                    ..collection.order
                });
                collection.ask(cx.out, true);
            }
        }
    }
}
