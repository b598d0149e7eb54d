//! Seeded link flaps and fault schedules.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use skewlab_net::Problem;
use skewlab_net::change::{Change, LinkFault, Member, ProgramFault, Target};
use skewlab_net::network::{Direction, HostId, LinkId, Network, Role};
use skewlab_net::units::{Frequency, Span};

use super::{Names, Timed};
use crate::scenario::read_each;
use crate::scenario::tables::faults::{FaultKind, Faults, Flaps, RandomFaults};
use crate::seeds::random;

const MAX_FAULTS: f64 = 100_000.0;

pub struct RandomPlan {
    purpose: &'static str,
    count: usize,
    duration: Duration,
    lasting: Duration,
    kinds: Vec<FaultKind>,
    links: Vec<LinkId>,
    /// Each with what a fault of it holds, and as a member of a partition.
    targets: Vec<(Target, Held, Member)>,
    /// The hosts of the targets, which partitions split.
    hosts: Vec<HostId>,
    /// Those and the hosts of the usual targets. A host that is isolated from them still has its clients.
    servers: BTreeSet<HostId>,
}

/// What a fault holds until it is undone. No two faults hold one thing at once.
#[derive(Clone, PartialEq)]
enum Held {
    Host(HostId),
    Link(LinkId),
    Target(Target),
    Partition,
}

pub fn plan(faults: &Faults, names: &Names) -> Result<Vec<RandomPlan>, Problem> {
    let flaps = faults.flaps.iter().map(|flaps| plan_flaps(flaps, names));
    flaps
        .chain(
            faults
                .random
                .iter()
                .map(|faults| plan_faults(faults, names)),
        )
        .collect()
}

fn plan_flaps(flaps: &Flaps, names: &Names) -> Result<RandomPlan, Problem> {
    let key = "faults.flaps";
    let links = match &flaps.links {
        None => links_to_flap(names.directory.network),
        Some(pairs) => read_each(&format!("{key}.links"), pairs, |key, pair| {
            Ok(names.directory.link(key, pair)?.link)
        })?,
    };
    if links.is_empty() {
        return Err(Problem::at(key, "there is no link to flap"));
    }
    Ok(RandomPlan {
        kinds: vec![FaultKind::Down],
        links,
        ..RandomPlan::new(key, flaps.rate, flaps.duration, flaps.lasting)?
    })
}

fn plan_faults(faults: &RandomFaults, names: &Names) -> Result<RandomPlan, Problem> {
    let (key, network) = ("faults.random", names.directory.network);
    let targets: Vec<Target> = match &faults.targets {
        Some(listed) => read_each(&format!("{key}.targets"), listed, |key, name| {
            names.target(key, name)
        })?,
        None => vec![Target::Programs(names.declared.usual_targets())],
    };
    // One fault hits one process of a group.
    let targets: Vec<_> = targets
        .into_iter()
        .flat_map(|target| match target {
            Target::Programs(group) => group
                .into_iter()
                .map(|id| Target::Programs(vec![id]))
                .collect(),
            alias => vec![alias],
        })
        .collect();
    let hosts_of = |target: &Target| names.declared.hosts_of(target);
    let hosts = BTreeSet::from_iter(targets.iter().flat_map(hosts_of));
    let is_possible = |kind: &FaultKind| match kind {
        FaultKind::Kill | FaultKind::Pause | FaultKind::Crash | FaultKind::Isolate => {
            !targets.is_empty()
        }
        FaultKind::Partition | FaultKind::OneWay => hosts.len() > 1,
        FaultKind::Cut | FaultKind::Down => !network.links.is_empty(),
    };
    use FaultKind::{Cut, Down, Kill, OneWay, Partition, Pause};
    let all = || {
        [Kill, Pause, Partition, OneWay, Cut, Down]
            .into_iter()
            .filter(is_possible)
            .collect()
    };
    let kinds: Vec<_> = faults.kinds.clone().unwrap_or_else(all);
    if kinds.is_empty() || !kinds.iter().all(is_possible) {
        let problem = Problem::at(format!("{key}.kinds"), "these faults have nothing to hit");
        return Err(problem.remedy(
            "kill, pause, crash and isolate need a target, and a partition needs targets on two hosts",
        ));
    }
    let member = |target: &Target| match target {
        Target::Alias(alias) => Member::Alias(*alias),
        other => Member::Host(hosts_of(other)[0]),
    };
    // The restart after a kill would also end a crash of that host.
    let hold = |target: &Target| match target {
        Target::Programs(_) if kinds.contains(&FaultKind::Crash) => Held::Host(hosts_of(target)[0]),
        other => Held::Target(other.clone()),
    };
    let usual = hosts_of(&Target::Programs(names.declared.usual_targets()));
    Ok(RandomPlan {
        targets: targets
            .iter()
            .map(|it| (it.clone(), hold(it), member(it)))
            .collect(),
        servers: usual.into_iter().chain(hosts.clone()).collect(),
        kinds,
        links: network.link_ids().collect(),
        hosts: hosts.into_iter().collect(),
        ..RandomPlan::new(key, faults.rate, faults.duration, faults.lasting)?
    })
}

