//! The plan of one cell of a sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use skewlab_lab::trial::{MAX_CAPTURES, Observation};
use skewlab_net::addresses::Addresses;
use skewlab_net::import::Imported;
use skewlab_net::names::Directory;
use skewlab_net::netem::netem_obstacle;
use skewlab_net::network::{Direction, HostId, LinkId, Network};
use skewlab_net::routes::Routes;
use skewlab_net::shape::Shape;
use skewlab_net::{Problem, topology};

use super::timeline::{Change, Names, Timeline};
use super::{Alias, Disk, Parts, Program, ProgramId, Variation};
use crate::scenario::tables::Scenario;

/// The network and the timeline come from the scenario, and workloads add the rest.
pub struct Plan {
    pub scenario: Scenario,
    /// Where relative paths start.
    pub base_dir: PathBuf,
    pub disk: Option<Disk>,
    pub network: Network,
    pub addresses: Addresses,
    pub routes: Routes,
    /// The CN of each router that has one.
    pub domains: BTreeMap<HostId, HostId>,
    pub timeline: Timeline,
    pub captures: Vec<LinkId>,
    pub observation: Option<Observation>,
    /// Only under `explain`.
    pub variation: Option<Variation>,
    /// Sentences for the summary.
    pub notes: Vec<String>,
    pub programs: Vec<Program>,
    pub aliases: Vec<Alias>,
    /// The hosts between which traffic runs, so that their paths are calibrated. Without any, a
    /// trial would do nothing.
    pub endpoints: BTreeSet<HostId>,
    /// Whether some workload has work that a trial waits for.
    pub has_foreground: bool,
    /// The files that a trial runs, each by a name that is the same on every machine.
    pub binaries: BTreeMap<String, PathBuf>,
    /// What hosts find first on their `PATH`. One without a path is the running program.
    pub commands: BTreeMap<String, Option<PathBuf>>,
    /// Whether programs write into the trial's logs themselves.
    pub shares_logs: bool,
    pub parts: Parts,
}

impl Plan {
    /// With no workload's part in it, and an empty timeline.
    pub(crate) fn new(scenario: Scenario, base_dir: &Path) -> Result<Self, Problem> {
        let base_dir = std::path::absolute(base_dir)
            .map_err(|error| Problem::at("", format!("the working folder is gone: {error}")))?;
        let Imported {
            network,
            domains,
            mut notes,
        } = topology::build(&scenario.topology, &base_dir, scenario.seed)?;
        let disk = Disk::named(&scenario.disk, &base_dir)?;
        notes.extend(disk.as_ref().map(Disk::note));
        Ok(Self {
            disk,
            addresses: Addresses::assign(&network),
            routes: Routes::new(&network),
            captures: captures(&scenario, &network)?,
            observation: scenario.wire.observation(scenario.warmup)?,
            variation: None,
            scenario,
            base_dir,
            network,
            domains,
            notes,
            timeline: Timeline::default(),
            programs: Vec::new(),
            aliases: Vec::new(),
            endpoints: BTreeSet::new(),
            has_foreground: false,
            binaries: BTreeMap::new(),
            commands: [("skewlab".to_owned(), None)].into(),
            shares_logs: false,
            parts: Parts::default(),
        })
    }

    /// Adds the scenario's events and random faults to those that workloads have put on the timeline.
    pub(crate) fn read_timeline(&mut self) -> Result<(), Problem> {
        for (index, event) in self.scenario.event.iter().enumerate() {
            if let Some(settings) = &event.set {
                let notes = settings.load_traces(&format!("event[{index}].set"), &self.base_dir)?;
                self.notes.extend(notes);
            }
        }
        let of_workloads = std::mem::take(&mut self.timeline.events);
        self.timeline = Timeline::new(&self.scenario, &self.names(), of_workloads)?;
        Ok(())
    }

    /// Gives the id of the first. The others follow it.
    pub fn add_programs(&mut self, programs: impl IntoIterator<Item = Program>) -> ProgramId {
        let first = ProgramId(self.programs.len());
        self.programs.extend(programs);
        first
    }

    pub fn program(&self, id: ProgramId) -> &Program {
        &self.programs[id.0]
    }

    pub fn names(&self) -> Names<'_> {
        Names {
            directory: Directory::new(&self.network),
            programs: &self.programs,
            aliases: &self.aliases,
        }
    }

    /// The planned one-way delay, if there is a route, or if programs could make one.
    pub fn delay(&self, from: HostId, to: HostId) -> Option<Duration> {
        Some(
            self.routes
                .likely_path(from, to)?
                .iter()
                .map(|&hop| self.network.shape(hop).delay)
                .sum(),
        )
    }

    /// The hosts, the links and their shapes, as text that is equal for equal networks.
    pub(crate) fn outline(&self) -> String {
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
        // The scenario has only the names of the traces that events set.
        for traced in self.later_shapes().filter_map(|(_, shape)| shape.trace) {
            let _ = writeln!(outline, "{traced:?}");
        }
        let Network {
            addressing,
            link_names,
            subnets,
            ..
        } = &self.network;
        if *addressing != Default::default() || !link_names.is_empty() {
            let _ = writeln!(outline, "{addressing:?} {link_names:?} {subnets:?}");
        }
        outline
    }

    /// Why netem cannot shape the links, at the start or after some event.
    pub fn netem_obstacle(&self) -> Option<String> {
        netem_obstacle(&self.network, self.shapes())
    }

    /// Each direction's shape at the start, and after each event that sets it.
    pub fn shapes(&self) -> impl Iterator<Item = (Direction, Shape)> {
        let network = &self.network;
        let first = network.directions().map(|d| (d, *network.shape(d)));
        first.chain(self.later_shapes().map(|(d, shape)| (d, *shape)))
    }

    pub(crate) fn later_shapes(&self) -> impl Iterator<Item = (Direction, &Shape)> {
        let sets = self
            .timeline
            .events
            .iter()
            .filter_map(|it| match &it.change {
                Change::Set { link, shapes, .. } => Some((link.link, shapes)),
                _ => None,
            });
        sets.flat_map(|(link, shapes)| Direction::both(link).into_iter().zip(shapes.iter()))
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
