//! Who asks for views, and when.

use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;
use skewlab_node::contract::ViewSettings;
use skewlab_node::protocol::ids::CnId;

use super::names::Directory;
use super::network::{Network, Role};
use super::random;
use crate::scenario::Problem;
use crate::scenario::tables::views::{Arrivals, Views};
use crate::scenario::tables::{Either, Scenario};
use crate::units::Share;

const DEFAULT_ROUNDS: u32 = 10;
const DEFAULT_PUSH_INTERVAL: Duration = Duration::from_millis(20);
const MAX_REQUESTS: f64 = 1e6;

pub struct ViewLoad {
    pub table: Views,
    pub pace: Pace,
    cns: u16,
    requesters: Either<usize, Vec<CnId>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// A round starts when the last one has been answered.
    Rounds { count: u32, interval: Duration },
    /// Each requester asks that many times, whatever the answers.
    OpenLoop { count: u32, duration: Duration },
}

impl ViewLoad {
    pub fn new(scenario: &Scenario, network: &Network) -> Result<Self, Problem> {
        let cns = network.with_role(Role::Cn).count();
        if cns == 0 && scenario.views.is_some() {
            return Err(Problem::at(
                "views",
                "views need CNs, and the topology has none",
            ));
        }
        let table = scenario.views.clone().unwrap_or_default();
        let requesters = match &table.requesters {
            None => Either::Short(cns),
            Some(Either::Short(Share(0.0))) => Either::Short(0),
            Some(Either::Short(Share(share))) => {
                Either::Short(((share * cns as f64).round() as usize).max(1))
            }
            Some(Either::Long(names)) => {
                Either::Long(Directory::new(network).cns("views.requesters", names)?)
            }
        };
        let count = match &requesters {
            Either::Short(count) => *count,
            Either::Long(listed) => listed.len(),
        };
        let pace = pace(scenario, &table, count)?;
        Ok(Self {
            table,
            pace,
            cns: cns as u16,
            requesters,
        })
    }

    pub fn settings(&self) -> ViewSettings {
        let push_interval = self
            .table
            .push_interval
            .map_or(DEFAULT_PUSH_INTERVAL, |span| span.0);
        ViewSettings {
            algorithm: self.table.algorithm,
            rscn: self.table.rscn,
            push_interval,
        }
    }

    /// A share is drawn anew for each trial, so that no place in the network is favoured.
    pub fn requesters(&self, seed: u64) -> Vec<CnId> {
        match &self.requesters {
            Either::Long(listed) => listed.clone(),
            Either::Short(count) => {
                let mut all: Vec<_> = (0..self.cns).map(CnId).collect();
                all.shuffle(&mut random(seed, "requesters"));
                all.truncate(*count);
                all.sort();
                all
            }
        }
    }

    /// The open-loop requests, in order.
    pub fn arrivals(&self, seed: u64) -> Vec<(Duration, CnId)> {
        let Pace::OpenLoop { count, duration } = self.pace else {
            return Vec::new();
        };
        let mut arrivals = Vec::new();
        for requester in self.requesters(seed) {
            let mut rng = random(seed, &format!("arrivals {}", requester.0));
            let phase: f64 = rng.random();
            arrivals.extend((0..count).map(|index| {
                let fraction = match self.table.arrivals {
                    Arrivals::Poisson => rng.random(),
                    Arrivals::Even => (f64::from(index) + phase) / f64::from(count),
                };
                (duration.mul_f64(fraction), requester)
            }));
        }
        arrivals.sort();
        arrivals
    }
}

fn pace(scenario: &Scenario, table: &Views, requesters: usize) -> Result<Pace, Problem> {
    let within_limit = |key: &str, each: f64| {
        let all = each * requesters as f64;
        let refuse = || {
            Problem::at(
                key,
                format!("this makes {all} requests in a trial, and the limit is {MAX_REQUESTS}"),
            )
        };
        (all <= MAX_REQUESTS)
            .then_some(if requesters == 0 { 0 } else { each as u32 })
            .ok_or_else(refuse)
    };
    match (table.rate, table.duration) {
        (Some(_), _) if table.rounds.is_some() => {
            Err(Problem::at("views.rate", "rate stands in place of rounds")
                .remedy("remove one of them"))
        }
        (Some(_), _) if table.interval.is_some() => Err(Problem::at(
            "views.interval",
            "interval goes with rounds, not with rate",
        )),
        (Some(_), None) => {
            Err(Problem::at("views.rate", "a rate needs a duration")
                .remedy("add duration = \"10s\""))
        }
        (None, Some(_)) => {
            Err(Problem::at("views.duration", "a duration needs a rate")
                .remedy("add rate = \"20/s\""))
        }
        (Some(rate), Some(duration)) => {
            let each = (rate.0 * duration.0.as_secs_f64()).round();
            if each < 1.0 {
                return Err(Problem::at(
                    "views.rate",
                    format!("{rate} for {duration} makes no request"),
                ));
            }
            Ok(Pace::OpenLoop {
                count: within_limit("views.rate", each)?,
                duration: duration.0,
            })
        }
        (None, None) => {
            let asks_by_event = scenario.event.iter().any(|event| event.request.is_some());
            let is_wanted = scenario.views.is_some() || !scenario.has_other_workload();
            let rounds = table.rounds.unwrap_or(if is_wanted && !asks_by_event {
                DEFAULT_ROUNDS
            } else {
                0
            });
            Ok(Pace::Rounds {
                count: within_limit("views.rounds", rounds.into())?,
                interval: table.interval.unwrap_or_default().0,
            })
        }
    }
}