/// The links between routers that have a way round. Failing those, any between routers, or any.
fn links_to_flap(network: &Network) -> Vec<LinkId> {
    let joins_routers = |&link: &LinkId| {
        network
            .link(link)
            .ends
            .iter()
            .all(|&end| network.host(end).role == Role::Router)
    };
    let trunks: Vec<_> = network.link_ids().filter(joins_routers).collect();
    let mut graph = petgraph::graph::UnGraph::<(), LinkId, usize>::default();
    graph.extend_with_edges(trunks.iter().map(|&link| {
        (
            network.link(link).ends[0].0,
            network.link(link).ends[1].0,
            link,
        )
    }));
    let bridges: Vec<_> = petgraph::algo::bridges(&graph)
        .map(|edge| *edge.weight())
        .collect();
    let in_cycles = trunks
        .iter()
        .copied()
        .filter(|link| !bridges.contains(link))
        .collect();
    [in_cycles, trunks]
        .into_iter()
        .find(|links: &Vec<_>| !links.is_empty())
        .unwrap_or_else(|| network.link_ids().collect())
}

/// Each fault, and what undoes it. One that falls on something which another still holds is left out.
pub fn draw(plans: &[RandomPlan], seed: u64) -> Vec<[Timed; 2]> {
    let mut faults = Vec::new();
    for plan in plans {
        let mut rng = random(seed, plan.purpose);
        faults.extend((0..plan.count).map(|_| {
            let from = plan.duration.mul_f64(rng.random());
            (
                from,
                from + plan.lasting.mul_f64(rng.random_range(0.5..1.5)),
                plan.pick(&mut rng),
            )
        }));
    }
    faults.sort_by_key(|(from, ..)| *from);
    let mut held = Vec::new();
    let mut timeline = Vec::new();
    for (from, until, (thing, fault, undo)) in faults {
        held.retain(|(_, until)| *until >= from);
        if held.iter().all(|(other, _)| *other != thing) {
            held.push((thing, until));
            timeline.push([
                Timed {
                    at: from,
                    change: fault,
                },
                Timed {
                    at: until,
                    change: undo,
                },
            ]);
        }
    }
    timeline
}

impl RandomPlan {
    fn new(
        key: &'static str,
        rate: Frequency,
        Span(duration): Span,
        Span(lasting): Span,
    ) -> Result<Self, Problem> {
        let count = (rate.0 * duration.as_secs_f64()).round();
        if !(1.0..=MAX_FAULTS).contains(&count) {
            return Err(Problem::at(
                format!("{key}.rate"),
                format!("this makes {count} faults in a trial; the limits are 1 and {MAX_FAULTS}"),
            ));
        }
        Ok(Self {
            purpose: key,
            count: count as usize,
            duration,
            lasting,
            kinds: Vec::new(),
            links: Vec::new(),
            targets: Vec::new(),
            hosts: Vec::new(),
            servers: BTreeSet::new(),
        })
    }

    pub fn may_take_down(&self) -> impl Iterator<Item = LinkId> {
        self.links
            .iter()
            .copied()
            .filter(|_| self.kinds.contains(&FaultKind::Down))
    }

    pub fn may_crash(&self) -> impl Iterator<Item = HostId> {
        let crashes = self.kinds.contains(&FaultKind::Crash);
        self.hosts.iter().copied().filter(move |_| crashes)
    }

    /// A fault, with what it holds and what undoes it.
    fn pick(&self, rng: &mut ChaCha8Rng) -> (Held, Change, Change) {
        const PLANNED: &str = "planning keeps only kinds that have something to hit";
        let kind = *self.kinds.choose(rng).expect(PLANNED);
        match kind {
            FaultKind::Kill | FaultKind::Pause | FaultKind::Crash => {
                let (target, held, _) = self.targets.choose(rng).expect(PLANNED);
                let faults = match kind {
                    FaultKind::Kill => [ProgramFault::Kill, ProgramFault::Restart],
                    FaultKind::Crash => [ProgramFault::Crash, ProgramFault::Restart],
                    _ => [ProgramFault::Pause, ProgramFault::Resume],
                };
                let [fault, undo] = faults.map(|fault| Change::Program(fault, target.clone()));
                (held.clone(), fault, undo)
            }
            FaultKind::Isolate => {
                let target = self.targets.choose(rng).expect(PLANNED).2;
                let others = self.servers.iter().copied().map(Member::Host);
                let mut groups = vec![vec![target], others.filter(|it| *it != target).collect()];
                groups.truncate(self.servers.len());
                (
                    Held::Partition,
                    Change::Partition {
                        groups,
                        one_way: false,
                    },
                    Change::Heal,
                )
            }
            FaultKind::Partition | FaultKind::OneWay => {
                let mut first: Vec<_> = self.hosts.iter().copied().map(Member::Host).collect();
                first.shuffle(rng);
                let second = first.split_off(rng.random_range(1..first.len()));
                (
                    Held::Partition,
                    Change::Partition {
                        groups: vec![first, second],
                        one_way: kind == FaultKind::OneWay,
                    },
                    Change::Heal,
                )
            }
            FaultKind::Cut | FaultKind::Down => {
                let link = Direction {
                    link: *self.links.choose(rng).expect(PLANNED),
                    side: 0,
                };
                let fault = match kind {
                    FaultKind::Cut => LinkFault::Cut,
                    FaultKind::Down => LinkFault::Down,
                    _ => unreachable!("only faults of a link come here"),
                };
                let [fault, undo] = [fault, LinkFault::Restore].map(|it| Change::Link(it, link));
                (Held::Link(link.link), fault, undo)
            }
        }
    }
}
