//! The view workload: asks for views, and makes sure that every request ends as a row.

mod columns;
mod ledger;
mod paths;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use skewlab_node::contract::{Action, Answer, Fact, Peer, Record, Ticket, TrueTime};
use skewlab_node::protocol::ids::CnId;

pub use self::ledger::{Account, Ledger, Request, Setup};
use super::nodes::State;
use super::workload::LEAD;
use super::{Applied, Progress, Stage, Workload};
use crate::check::{self, Violation};
use crate::plan::timeline::{Change, Fault};
use crate::plan::views::Pace;
use crate::results::rows::TrialRow;

/// How much longer than QT the harness waits for a node to say that a request has ended.
const PATIENCE: Duration = Duration::from_secs(2);
const OVERDUE_CHECK: Duration = Duration::from_millis(200);

struct Views {
    ledger: Ledger,
    qt: Duration,
    /// The open-loop requests and those of events, in order.
    scheduled: VecDeque<(TrueTime, CnId)>,
    requesters: Vec<CnId>,
    rounds_left: u32,
    interval: Duration,
    next_round: TrueTime,
    /// The requests of the latest round that have not ended.
    round: Vec<Ticket>,
    open: BTreeMap<Ticket, (CnId, TrueTime)>,
    tickets: u64,
    next_overdue_check: TrueTime,
}

/// It runs wherever there are CNs, even with nothing to ask, so that the election is checked.
pub fn workload(stage: &Stage) -> Option<Box<dyn Workload>> {
    let (plan, start) = (stage.plan, stage.clock.start);
    let control = plan.control.as_ref()?;
    let mut scheduled = plan.views.arrivals(stage.seed);
    scheduled.extend(
        plan.timeline
            .events
            .iter()
            .filter_map(|timed| match timed.change {
                Change::Request(host) => Some((timed.at, control.cn(host)?)),
                _ => None,
            }),
    );
    scheduled.sort();
    let (rounds_left, interval) = match plan.views.pace {
        Pace::Rounds { count, interval } => (count, interval),
        Pace::OpenLoop { .. } => (0, Duration::ZERO),
    };
    Some(Box::new(Views {
        ledger: Ledger::new(
            paths::setup(stage, control),
            paths::delays(&stage.lab, control),
        ),
        qt: control.timers.qt,
        scheduled: scheduled
            .into_iter()
            .map(|(at, cn)| (start + at, cn))
            .collect(),
        requesters: plan.views.requesters(stage.seed),
        rounds_left,
        interval,
        next_round: start,
        round: Vec::new(),
        open: BTreeMap::new(),
        tickets: 0,
        next_overdue_check: start,
    }))
}

impl Views {
    fn ask(&mut self, stage: &mut Stage, requester: CnId, issued: TrueTime) -> Result<Ticket> {
        self.tickets += 1;
        let (ticket, table) = (Ticket(self.tickets), &stage.plan.views.table);
        let (granularity, fresh) = (table.granularity, table.fresh);
        self.ledger.issued(Request {
            requester,
            ticket,
            issued,
            granularity,
            fresh,
        });
        if stage.nodes.send(
            requester,
            issued,
            Action::Request {
                ticket,
                granularity,
                fresh,
            },
        )? {
            self.open.insert(ticket, (requester, issued));
        } else {
            self.ledger.ended(requester, ticket, issued, dead());
        }
        Ok(ticket)
    }

    /// Ends the open requests for which `fate` has an answer.
    fn end_open(&mut self, now: TrueTime, fate: impl Fn(CnId, TrueTime) -> Option<Answer>) {
        self.open.retain(|&ticket, &mut (requester, issued)| {
            let Some(answer) = fate(requester, issued) else {
                return true;
            };
            self.ledger
                .ended(requester, ticket, now.max(issued), answer);
            false
        });
    }

    fn give_up_on_overdue(&mut self, stage: &Stage, now: TrueTime) {
        let qt = self.qt;
        self.end_open(now, |requester, issued| {
            let is_overdue = match stage.nodes.state(Peer::Cn(requester)) {
                State::Running { since } => now > issued.max(since) + qt + PATIENCE,
                State::Paused | State::Dead => !stage.has_events_left && now > issued + qt,
            };
            is_overdue.then_some(Answer::Timeout)
        });
    }
}

fn dead() -> Answer {
    Answer::Failed {
        reason: "the requester's node was dead".to_owned(),
    }
}

impl Workload for Views {
    fn advance(&mut self, stage: &mut Stage, now: TrueTime) -> Result<Progress> {
        // Twice the lead, and a visit for each lead, leave every command at least the lead.
        while let Some((issued, requester)) =
            self.scheduled.pop_front_if(|(at, _)| *at <= now + LEAD * 2)
        {
            self.ask(stage, requester, issued)?;
        }
        if now >= self.next_overdue_check {
            self.give_up_on_overdue(stage, now);
            self.next_overdue_check = now + OVERDUE_CHECK;
        }
        self.round.retain(|ticket| self.open.contains_key(ticket));
        if self.rounds_left > 0 && self.round.is_empty() && self.next_round <= now + LEAD * 2 {
            let is_first = self.next_round == stage.clock.start;
            let issued = if is_first {
                self.next_round
            } else {
                self.next_round.max(now + LEAD)
            };
            for requester in self.requesters.clone() {
                let ticket = self.ask(stage, requester, issued)?;
                self.round.push(ticket);
            }
            self.rounds_left -= 1;
            self.next_round = issued + self.interval.max(Duration::from_nanos(1));
        }
        let is_done = self.scheduled.is_empty() && self.rounds_left == 0 && self.open.is_empty();
        Ok(if is_done {
            Progress::Done
        } else {
            Progress::Until(now + LEAD)
        })
    }

    fn on_record(&mut self, _stage: &mut Stage, from: Peer, record: &Record) -> Result<()> {
        if let Fact::Answered { ticket, .. } = &record.fact {
            self.open.remove(ticket);
        }
        self.ledger.record(from, record);
        Ok(())
    }

    fn on_change(&mut self, stage: &mut Stage, change: Applied) -> Result<()> {
        let Some(control) = &stage.plan.control else {
            return Ok(());
        };
        match change {
            Applied::Node {
                at,
                peer: Peer::Cn(cn),
                fault: Fault::Kill,
            } => {
                self.ledger.killed(at, cn);
                self.end_open(at, |requester, _| (requester == cn).then(dead));
            }
            Applied::Node { .. } => {}
            Applied::Links {
                from,
                until,
                carriers,
            } => {
                self.ledger
                    .delays_changed(from, until, paths::delays(&stage.lab, control));
                for (link, up) in carriers {
                    for (router, interface) in
                        paths::router_ends(&stage.plan.network, control, link)
                    {
                        self.ledger.carrier_changed(from, router, interface, up);
                    }
                }
            }
        }
        Ok(())
    }

    fn finish(
        self: Box<Self>,
        stage: &mut Stage,
        end: TrueTime,
        row: &mut TrialRow,
    ) -> Result<Vec<Violation>> {
        let account = self.ledger.close(end);
        columns::fill(row, stage.plan, &account);
        let history = &account.history;
        for request in &history.requests {
            stage.note_span("view requests", request.issued_ms, request.latency_ms);
        }
        stage.write_all(&history.requests)?;
        stage.write_all(&history.views)?;
        stage.write_all(&history.carriers)?;
        stage.write_all(&history.leases)?;
        Ok(check::views::check(history))
    }
}
