//! The plan of one cell of a sweep.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};
use skewlab_node::contract::HistorySettings;

use super::addresses::Addresses;
use super::control::Control;
use super::history::HistoryLoad;
use super::jobs::JobLoad;
use super::names::Directory;
use super::network::{HostId, LinkId, Network, Role};
use super::processes::{self, Instance, TrialValues};
use super::routes::Routes;
use super::timeline::Timeline;
use super::topology::{self, Topology};
use super::views::ViewLoad;
use crate::exit::BadInput;
use crate::lab::MAX_CAPTURES;
use crate::scenario::Problem;
use crate::scenario::load::Document;
use crate::scenario::tables::Scenario;

pub struct Plan {
    pub scenario: Scenario,
    /// Where relative paths start.
    pub base_dir: PathBuf,
    pub network: Network,
    pub addresses: Addresses,
    pub routes: Routes,
    /// None if there are no CNs.
    pub control: Option<Control>,
    pub views: ViewLoad,
    pub jobs: Option<JobLoad>,
    pub history: Option<HistoryLoad>,
    pub processes: Vec<Instance>,
    pub timeline: Timeline,
    pub captures: Vec<LinkId>,
    pub notes: Vec<String>,
}

impl Plan {
    /// Cells count from 0 here.
    pub fn of(document: &Document, cell: usize) -> Result<Self, BadInput> {
        let plan = document
            .scenario(cell)
            .and_then(|scenario| Self::new(scenario, document.base_dir()));
        plan.map_err(|problem| document.explain(cell, &problem))
    }

    fn new(scenario: Scenario, base_dir: &Path) -> Result<Self, Problem> {
        let base_dir = std::path::absolute(base_dir)
            .map_err(|error| Problem::at("", format!("the working folder is gone: {error}")))?;
        let Topology {
            network,
            domains,
            mut notes,
        } = topology::build(&scenario.topology, &base_dir, scenario.seed)?;
        let addresses = Addresses::assign(&network);
        let routes = Routes::new(&network);
        let processes = processes::plan(&scenario.process, &network, &addresses, &base_dir)?;
        let timeline = Timeline::new(&scenario, &network, &routes, &processes)?;
        let control = Control::new(
            &scenario,
            &base_dir,
            (&network, &addresses, &routes),
            &domains,
            &timeline,
        )?;
        notes.extend(control.as_ref().and_then(|control| control.note(&network)));
        let views = ViewLoad::new(&scenario, &network)?;
        let jobs = scenario
            .jobs
            .as_ref()
            .map(|jobs| JobLoad::new(jobs, &network))
            .transpose()?;
        let history = scenario
            .history
            .as_ref()
            .map(|table| HistoryLoad::new(table, &network))
            .transpose()?;
        let captures = captures(&scenario, &network)?;
        Ok(Self {
            scenario,
            base_dir,
            network,
            addresses,
            routes,
            control,
            views,
            jobs,
            history,
            processes,
            timeline,
            captures,
            notes,
        })
    }

    /// Every CN stores history, with or without a `[history]` table.
    pub fn history_settings(&self) -> HistorySettings {
        let slowest_rate = self
            .control
            .as_ref()
            .and_then(|control| control.slowest_rate);
        HistorySettings {
            slowest_rate_bps: slowest_rate.and_then(|rate| rate.0.try_into().ok()),
            ..self
                .history
                .as_ref()
                .map(|load| load.settings)
                .unwrap_or_default()
        }
    }

    /// The planned one-way delay, if there is a route.
    pub fn delay(&self, from: HostId, to: HostId) -> Option<Duration> {
        Some(
            self.routes
                .path(from, to)?
                .iter()
                .map(|&hop| self.network.shape(hop).delay)
                .sum(),
        )
    }

    /// Whether a trial would do anything at all.
    pub fn has_work(&self) -> bool {
        self.control.is_some() || !self.processes.is_empty()
    }

    /// The hosts between which the trial's traffic runs.
    pub fn endpoints(&self) -> Vec<HostId> {
        let runs_a_process = |host| self.processes.iter().any(|instance| instance.host == host);
        let is_endpoint = |&host: &HostId| match self.network.host(host).role {
            Role::Cn => true,
            Role::Host => !self.processes.is_empty(),
            Role::Router | Role::Switch => runs_a_process(host),
        };
        let endpoints: Vec<_> = self.network.host_ids().filter(is_endpoint).collect();
        if endpoints.len() > 1 {
            return endpoints;
        }
        // A lone host can only be talking to routers.
        self.network
            .host_ids()
            .filter(|&host| self.addresses.of(host).is_some())
            .collect()
    }

    /// The files that a trial runs, each with a name that is the same on every machine.
    pub(super) fn programs(&self) -> Vec<(String, PathBuf)> {
        let written = self
            .scenario
            .node
            .binary
            .iter()
            .map(|binary| binary.display().to_string());
        let node = written.zip(
            self.control
                .as_ref()
                .and_then(|control| control.binary.clone()),
        );
        let processes = self
            .processes
            .chunk_by(|a, b| a.spec.order == b.spec.order)
            .filter_map(|group| {
                let program = group[0].invocation(&TrialValues::default()).program;
                // Joining leaves an absolute path as it is.
                let search_path = std::env::var_os("PATH").unwrap_or_default();
                let found = std::env::split_paths(&search_path)
                    .map(|dir| dir.join(&program))
                    .find(|path| processes::is_executable(path))?;
                Some((group[0].spec.table.command[0].0.clone(), found))
            });
        node.chain(processes).collect()
    }

    /// The hosts, the links and their shapes, as text that is equal for equal networks.
    pub(super) fn outline(&self) -> String {
        let mut outline = String::new();
        for host in &self.network.hosts {
            let _ = writeln!(outline, "{} {:?}", host.name, host.role);
        }
        for link in &self.network.links {
            let _ = writeln!(
                outline,
                "{} {} {:?}",
                link.ends[0].0, link.ends[1].0, link.shapes
            );
        }
        outline
    }
}

fn captures(scenario: &Scenario, network: &Network) -> Result<Vec<LinkId>, Problem> {
    if scenario.capture.len() > MAX_CAPTURES {
        return Err(Problem::at(
            "capture",
            format!("the limit is {MAX_CAPTURES} captured links"),
        ));
    }
    let directory = Directory::new(network);
    let link = |(index, pair)| Ok(directory.link(&format!("capture[{index}]"), pair)?.link);
    scenario.capture.iter().enumerate().map(link).collect()
}

/// The seed of a trial. It is the same in every cell, so that cells are compared in pairs.
pub fn trial_seed(seed: u64, repeat: u32) -> u64 {
    // 31 bits fit the integers of R, and the seed of any program.
    rand::Rng::next_u64(&mut random(seed, &format!("trial {repeat}"))) >> 33
}

/// Random numbers for one purpose, which no other purpose's draws can shift.
pub fn random(seed: u64, purpose: &str) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(
        Sha256::new()
            .chain_update(seed.to_le_bytes())
            .chain_update(purpose)
            .finalize()
            .into(),
    )
}
