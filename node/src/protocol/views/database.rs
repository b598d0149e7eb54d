//! A CN's database of the routers that it owns, kept current by their agents.

use std::collections::BTreeMap;
use std::sync::Arc;

use skewlab_contract::{Cluster, CnId, Fact, Granularity, Peer, RouterId, Stamp, Timers};

use crate::protocol::content::RouterView;
use crate::protocol::context::Context;
use crate::protocol::message::views::Part;
use crate::protocol::report::{Claim, Message, Records};
use crate::protocol::standing::Roster;
use crate::protocol::time::Instant;

pub struct Database {
    me: CnId,
    cluster: Arc<Cluster>,
    timers: Timers,
    roster: Roster,
    revision: Stamp,
    entries: BTreeMap<RouterId, Entry>,
}

struct Entry {
    contact: Contact,
    /// The last stamp known, under any claim.
    stamp: Stamp,
    /// What the agent reported under the present claim.
    held: Option<Records>,
    claim_at: Instant,
    claimed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Contact {
    /// Until it is heard or given up, the database answers nobody (V14).
    Awaited {
        until: Instant,
    },
    Heard {
        until: Instant,
    },
    Unreachable,
}

impl Contact {
    fn expires(self) -> Option<Instant> {
        match self {
            Self::Awaited { until } | Self::Heard { until } => Some(until),
            Self::Unreachable => None,
        }
    }
}

impl Database {
    pub fn new(
        me: CnId,
        cluster: Arc<Cluster>,
        timers: Timers,
        incarnation: u64,
        now: Instant,
    ) -> Self {
        let mut database = Self {
            me,
            roster: Roster::first(cluster.cns.len()),
            cluster,
            timers,
            revision: Stamp {
                incarnation,
                sequence: 0,
            },
            entries: BTreeMap::new(),
        };
        database.await_routers(now);
        database
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn revision(&self) -> Stamp {
        self.revision
    }

    /// Whether every router has been heard under the present claim, or given up.
    pub fn is_settled(&self) -> bool {
        !self
            .entries
            .values()
            .any(|entry| matches!(entry.contact, Contact::Awaited { .. }))
    }

    pub fn hears_every_router(&self) -> bool {
        self.entries
            .values()
            .all(|entry| matches!(entry.contact, Contact::Heard { .. }))
    }

    /// Takes on and gives back routers as a newer roster says (V6).
    pub fn adopt(&mut self, cx: &mut Context, roster: &Roster) {
        let sound = roster
            .live
            .iter()
            .all(|cn| cn.index() < self.cluster.cns.len());
        if roster.id <= self.roster.id || !sound {
            return;
        }
        self.roster = roster.clone();
        self.revision.sequence += 1;
        let before: Vec<RouterId> = self.entries.keys().copied().collect();
        self.await_routers(cx.now);

        let gained = self
            .entries
            .keys()
            .filter(|router| before.binary_search(router).is_err());
        let lost = before
            .iter()
            .filter(|router| !self.entries.contains_key(router));
        for (&router, owned) in gained.map(|r| (r, true)).chain(lost.map(|r| (r, false))) {
            if self.cluster.routers[router.index()].owners.first() != Some(&self.me) {
                cx.out.record(Fact::Ownership { router, owned });
            }
        }
    }

    /// Even a router that stays is heard anew: under a roster that this CN missed, another may
    /// have owned it and shown a later state.
    fn await_routers(&mut self, now: Instant) {
        let patience = self.timers.router_silence() / 2;
        let reports_unasked = self.claim() == Claim::FIRST;
        let before = std::mem::take(&mut self.entries);
        for (index, router) in self.cluster.routers.iter().enumerate() {
            if router.owners.iter().find(|&&cn| self.roster.contains(cn)) == Some(&self.me) {
                let id = RouterId(index as u16);
                let entry = Entry {
                    contact: Contact::Awaited {
                        until: now + patience,
                    },
                    stamp: before.get(&id).map(|entry| entry.stamp).unwrap_or_default(),
                    held: None,
                    claim_at: if reports_unasked {
                        now + self.timers.heartbeat()
                    } else {
                        now
                    },
                    claimed: false,
                };
                self.entries.insert(id, entry);
            }
        }
    }

    fn claim(&self) -> Claim {
        Claim {
            roster: self.roster.id,
            incarnation: self.revision.incarnation,
        }
    }

    pub fn receive(&mut self, now: Instant, router: RouterId, message: Message) {
        let mine = self.claim();
        let Some(entry) = self.entries.get_mut(&router) else {
            return;
        };
        let (claim, stamp, records) = match message {
            Message::State {
                claim,
                stamp,
                records,
            } => (claim, stamp, Some(records)),
            Message::Alive { claim, stamp } => (claim, stamp, None),
            Message::Claim(_) => return,
        };
        let is_news = entry.held.is_none() || stamp > entry.stamp;
        if claim != mine || (is_news && records.is_none()) {
            // The agent has restarted, or a report was lost. A claim on its way will mend either.
            if !entry.claimed {
                entry.claim_at = now;
            }
            return;
        }

        if is_news || entry.contact == Contact::Unreachable {
            self.revision.sequence += 1;
        }
        if let Some(records) = records.filter(|_| is_news) {
            entry.held = Some(records);
            entry.stamp = stamp;
        }
        let silence = self.timers.router_silence();
        entry.contact = Contact::Heard {
            until: now + silence,
        };
        entry.claim_at = now + silence / 2;
        entry.claimed = false;
    }

    pub fn deadline(&self) -> Option<Instant> {
        let timers = |entry: &Entry| entry.contact.expires().into_iter().chain([entry.claim_at]);
        self.entries.values().flat_map(timers).min()
    }

    pub fn advance(&mut self, cx: &mut Context) {
        let claim = self.claim();
        for (&router, entry) in &mut self.entries {
            if entry.contact.expires().is_some_and(|until| cx.now >= until) {
                entry.contact = Contact::Unreachable;
                self.revision.sequence += 1;
            }
            if cx.now >= entry.claim_at {
                cx.out
                    .transmit(Peer::Router(router), Message::Claim(claim), entry.claimed);
                entry.claim_at = cx.now + self.timers.heartbeat() / 2;
                entry.claimed = true;
            }
        }
    }

    pub fn part(&self, granularity: Granularity) -> Part {
        let routers = self.entries.iter().map(|(&router, entry)| {
            let held = entry
                .held
                .as_ref()
                .filter(|_| entry.contact != Contact::Unreachable);
            RouterView::new(router, entry.stamp, held).project(granularity)
        });
        Part {
            roster: self.roster.clone(),
            revision: self.revision,
            routers: routers.collect(),
        }
    }
}
