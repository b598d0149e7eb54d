//! What a node is told when it starts.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use crate::{
    CnId, HistorySettings, JobSettings, LONGEST_TIMER, MAX_DRIFT_PPM, Paths, RouterId, Timers,
};

/// The configuration of `skewlab-node serve`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct CnConfig {
    pub contract: u32,
    pub id: CnId,
    pub cluster: Cluster,
    /// Survives a restart of the node. Empty when a trial starts.
    pub state_dir: PathBuf,
    pub seed: u64,
    pub clock: ClockSkew,
    pub election: ElectionRule,
    pub timers: Timers,
    pub views: ViewSettings,
    /// Without them, the CN takes no jobs.
    #[serde(default)]
    pub jobs: Option<JobSettings>,
    #[serde(default)]
    pub history: HistorySettings,
}

impl CnConfig {
    /// Refuses what the protocols could not run on.
    pub fn validate(&self) -> anyhow::Result<()> {
        let (cns, routers) = (&self.cluster.cns, &self.cluster.routers);
        let most = usize::from(u16::MAX);
        ensure!(
            cns.len() <= most && routers.len() <= most,
            "the limit is {most} CNs and as many routers"
        );
        ensure!(
            self.id.index() < cns.len(),
            "id {} is no CN of the cluster",
            self.id.0
        );
        for cn in cns {
            let sound = cn.delays.len() == cns.len()
                && cn.delays.iter().all(|&delay| delay <= LONGEST_TIMER);
            ensure!(
                sound,
                "{} needs one delay for each CN, of 365 days at most",
                cn.name
            );
        }
        for router in routers {
            let mut owners: Vec<usize> = router.owners.iter().map(|cn| cn.index()).collect();
            owners.sort_unstable();
            ensure!(
                owners.into_iter().eq(0..cns.len()),
                "the owners of {} must name every CN once",
                router.name
            );
        }
        ensure!(
            self.clock.drift_ppm.abs() <= MAX_DRIFT_PPM,
            "the clock's drift is past the limit of {MAX_DRIFT_PPM}ppm"
        );
        if let Some(jobs) = &self.jobs {
            jobs.validate(cns.len())?;
        }
        self.history.validate()?;
        Ok(self.timers.validate(&self.cluster, Paths::default())?)
    }
}

/// The configuration of `skewlab-node agent`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct AgentConfig {
    pub contract: u32,
    pub id: RouterId,
    /// The only address that the agent binds.
    pub address: IpAddr,
    /// The address of every CN, by [`CnId`].
    pub cns: Vec<IpAddr>,
    pub home: CnId,
    pub timers: Timers,
}

impl AgentConfig {
    /// Refuses what the agent could not run on.
    pub fn validate(&self) -> anyhow::Result<()> {
        ensure!(
            self.home.index() < self.cns.len(),
            "home {} is no CN of the cluster",
            self.home.0
        );
        let no_delays = Cluster {
            cns: Vec::new(),
            routers: Vec::new(),
        };
        Ok(self.timers.validate(&no_delays, Paths::default())?)
    }
}

/// The static membership. It says who exists, never how they are linked: views come from agents.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Cluster {
    pub cns: Vec<CnEntry>,
    pub routers: Vec<RouterEntry>,
}

/// A CN, as every other knows it from the start.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct CnEntry {
    pub name: String,
    pub address: IpAddr,
    /// The planned one-way delay to each CN, by [`CnId`]. It is for timers: schedulers measure.
    pub delays: Vec<Duration>,
}

/// A router, as every CN knows it from the start.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RouterEntry {
    pub name: String,
    pub address: IpAddr,
    /// Every CN: first the one whose domain holds the router, then the others, nearest first.
    pub owners: Vec<CnId>,
}

/// How a CN's clocks differ from the machine's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClockSkew {
    /// Added to the wall clock.
    pub offset_ns: i64,
    /// How much faster both the wall clock and the monotonic clock run.
    pub drift_ppm: f64,
}

/// Whether the election has the repairs that keep it to one PCN at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum ElectionRule {
    #[default]
    Safe,
    AsPublished,
}

/// How the CNs build views.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ViewSettings {
    pub algorithm: Algorithm,
    pub rscn: RscnRule,
    /// Under `push`, the least time between two updates from one CN.
    pub push_interval: Duration,
    /// Served views are not published to their topic.
    #[serde(default)]
    pub skips_archive: bool,
}

/// How the parts of a view reach the requester.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// The paper's: the PCN has an SCN collect the parts, once for all who wait.
    #[default]
    Scvca,
    /// The requester asks every CN for its part.
    Scm,
    /// As `Scm`, but CNs send raw records and the requester does the work.
    ScmRaw,
    /// As `Scvca`, with the PCN as the RSCN.
    Direct,
    /// CNs send their parts to the PCN as they change, and it answers at once.
    Push,
}

/// How the PCN picks the RSCN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RscnRule {
    /// The paper's: the lowest load.
    #[default]
    Load,
    /// The lowest sum of load and the round's delays.
    Delay,
}

/// How much of each router a view shows.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Granularity {
    /// Routers and their adjacencies.
    #[default]
    Device,
    /// Also routes and sockets.
    Protocol,
}
