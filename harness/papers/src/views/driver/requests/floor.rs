//! Each request's floor, from the paths of its time and the round that answered it.

use std::collections::HashMap;
use std::time::Duration;

use skewlab_contract::{Algorithm, Answer, CnId, Purpose, TrueTime, Version};

use super::{Request, RequestLog};
use crate::views::model::{Floors, Leg, Paths};

/// The paths between CNs over time.
pub struct PathLog {
    paths: Vec<Paths>,
    /// When the change to each later entry of `paths` began and ended.
    changes: Vec<(TrueTime, TrueTime)>,
}

impl PathLog {
    pub fn new(paths: Paths) -> Self {
        Self {
            paths: vec![paths],
            changes: Vec::new(),
        }
    }

    pub fn change(&mut self, from: TrueTime, until: TrueTime, paths: Paths) {
        if self.paths.last() != Some(&paths) {
            self.paths.push(paths);
            self.changes.push((from, until));
        }
    }

    /// Whether the lab began with a known way between every two CNs. It has none where programs
    /// make the routes.
    fn is_planned(&self) -> bool {
        self.paths[0].0.iter().flatten().all(Option::is_some)
    }

    fn during(&self, from: TrueTime, until: TrueTime) -> &[Paths] {
        let first = self.changes.partition_point(|(_, ended)| *ended < from);
        let last = self.changes.partition_point(|(began, _)| *began <= until);
        &self.paths[first..=last.max(first)]
    }
}

/// The earliest end of each round that answered a request, by PCN and TaskID.
pub type RoundEnds = HashMap<(CnId, Version), TrueTime>;

impl RequestLog {
    fn floors(&self, from: TrueTime, until: TrueTime) -> Floors<'_> {
        Floors {
            paths: self.paths.during(from, until),
            sizes: &self.sizes,
        }
    }

    pub(super) fn earliest_round_ends(&self) -> RoundEnds {
        // For each round: the first instant at which a request could have reached the PCN, and the
        // first answer.
        let mut served = HashMap::new();
        for (request, end) in self.requests() {
            if let Some((
                at,
                &Answer::View {
                    task: Some(task),
                    pcn: Some(pcn),
                    ..
                },
            )) = end
            {
                let arrival = request.issued
                    + self
                        .floors(request.issued, at)
                        .one_way(Leg::Request, request.requester, pcn);
                let (first_arrival, first_answer) =
                    served.entry((pcn, task)).or_insert((arrival, at));
                (*first_arrival, *first_answer) =
                    (arrival.min(*first_arrival), at.min(*first_answer));
            }
        }
        let mut ends = RoundEnds::new();
        // A PCN runs one round at a time, so a round also waits for the one before it.
        let mut busy_until = HashMap::new();
        for (&(pcn, task), &(started, rscn)) in &self.rounds {
            let Some(&(arrival, answered)) = served.get(&(pcn, task)) else {
                continue;
            };
            let contributors = self.contributors(Purpose::Round(task));
            let span = self
                .floors(started, answered)
                .round(pcn, rscn, contributors);
            let free = busy_until.insert(pcn, started + span).unwrap_or_default();
            ends.insert((pcn, task), arrival.max(free).min(started) + span);
        }
        ends
    }

    pub(super) fn floor(
        &self,
        request: &Request,
        (at, answer): (TrueTime, &Answer),
        round_ends: &RoundEnds,
    ) -> Option<Duration> {
        let Request {
            requester,
            ticket,
            issued,
            ..
        } = *request;
        let &Answer::View {
            task, pcn, attempt, ..
        } = answer
        else {
            return None;
        };
        if !self.paths.is_planned() {
            return None;
        }
        let floors = self.floors(issued, at);
        if matches!(self.setup.algorithm, Algorithm::Scm | Algorithm::ScmRaw) {
            return Some(floors.collection(
                requester,
                self.contributors(Purpose::Request {
                    requester,
                    ticket,
                    attempt,
                }),
            ));
        }
        let pcn = pcn?;
        let arrival = issued + floors.one_way(Leg::Request, requester, pcn);
        let round_end = task.and_then(|task| round_ends.get(&(pcn, task)).copied());
        let replied = arrival.max(round_end.unwrap_or_default());
        Some(replied + floors.one_way(Leg::Reply, pcn, requester) - issued)
    }
}
