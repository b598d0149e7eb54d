//! What happens to a lab during a trial, and when.

mod declarations;
mod describe;
mod limits;
mod names;
mod random;
mod read;
mod worst;
mod write;

use std::collections::BTreeSet;
use std::time::Duration;

use skewlab_net::Problem;
use skewlab_net::change::{Change, Links, ProgramFault, Target};
use skewlab_net::host_limits::Limits;
use skewlab_net::network::Direction;
use skewlab_net::shape::Shape;

pub use self::declarations::{Alias, Declarations, Program};
pub(crate) use self::names::{Names, nothing_to_restart};
use self::random::RandomPlan;
pub use self::worst::Worst;
use crate::inputs::Inputs;

#[derive(Clone, Debug, PartialEq)]
pub struct Timed {
    /// From when the lab is ready.
    pub at: Duration,
    pub change: Change,
}

pub struct Timeline {
    pub declared: Declarations,
    /// The scenario's own events and those of workloads, in order.
    pub events: Vec<Timed>,
    /// Each shape that those give to a direction, unless a live change has come before.
    pub later_shapes: Vec<(Direction, Shape)>,
    /// What the hosts are built with: the scenario's limits, and all that events and crashes need.
    pub limits: Limits,
    random: Vec<RandomPlan>,
}

impl Timeline {
    /// Reads the scenario's events and random faults. Adds sentences about their traces to `notes`.
    pub(crate) fn new(
        inputs: &Inputs,
        mut declared: Declarations,
        notes: &mut Vec<String>,
    ) -> Result<Self, Problem> {
        let of_workloads = std::mem::take(&mut declared.events);
        let (names, network) = (Names::new(inputs, &declared), &inputs.network);
        let mut written = Vec::from_iter(inputs.scenario.event.iter().enumerate());
        written.sort_by_key(|(_, event)| event.at);
        let (mut events, mut later_shapes, mut links) = (Vec::new(), Vec::new(), Links::default());
        let mut crashing = BTreeSet::new();
        for (index, event) in written {
            let Some(change) = names.read_event(&format!("event[{index}]"), event)? else {
                continue;
            };
            let key = format!("event[{index}].{}", change.kind().key);
            if let Change::Set(_, settings) = &change {
                notes.extend(settings.load_traces(&key, &inputs.base_dir)?);
            }
            // Hosts are built for whatever limits their events change.
            if !matches!(change, Change::Limit(..)) {
                links.apply(network, &key, &change)?;
            }
            match &change {
                Change::Program(ProgramFault::Crash, target) => {
                    crashing.extend(declared.hosts_of(target))
                }
                Change::Program(_, Target::Host(host)) if !crashing.contains(host) => {
                    return Err(nothing_to_restart(&key, network.name(*host)));
                }
                _ => {}
            }
            if let Change::Set(Direction { link, .. }, _) = &change {
                later_shapes
                    .extend(Direction::both(*link).map(|it| (it, links.shape(network, it))));
            }
            events.push(Timed {
                at: event.at.0,
                change,
            });
        }
        events.extend(of_workloads);
        events.sort_by_key(|timed| timed.at);
        let random = random::plan(&inputs.scenario.faults, &names)?;
        crashing.extend(random.iter().flat_map(RandomPlan::may_crash));
        Ok(Self {
            limits: limits::plan(inputs, &declared, &events, &crashing)?,
            random,
            declared,
            events,
            later_shapes,
        })
    }

    /// The events and the random faults of one trial, in order.
    pub fn of_trial(&self, seed: u64) -> Vec<Timed> {
        let mut all = self.events.clone();
        all.extend(self.random_faults(seed).into_iter().flatten());
        all.sort_by_key(|timed| timed.at);
        all
    }

    /// Each with the event that undoes it.
    pub(crate) fn random_faults(&self, seed: u64) -> Vec<[Timed; 2]> {
        random::draw(&self.random, seed)
    }

    pub fn has_random_faults(&self) -> bool {
        !self.random.is_empty()
    }
}
