//! Closing the log.

use std::collections::HashMap;

use anyhow::Result;
use skewlab_contract::{Algorithm, Answer, CnId, Digest, Purpose, RouterSummary, TrueTime};
use skewlab_net::units::millis;

use super::order::{Delivery, Wait};
use super::{Request, RequestLog, order};
use crate::cluster::rows::Outcome;
use crate::views::check::History;
use crate::views::model::Demand;
use crate::views::rows::{CarrierRow, LeaseRow, RequestRow, ViewRow};

/// What a trial's log yields beside the rows of its requests.
pub struct Account {
    pub history: History,
    /// None if a user's program asked for views too.
    pub demand: Option<Demand>,
    pub rounds: u64,
    pub longest_gap_ms: Option<f64>,
}

impl RequestLog {
    /// Hands `take` the row of each request. One without an answer by `end` has timed out.
    pub fn close(
        &self,
        end: TrueTime,
        mut take: impl FnMut(RequestRow) -> Result<()>,
    ) -> Result<Account> {
        let requests = || {
            let all = self.requests();
            all.map(|(request, ended)| (request, ended.unwrap_or((end, &Answer::Timeout))))
        };
        let waits = requests().map(|(request, (ended, answer))| Wait {
            issued: request.issued,
            ended,
            got_whole_view: matches!(answer, &Answer::View { digest, .. } if self.is_whole(digest)),
        });
        let longest_gap_ms = order::longest_gap(waits.collect()).map(millis);
        let deliveries = requests().filter_map(|(_, (at, answer))| match *answer {
            Answer::View {
                digest,
                version,
                granularity,
                ..
            } => Some(Delivery {
                at,
                version,
                granularity,
                routers: self.content(digest),
            }),
            _ => None,
        });
        let mut inversions = order::inversions(&Vec::from_iter(deliveries)).into_iter();

        let mut history = History::default();
        (history.carriers, history.leases) = (self.carrier_rows(), self.lease_rows(end));
        let begun = self
            .rounds
            .values()
            .filter(|(started, _)| *started >= self.setup.clock.start);
        let mut demand = Demand {
            cns: self.setup.cns.len() as u64,
            requests: 0,
            remote_requests: 0,
            rounds: begun.count() as u64,
        };
        let round_ends = self.earliest_round_ends();
        let mut numbers = HashMap::new();
        for (request, (at, answer)) in requests() {
            let mut row = self.request_row(request, at, answer);
            if let &Answer::View { digest, .. } = answer {
                let next = numbers.len() as u64 + 1;
                row.view = Some(*numbers.entry(digest).or_insert_with(|| {
                    history.views.extend(self.view_rows(digest, next));
                    next
                }));
                row.floor_ms = self.floor(request, (at, answer), &round_ends).map(millis);
                row.inverted = inversions.next();
            }
            demand.requests += 1;
            demand.remote_requests += u64::from(row.pcn.as_ref() != Some(&row.requester));
            history.add(&row);
            take(row)?;
        }
        Ok(Account {
            history,
            demand: (!self.has_other_requests).then_some(demand),
            rounds: demand.rounds,
            longest_gap_ms,
        })
    }

    fn request_row(&self, request: &Request, at: TrueTime, answer: &Answer) -> RequestRow {
        let Request {
            requester,
            ticket,
            issued,
            granularity,
            fresh,
        } = *request;
        let (setup, clock) = (&self.setup, self.setup.clock);
        // A baseline samples every part for each request, so it always promises freshness.
        let fresh = fresh || matches!(setup.algorithm, Algorithm::Scm | Algorithm::ScmRaw);
        let row = RequestRow {
            fresh,
            ..RequestRow::unanswered(
                setup.trial,
                ticket.0,
                setup.algorithm,
                self.cn(requester),
                granularity,
                clock.ms(issued),
            )
        };
        let (digest, version, task, pcn, rscn, attempt) = match *answer {
            Answer::Timeout => return row,
            Answer::Failed { ref reason } => {
                return RequestRow {
                    outcome: Outcome::Failed,
                    reason: Some(reason.clone()),
                    ..row
                };
            }
            Answer::View {
                digest,
                version,
                task,
                pcn,
                rscn,
                attempt,
                ..
            } => (digest, version, task, pcn, rscn, attempt),
        };
        let accepted = pcn.and_then(|pcn| self.accepted.get(ticket, (attempt, pcn)));
        let purpose = task.map_or(
            Purpose::Request {
                requester,
                ticket,
                attempt,
            },
            Purpose::Round,
        );
        let routers = self.content(digest);
        RequestRow {
            outcome: Outcome::Ok,
            latency_ms: Some(millis(at - issued)),
            staleness_ms: Some(millis(self.truth.staleness(routers, at))),
            pcn: pcn.map(|pcn| self.cn(pcn)),
            rscn: rscn.map(|rscn| self.cn(rscn)),
            epoch: version.map(|version| version.epoch.0),
            round: version.map(|version| version.round),
            accepted_ms: accepted.map(|accepted| clock.ms(accepted.at)),

            sampled_ms: self
                .sampling(purpose)
                .map(|sampling| clock.ms(sampling.oldest)),
            joined: accepted.map(|accepted| accepted.joined),
            whole: Some(self.is_whole(digest)),
            ..row
        }
    }

    fn view_rows(&self, digest: Digest, view: u64) -> impl Iterator<Item = ViewRow> {
        self.content(digest).iter().map(move |part| ViewRow {
            trial: self.setup.trial,
            view,
            router: self.setup.routers[part.router.index()].clone(),
            reachable: part.reachable,
            incarnation: part.stamp.incarnation,
            sequence: part.stamp.sequence,
            down: self.neighbours(&part.down),
        })
    }

    fn carrier_rows(&self) -> Vec<CarrierRow> {
        let rows = self.truth.changes().map(|(router, at, down)| CarrierRow {
            trial: self.setup.trial,
            at_ms: self.setup.clock.ms(at),
            router: self.setup.routers[router.index()].clone(),
            down: self.neighbours(down),
        });
        rows.collect()
    }

    fn lease_rows(&self, end: TrueTime) -> Vec<LeaseRow> {
        let rows = self.reigns.all().iter().map(|reign| LeaseRow {
            trial: self.setup.trial,
            host: self.cn(reign.cn),
            epoch: reign.epoch.0,
            from_ms: self.setup.clock.ms(reign.from),
            until_ms: self.setup.clock.ms(reign.until.min(end).max(reign.from)),
        });
        rows.collect()
    }

    fn content(&self, digest: Digest) -> &[RouterSummary] {
        self.contents.get(&digest).map_or(&[], Vec::as_slice)
    }

    fn is_whole(&self, digest: Digest) -> bool {
        let reached = self.content(digest).iter().filter(|part| part.reachable);
        reached.count() == self.setup.routers.len()
    }

    fn cn(&self, id: CnId) -> String {
        self.setup.cns[id.index()].clone()
    }

    fn neighbours(&self, interfaces: &[u32]) -> String {
        let name = |index: &u32| {
            self.setup
                .neighbours
                .get(index)
                .cloned()
                .unwrap_or_else(|| index.to_string())
        };
        let mut names: Vec<_> = interfaces.iter().map(name).collect();
        names.sort();
        names.join(" ")
    }
}
