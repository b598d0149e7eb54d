//! The cluster that a simulation runs.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use skewlab_contract::{
    AgentConfig, Algorithm, ChosenTimers, ClockSkew, Cluster, CnConfig, CnEntry, CnId,
    ElectionRule, HistorySettings, Paths, Peer, RouterEntry, RouterId, RscnRule, Timers, VERSION,
    ViewSettings,
};

/// A router is this far from its home CN, and reaches every other CN through there.
const ACCESS_DELAY: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub struct Setup {
    /// By [`CnId`].
    pub configs: Vec<CnConfig>,
    pub seed: u64,
}

impl Setup {
    /// Every CN is `one_way` from every other.
    pub fn uniform(cns: usize, routers: usize, one_way: Duration) -> Self {
        let row = |from| {
            (0..cns)
                .map(|to| if from == to { Duration::ZERO } else { one_way })
                .collect()
        };
        Self::with_delays((0..cns).map(row).collect(), routers)
    }

    /// `delays[from][to]` is one way. Routers are dealt out to the CNs in turn, and the timers are
    /// the defaults.
    pub fn with_delays(delays: Vec<Vec<Duration>>, routers: usize) -> Self {
        let count = delays.len();
        let router = |index: usize| {
            let home = index % count;
            let mut owners: Vec<CnId> = (0..count as u16).map(CnId).collect();
            owners.sort_by_key(|cn| (cn.index() != home, delays[home][cn.index()]));
            RouterEntry {
                name: format!("r{}", index + 1),
                address: address(1, index),
                owners,
            }
        };
        let cn = |(index, delays): (usize, &Vec<Duration>)| CnEntry {
            name: format!("cn{}", index + 1),
            address: address(0, index),
            delays: delays.clone(),
        };
        let cluster = Cluster {
            cns: delays.iter().enumerate().map(cn).collect(),
            routers: (0..routers).map(router).collect(),
        };
        let config = |id| CnConfig {
            contract: VERSION,
            id: CnId(id),
            cluster: cluster.clone(),
            state_dir: PathBuf::new(),
            seed: 0,
            clock: ClockSkew::default(),
            election: ElectionRule::Safe,
            timers: Timers::for_cluster(&cluster, paths(&cluster), ChosenTimers::default()),
            views: ViewSettings {
                skips_archive: false,
                algorithm: Algorithm::Scvca,
                rscn: RscnRule::Load,
                push_interval: Duration::from_millis(20),
            },
            jobs: None,
            history: HistorySettings::default(),
        };
        Self {
            configs: (0..count as u16).map(config).collect(),
            seed: 0,
        }
    }

    /// Changes every CN's configuration.
    pub fn configure(mut self, change: impl FnMut(&mut CnConfig)) -> Self {
        self.configs.iter_mut().for_each(change);
        self
    }

    pub fn seeded(self, seed: u64) -> Self {
        Self {
            seed,
            ..self.configure(|config| config.seed = seed)
        }
    }

    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        self.configure(|config| config.views.algorithm = algorithm)
    }

    pub fn election(self, election: ElectionRule) -> Self {
        self.configure(|config| config.election = election)
    }

    pub fn choose_timers(self, chosen: ChosenTimers) -> Self {
        let timers = Timers::for_cluster(self.cluster(), paths(self.cluster()), chosen);
        self.configure(|config| config.timers = timers)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.configs[0].cluster
    }

    pub fn timers(&self) -> Timers {
        self.configs[0].timers
    }

    pub fn cns(&self) -> impl Iterator<Item = CnId> + use<> {
        (0..self.configs.len() as u16).map(CnId)
    }

    pub fn routers(&self) -> impl Iterator<Item = RouterId> + use<> {
        (0..self.cluster().routers.len() as u16).map(RouterId)
    }

    /// Every CN, then every router.
    pub fn peers(&self) -> Vec<Peer> {
        self.cns()
            .map(Peer::Cn)
            .chain(self.routers().map(Peer::Router))
            .collect()
    }

    pub fn agent_config(&self, id: RouterId) -> AgentConfig {
        let cluster = self.cluster();
        let router = &cluster.routers[id.index()];
        AgentConfig {
            contract: VERSION,
            id,
            address: router.address,
            cns: cluster.cns.iter().map(|cn| cn.address).collect(),
            home: router.owners[0],
            timers: self.timers(),
        }
    }

    /// One way.
    pub fn delay(&self, from: Peer, to: Peer) -> Duration {
        let cluster = self.cluster();
        let place = |peer| match peer {
            Peer::Cn(cn) => (cn, Duration::ZERO),
            Peer::Router(router) => (cluster.routers[router.index()].owners[0], ACCESS_DELAY),
        };
        let ((from, first), (to, last)) = (place(from), place(to));
        first + cluster.cns[from.index()].delays[to.index()] + last
    }
}

fn paths(cluster: &Cluster) -> Paths {
    let longest = cluster
        .cns
        .iter()
        .flat_map(|cn| &cn.delays)
        .max()
        .copied()
        .unwrap_or_default();
    Paths {
        router_round_trip: (longest + ACCESS_DELAY) * 2,
        slowest_rate_bps: None,
    }
}

fn address(kind: u8, index: usize) -> IpAddr {
    Ipv4Addr::from(u32::from(Ipv4Addr::new(10, kind, 0, 1)) + index as u32).into()
}
