//! Who asks for views, and when.

use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;
use skewlab_contract::{CnId, ViewSettings};
use skewlab_experiment::plan::timeline::{Change, Timed};
use skewlab_experiment::plan::{Plan, random};
use skewlab_net::Problem;
use skewlab_net::either::Either;
use skewlab_net::names::Directory;
use skewlab_net::network::{HostId, Role};
use skewlab_net::units::{Share, Span};
use skewlab_net::wording::count;

use super::keys::{REQUEST, VIEWS, Views};
use crate::cluster::keys::Arrivals;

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

pub fn add_request_events(plan: &mut Plan) -> Result<(), Problem> {
    let (directory, key) = (Directory::new(&plan.network), REQUEST.name);
    for (index, event) in plan.scenario.event.iter().enumerate() {
        if let Some(name) = event.of_workloads.get(key) {
            let host = directory.with_role(&format!("event[{index}].{key}"), name, Role::Cn)?;
            let change = Change::OfWorkload {
                key,
                host,
                detail: String::new(),
                is_sent_ahead: true,
            };
            plan.timeline.events.push(Timed {
                at: event.at.0,
                change,
            });
        }
    }
    Ok(())
}

/// When each `request` event is due, and on which host.
pub fn request_events(plan: &Plan) -> impl Iterator<Item = (Duration, HostId)> {
    plan.timeline
        .events
        .iter()
        .filter_map(|timed| match timed.change {
            Change::OfWorkload { key, host, .. } if key == REQUEST.name => Some((timed.at, host)),
            _ => None,
        })
}

impl ViewLoad {
    pub fn of(plan: &Plan) -> &Self {
        plan.parts.get().expect("every plan has this part")
    }

    pub fn new(plan: &Plan) -> Result<Self, Problem> {
        let (network, written) = (&plan.network, plan.scenario.get(&VIEWS));
        let cns = network.with_role(Role::Cn).count();
        if cns == 0 && written.is_some() {
            return Err(Problem::at(
                "views",
                "views need CNs, and the topology has none",
            ));
        }
        let table = written.clone().unwrap_or_default();
        let requesters = match &table.requesters {
            None => Either::Short(cns),
            Some(Either::Short(Share(0.0))) => Either::Short(0),
            Some(Either::Short(Share(share))) => {
                Either::Short(((share * cns as f64).round() as usize).max(1))
            }
            Some(Either::Long(names)) => Either::Long(crate::cluster::listed_cns(
                network,
                "views.requesters",
                names,
            )?),
        };
        let count = match &requesters {
            Either::Short(count) => *count,
            Either::Long(listed) => listed.len(),
        };
        let pace = pace(plan, &table, count)?;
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
            skips_archive: self.table.archive == Some(false),
        }
    }

    pub fn in_words(&self) -> Option<String> {
        let requesters = count(self.requesters(0).len(), "requester");
        Some(match self.pace {
            Pace::Rounds { count: 0, .. } => return None,
            Pace::Rounds { count: rounds, .. } => {
                format!("views: {requesters}, {}", count(rounds as usize, "round"))
            }
            Pace::OpenLoop {
                count: each,
                duration,
            } => {
                format!(
                    "views: {requesters}, each with {} in {}",
                    count(each as usize, "request"),
                    Span(duration)
                )
            }
        })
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

fn pace(plan: &Plan, table: &Views, requesters: usize) -> Result<Pace, Problem> {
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
            let asks_by_event = request_events(plan).next().is_some();
            // Without other work, CNs ask for views unbidden.
            let is_wanted = plan.scenario.get(&VIEWS).is_some() || !plan.has_foreground;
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
