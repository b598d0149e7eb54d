//! Which delays of a cell are raised, by how much, and for how many pairs of trials.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use skewlab_net::change::{Delay, DelayChange, Variation};
use skewlab_net::host_limits::HostLimits;
use skewlab_net::network::{Direction, HostId, LinkId, Network};
use skewlab_net::shape::Shape;
use skewlab_net::units::millis;

use super::slope::{Slope, USUAL_PAIRS};
use crate::breakdown::Crossings;
use crate::plan::Plan;
use crate::results::rows::LinkRow;

/// So many pairs are run whatever the budget.
pub const FEWEST_PAIRS: usize = 3;
/// A probe goes on until its margin is this many crossings, or a twentieth.
const PRECISE: f64 = 0.15;
/// A step that changes the critical path is halved, down to this part of the first.
const MOST_HALVINGS: u32 = 4;

/// Some delays that are raised together.
pub struct Probe {
    /// None for the delays of all other probes at once, which tells whether their parts add up.
    pub delay: Option<Delay>,
    pub directions: Vec<Direction>,
    disks: Vec<HostId>,
    /// Its cell in the folder of probes.
    pub number: u32,
    first_step: Duration,
    /// By repeat.
    pub steps: BTreeMap<u32, Duration>,
    /// By measure.
    pub slopes: BTreeMap<String, Slope>,
}

/// The links that carried traffic, busiest first. `rows` are a trial's, in the order of the directions.
pub fn busy_links(network: &Network, rows: &[LinkRow]) -> Vec<LinkId> {
    let packets = |link| {
        Direction::both(link)
            .map(|it| rows[it.index()].packets)
            .iter()
            .sum::<u64>()
    };
    let mut links = Vec::from_iter(network.link_ids().filter(|&link| packets(link) > 0));
    links.sort_by_key(|&link| std::cmp::Reverse(packets(link)));
    links
}

/// The links whose delay a trace decides at some time, so that it cannot be raised.
pub fn traced_links(plan: &Plan) -> BTreeSet<LinkId> {
    let traced = plan.shapes().filter(|(_, shape)| {
        shape
            .trace
            .is_some_and(|trace| trace.delay_at(Duration::ZERO).is_some())
    });
    traced.map(|(direction, _)| direction.link).collect()
}

/// The hosts whose syncs take a time that the scenario has set.
pub fn timed_disks(plan: &Plan) -> Vec<HostId> {
    let timed = |(&host, limits): (_, &HostLimits)| limits.storage?.sync.map(|_| host);
    plan.timeline.limits.iter().filter_map(timed).collect()
}

/// One for each link, or for each direction where their delays differ, one for each disk, and one for
/// all together.
pub fn probes(
    network: &Network,
    (links, disks): (&[LinkId], &[HostId]),
    step: Option<Duration>,
) -> Vec<Probe> {
    let all = Vec::from_iter(links.iter().copied().flat_map(Direction::both));
    // Large enough to stand out from noise, which grows with the latency.
    let longest = all
        .iter()
        .map(|&it| network.shape(it).delay)
        .max()
        .unwrap_or_default();
    let first_step = step.unwrap_or(Duration::from_millis(
        2 * (longest.as_millis() as u64 / 16).clamp(2, 4),
    ));
    let probe = |delay, directions: &[Direction], disks: &[HostId]| Probe {
        delay,
        disks: disks.to_vec(),
        directions: directions.to_vec(),
        number: 0,
        first_step,
        steps: BTreeMap::new(),
        slopes: BTreeMap::new(),
    };
    let mut probes = Vec::new();
    for both in all.chunks(2) {
        let is_even = network.shape(both[0]).delay == network.shape(both[1]).delay;
        probes.extend(
            both.chunks(1 + usize::from(is_even))
                .map(|part| probe(Some(Delay::Link(both[0].link)), part, &[])),
        );
    }
    probes.extend(
        disks
            .iter()
            .map(|&host| probe(Some(Delay::Sync(host)), &[], &[host])),
    );
    probes.extend((probes.len() > 1).then(|| probe(None, &all, disks)));
    probes
}

