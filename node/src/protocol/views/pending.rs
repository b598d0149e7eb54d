//! A requester's unanswered requests, each with its QT and its time to be sent again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skewlab_contract::Ticket;

use super::admission::Admission;
use crate::protocol::context::Context;
use crate::protocol::message::views::Outcome;
use crate::protocol::outbox::Output;
use crate::protocol::time::Instant;

/// The reason with which a request is shed.
pub const OVERLOADED: &str = "overloaded";

pub struct Pending<T> {
    qt: Duration,
    resend: Duration,
    requests: BTreeMap<Ticket, Slot<T>>,
    /// So that a step costs little, however many requests an outage has piled up.
    wakes: BTreeSet<(Instant, Ticket)>,
    admission: Admission,
}

struct Slot<T> {
    request: T,
    asked: Instant,
    wake: Instant,
    /// It doubles, so that a CN that is only overloaded is not buried under resends.
    pause: Duration,
}

impl<T> Pending<T> {
    /// Each request causes `messages`.
    pub fn new(qt: Duration, resend: Duration, messages: usize) -> Self {
        Self {
            qt,
            resend,
            requests: BTreeMap::new(),
            wakes: BTreeSet::new(),
            // Well before it would be sent again, which only adds to an overload.
            admission: Admission::new(resend / 2, messages),
        }
    }

    /// Whether a new request could be answered in time. If not, it ends here.
    pub fn admits(&mut self, cx: &mut Context, ticket: Ticket) -> bool {
        let has_room = self.admission.admits(cx.now, self.requests.len());
        if !has_room {
            let outcome = Outcome::Failed(OVERLOADED.to_owned());
            cx.out.push(Output::Answered { ticket, outcome });
        }
        has_room
    }

    pub fn insert(&mut self, now: Instant, ticket: Ticket, request: T) {
        self.remove(ticket);
        let wake = now + self.resend.min(self.qt);
        self.requests.insert(
            ticket,
            Slot {
                request,
                asked: now,
                wake,
                pause: self.resend,
            },
        );
        self.wakes.insert((wake, ticket));
    }

    pub fn get_mut(&mut self, ticket: Ticket) -> Option<&mut T> {
        self.requests.get_mut(&ticket).map(|slot| &mut slot.request)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.requests.values_mut().map(|slot| &mut slot.request)
    }

    pub fn answered(&mut self, now: Instant, ticket: Ticket) -> Option<T> {
        let slot = self.remove(ticket)?;
        self.admission.answered(now, slot.asked);
        Some(slot.request)
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Slot<T>> {
        let slot = self.requests.remove(&ticket)?;
        self.wakes.remove(&(slot.wake, ticket));
        Some(slot)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.wakes.first().map(|&(wake, _)| wake)
    }

    /// Ends the requests whose QT has passed, and hands `resend` those that are due again.
    pub fn advance(&mut self, cx: &mut Context, mut resend: impl FnMut(&mut Context, &mut T)) {
        while let Some(&(wake, ticket)) = self.wakes.first()
            && cx.now >= wake
        {
            self.wakes.pop_first();
            match self.requests.get_mut(&ticket) {
                Some(slot) if cx.now < slot.asked + self.qt => {
                    slot.pause *= 2;
                    slot.wake = (slot.asked + self.qt).min(cx.now + slot.pause);
                    self.wakes.insert((slot.wake, ticket));
                    if !self.admission.is_queued(cx.now, slot.asked) {
                        resend(cx, &mut slot.request);
                    }
                }
                _ => {
                    self.requests.remove(&ticket);
                    self.admission.was_late(cx.now);
                    cx.out.push(Output::Answered {
                        ticket,
                        outcome: Outcome::Timeout,
                    });
                }
            }
        }
    }
}
