//! The CNs and their routers: domains, timers and clocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use skewlab_node::contract::{
    ChosenTimers, ClockSkew, Cluster, CnEntry, MAX_DRIFT_PPM, Paths, Peer, RouterEntry, Timers,
};
use skewlab_node::protocol::ids::{CnId, RouterId};

use super::addresses::Addresses;
use super::names::Directory;
use super::network::{HostId, Network, Role};
use super::processes::is_executable;
use super::routes::Routes;
use super::timeline::{Timeline, Worst};
use crate::scenario::Problem;
use crate::scenario::tables::Scenario;
use crate::scenario::tables::node::{Node, TimerSettings};
use crate::units::{Rate, Span};

/// Every two CNs keep connections to each other, so their number grows as the square.
pub const MAX_CNS: usize = 256;

pub struct Control {
    /// By [`CnId`].
    pub cns: Vec<HostId>,
    /// By [`RouterId`]: the routers that some CN can reach.
    pub routers: Vec<HostId>,
    pub cluster: Cluster,
    pub timers: Timers,
    /// Of any link, at any time of a trial.
    pub slowest_rate: Option<Rate>,
    /// By [`CnId`].
    pub clocks: Vec<ClockSkew>,
    /// None for the node inside skewlab.
    pub binary: Option<PathBuf>,
}

impl Control {
    pub fn new(
        scenario: &Scenario,
        base_dir: &Path,
        (network, addresses, routes): (&Network, &Addresses, &Routes),
        domains: &BTreeMap<HostId, HostId>,
        timeline: &Timeline,
    ) -> Result<Option<Self>, Problem> {
        let cns: Vec<_> = network.with_role(Role::Cn).collect();
        let clocks = clocks(&scenario.node, network, &cns)?;
        if cns.is_empty() {
            return Ok(None);
        }
        if cns.len() > MAX_CNS {
            return Err(Problem::at(
                "topology",
                format!(
                    "the network has {} CNs, and the limit is {MAX_CNS}",
                    cns.len()
                ),
            ));
        }
        let sum = |from, to, delay: &dyn Fn(_) -> Duration| {
            Some(
                routes
                    .path(from, to)?
                    .into_iter()
                    .map(delay)
                    .sum::<Duration>(),
            )
        };
        let planned = |from, to| sum(from, to, &|hop| network.shape(hop).delay);
        let address = |host| addresses.of(host).expect("only a switch has no address");
        let no_route = |key: &str, a, b| {
            let problem = Problem::at(
                key,
                format!(
                    "no route leads from {} to {}",
                    network.name(a),
                    network.name(b)
                ),
            );
            problem.remedy("link them, or join them through routers; hosts and CNs do not forward")
        };

        let mut cluster = Cluster {
            cns: Vec::new(),
            routers: Vec::new(),
        };
        for &cn in &cns {
            let delays = cns.iter().map(|&other| {
                planned(cn, other).ok_or_else(|| no_route("topology.links", cn, other))
            });
            cluster.cns.push(CnEntry {
                name: network.name(cn).to_owned(),
                address: address(cn),
                delays: delays.collect::<Result<_, _>>()?,
            });
        }
        let mut routers = Vec::new();
        for router in network.with_role(Role::Router) {
            let home = domains.get(&router).copied();
            let mut owners: Vec<_> = (0..cns.len() as u16).map(CnId).collect();
            owners.sort_by_cached_key(|owner| {
                let cn = cns[owner.index()];
                let round_trip = planned(router, cn)
                    .zip(planned(cn, router))
                    .map_or(Duration::MAX, |(there, back)| there + back);
                (Some(cn) != home, round_trip)
            });
            match (planned(router, cns[owners[0].index()]), home) {
                (Some(_), _) => routers.push(router),
                (None, Some(home)) => return Err(no_route("topology.domains", router, home)),
                (None, None) => continue,
            }
            cluster.routers.push(RouterEntry {
                name: network.name(router).to_owned(),
                address: address(router),
                owners,
            });
        }

        // Timers must also hold when events have slowed the links, or routes go round a dead one.
        let worst = timeline.worst(network);
        let timers = timers(scenario.node.timers, &cluster, &cns, &routers, &worst)?;
        let binary = scenario
            .node
            .binary
            .as_ref()
            .map(|binary| base_dir.join(binary));
        if let Some(binary) = binary.as_ref().filter(|binary| !is_executable(binary)) {
            return Err(Problem::at(
                "node.binary",
                format!("{} is not a program that can be run", binary.display()),
            ));
        }
        Ok(Some(Self {
            cns,
            routers,
            cluster,
            timers,
            slowest_rate: worst.slowest_rate,
            clocks,
            binary,
        }))
    }