impl Probe {
    pub fn name(&self, network: &Network) -> String {
        let link = match self.delay {
            None => return "all".into(),
            Some(Delay::Sync(host)) => return format!("sync of {}", network.name(host)),
            Some(Delay::Link(link)) => link,
        };
        let (from, to) = network.ends(self.directions[0]);
        let (from, to) = (network.name(from), network.name(to));
        let own = network.link_name(link).map(|name| format!(" ({name})"));
        let between = if self.directions.len() == 1 {
            " to "
        } else {
            "-"
        };
        format!("{from}{between}{to}{}", own.unwrap_or_default())
    }

    /// What it raises, as planned. A sync counts as a link that takes as long.
    pub fn shape(&self, plan: &Plan) -> Shape {
        match self.delay {
            Some(Delay::Sync(host)) => plan.timeline.limits[&host]
                .storage
                .unwrap_or_default()
                .as_link(),
            _ => *plan.inputs.network.shape(self.directions[0]),
        }
    }

    pub fn variation(&self, change: DelayChange) -> Variation {
        Variation {
            directions: self.directions.iter().copied().collect(),
            disks: self.disks.iter().copied().collect(),
            change,
        }
    }

    /// The two largest steps that are not known to change the critical path take turns.
    pub fn next_step(&self) -> Duration {
        let bend = self
            .slopes
            .values()
            .filter_map(|slope| slope.bend)
            .fold(f64::INFINITY, f64::min);
        let level = |halvings| self.first_step / 2u32.pow(halvings);
        let halvings = (0..MOST_HALVINGS - 1)
            .take_while(|&it| millis(level(it)) >= bend)
            .count() as u32;
        let times_taken = |step: &Duration| self.steps.values().filter(|&it| it == step).count();
        let (large, small) = (level(halvings), level(halvings + 1));
        if times_taken(&small) < times_taken(&large) {
            small
        } else {
            large
        }
    }

    /// Whether a further pair, of at most `most` in all, could still change what is said.
    pub fn wants_more(&self, most: usize) -> bool {
        let is_open = |slope: &Slope| match slope.margin {
            Some(margin) if slope.pairs >= USUAL_PAIRS => {
                // A margin shrinks with the root of the pairs.
                let at_best = margin * (slope.pairs as f64 / most as f64).sqrt();
                margin > PRECISE.max(slope.value.abs() / 20.0)
                    && at_best < Crossings::widest_margin(slope.value)
            }
            _ => true,
        };
        let taken = self.steps.len();
        taken < most && (taken < USUAL_PAIRS || self.slopes.values().any(is_open))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_distr::{Distribution, Normal};

    use super::*;

    /// The slope that a probe ends with, if the true one is 2.
    fn probe(most: usize, mut noise: impl FnMut() -> f64) -> Slope {
        let mut probe = Probe {
            delay: None,
            disks: Vec::new(),
            directions: Vec::new(),
            number: 0,
            first_step: Duration::from_millis(8),
            steps: BTreeMap::new(),
            slopes: BTreeMap::new(),
        };
        let mut pairs = Vec::new();
        while probe.wants_more(most) {
            let step = probe.next_step();
            probe.steps.insert(pairs.len() as u32, step);
            pairs.push((millis(step), 2.0 * millis(step) + noise()));
            probe.slopes.insert("m".into(), Slope::of(&pairs).unwrap());
        }
        probe.slopes["m"]
    }

    #[test]
    fn intervals_cover_the_true_slope_19_times_in_20_wherever_the_probe_stops() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for (most, deviation) in [(10, 0.1), (10, 0.7), (10, 1.2), (10, 2.5), (30, 1.5)] {
            let noise = Normal::new(0.0, deviation).unwrap();
            let slopes = (0..3_000).map(|_| probe(most, || noise.sample(&mut random)));
            let covers = |slope: Slope| Some((slope.value - 2.0).abs() <= slope.margin?);
            let all = Vec::from_iter(slopes.filter_map(covers));
            let covered = all.iter().filter(|&&it| it).count() as f64 / all.len() as f64;
            println!(
                "{most} pairs, noise of {deviation} ms: {covered:.3} of {}",
                all.len()
            );
            assert!(all.len() > 2_900 && (0.95..0.985).contains(&covered));
        }
    }
}
