//! What happens to a lab during a trial.

mod events;
mod random;
mod targets;
mod worst;

use std::time::Duration;

use self::random::RandomPlan;
pub use self::targets::{Member, Target};
pub use self::worst::Worst;
use super::Plan;
use super::names::Directory;
use super::network::{Direction, HostId, LinkId, Network};
use super::processes::Instance;
use super::routes::Routes;
use super::shape::Shape;
use crate::scenario::Problem;
use crate::scenario::tables::Scenario;
use crate::units::Offset;

#[derive(Clone, Debug, PartialEq)]
pub struct Timed {
    /// From when the lab is ready.
    pub at: Duration,
    pub change: Change,
}

/// A link is named by a direction, to keep the order in which the user wrote its ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The new shapes by side, and the settings as text.
    Set {
        link: Direction,
        shapes: Box<[Shape; 2]>,
        detail: String,
    },
    Cut(Direction),
    Down(Direction),
    Restore(Direction),
    Partition {
        groups: Vec<Vec<Member>>,
        one_way: bool,
    },
    Heal,
    Fault(Fault, Target),
    Request(HostId),
    StepClock {
        cn: HostId,
        by_ns: i64,
    },
}

/// What can be done to a node or a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    Restart,
    Pause,
    Resume,
}

pub struct Timeline {
    /// The scenario's own events, in order.
    pub events: Vec<Timed>,
    random: Vec<RandomPlan>,
    routes: Routes,
}

impl Timeline {
    pub fn new(
        scenario: &Scenario,
        network: &Network,
        routes: &Routes,
        processes: &[Instance],
    ) -> Result<Self, Problem> {
        let names = targets::Names {
            directory: Directory::new(network),
            processes,
        };
        Ok(Self {
            events: events::plan(scenario, &names)?,
            random: random::plan(&scenario.faults, &names)?,
            routes: routes.clone(),
        })
    }

    /// The events and the random faults of one trial, in order.
    pub fn of_trial(&self, seed: u64) -> Vec<Timed> {
        let mut all = self.events.clone();
        all.extend(random::draw(&self.random, seed));
        all.sort_by_key(|timed| timed.at);
        all
    }

    pub fn has_random_faults(&self) -> bool {
        !self.random.is_empty()
    }

    pub fn worst(&self, network: &Network) -> Worst {
        let flapping: Vec<LinkId> = self
            .random
            .iter()
            .flat_map(RandomPlan::may_take_down)
            .collect();
        Worst::new(network, &self.routes, &self.events, &flapping)
    }
}

impl Change {
    /// The key that names it in a scenario and in `events.csv`.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Set { .. } => "set",
            Self::Cut(_) => "cut",
            Self::Down(_) => "down",
            Self::Restore(_) => "restore",
            Self::Partition { .. } => "partition",
            Self::Heal => "heal",
            Self::Fault(Fault::Kill, _) => "kill",
            Self::Fault(Fault::Restart, _) => "restart",
            Self::Fault(Fault::Pause, _) => "pause",
            Self::Fault(Fault::Resume, _) => "resume",
            Self::Request(_) => "request",
            Self::StepClock { .. } => "step",
        }
    }

    /// The host that it hits, where the plan can tell, and the rest in words.
    pub fn describe(&self, plan: &Plan) -> (Option<HostId>, String) {
        let network = &plan.network;
        let on_link = |link, more: &str| {
            let (from, to) = network.ends(link);
            (
                Some(from),
                format!("{} - {} {more}", network.name(from), network.name(to))
                    .trim_end()
                    .to_owned(),
            )
        };
        match self {
            Self::Set { link, detail, .. } => on_link(*link, detail),
            Self::Cut(link) | Self::Down(link) | Self::Restore(link) => on_link(*link, ""),
            Self::Partition { groups, one_way } => {
                let name = |member: &Member| match *member {
                    Member::Pcn => "pcn",
                    Member::Host(host) => network.name(host),
                };
                let mut sides: Vec<_> = groups
                    .iter()
                    .map(|group| group.iter().map(name).collect::<Vec<_>>().join(" "))
                    .collect();
                if sides.len() == 1 {
                    sides.push("all others".to_owned());
                }
                (None, sides.join(if *one_way { " > " } else { " | " }))
            }
            Self::Heal => (None, String::new()),
            Self::Fault(_, Target::Pcn) => (None, "pcn".to_owned()),
            Self::Fault(_, Target::Processes(group)) => {
                let labels: Vec<_> = group
                    .iter()
                    .map(|&index| plan.processes[index].label.as_str())
                    .collect();
                (Some(plan.processes[group[0]].host), labels.join(" "))
            }
            Self::Fault(_, Target::Node(host)) | Self::Request(host) => {
                (Some(*host), String::new())
            }
            Self::StepClock { cn, by_ns } => (
                Some(*cn),
                format!("{} by {}", network.name(*cn), Offset(*by_ns)),
            ),
        }
    }
}