    pub fn note(&self, network: &Network) -> Option<String> {
        let left_out = network.with_role(Role::Router).count() - self.routers.len();
        (left_out > 0).then(|| {
            format!("Routers that no CN can reach run no agent and are in no view: {left_out}.")
        })
    }

    pub fn host(&self, peer: Peer) -> HostId {
        match peer {
            Peer::Cn(cn) => self.cns[cn.index()],
            Peer::Router(router) => self.routers[router.index()],
        }
    }

    pub fn cn(&self, host: HostId) -> Option<CnId> {
        self.cns
            .binary_search(&host)
            .ok()
            .map(|index| CnId(index as u16))
    }

    pub fn router(&self, host: HostId) -> Option<RouterId> {
        self.routers
            .binary_search(&host)
            .ok()
            .map(|index| RouterId(index as u16))
    }

    /// The node that runs on a host.
    pub fn peer(&self, host: HostId) -> Option<Peer> {
        self.cn(host)
            .map(Peer::Cn)
            .or_else(|| self.router(host).map(Peer::Router))
    }

    /// Every node, CNs first.
    pub fn peers(&self) -> impl Iterator<Item = Peer> + use<> {
        self.cn_ids().map(Peer::Cn).chain(
            (0..self.routers.len() as u16)
                .map(RouterId)
                .map(Peer::Router),
        )
    }

    pub fn cn_ids(&self) -> impl Iterator<Item = CnId> + use<> {
        (0..self.cns.len() as u16).map(CnId)
    }

    /// The CN whose domain holds a router.
    pub fn home(&self, router: HostId) -> Option<HostId> {
        Some(self.cns[self.cluster.routers[self.router(router)?.index()].owners[0].index()])
    }
}

fn timers(
    settings: TimerSettings,
    cluster: &Cluster,
    cns: &[HostId],
    routers: &[HostId],
    worst: &Worst,
) -> Result<Timers, Problem> {
    let mut cluster = cluster.clone();
    for (entry, &from) in cluster.cns.iter_mut().zip(cns) {
        entry.delays = cns.iter().map(|&to| worst.delay(from, to)).collect();
    }
    let round_trips = routers.iter().flat_map(|&router| {
        cns.iter()
            .map(move |&cn| worst.delay(router, cn) + worst.delay(cn, router))
    });
    let paths = Paths {
        router_round_trip: round_trips.max().unwrap_or_default(),
        slowest_rate_bps: worst.slowest_rate.map(|rate| rate.0),
    };
    let TimerSettings {
        t1,
        t2,
        t3,
        lease,
        qt,
        pt,
        rt,
    } = settings;
    let [t1, t2, t3, lease, qt, pt, rt] =
        [t1, t2, t3, lease, qt, pt, rt].map(|timer| timer.map(|Span(duration)| duration));
    let timers = Timers::for_cluster(
        &cluster,
        paths,
        ChosenTimers {
            t1,
            t2,
            t3,
            lease,
            qt,
            pt,
            rt,
        },
    );
    timers
        .validate(&cluster, paths)
        .map_err(|bad| Problem::at(format!("node.timers.{}", bad.timer), bad.to_string()))?;
    Ok(timers)
}

fn clocks(node: &Node, network: &Network, cns: &[HostId]) -> Result<Vec<ClockSkew>, Problem> {
    let directory = Directory::new(network);
    let mut skews = BTreeMap::new();
    for (name, clock) in &node.clocks {
        let key = format!("node.clocks.\"{name}\"");
        if clock.drift.0.abs() > MAX_DRIFT_PPM {
            return Err(Problem::at(
                format!("{key}.drift"),
                format!(
                    "the limit is {MAX_DRIFT_PPM}ppm either way, which is what leases allow for"
                ),
            ));
        }
        skews.insert(
            directory.with_role(&key, name, Role::Cn)?,
            ClockSkew {
                offset_ns: clock.offset.0,
                drift_ppm: clock.drift.0,
            },
        );
    }
    Ok(cns
        .iter()
        .map(|cn| skews.get(cn).copied().unwrap_or_default())
        .collect())
}
