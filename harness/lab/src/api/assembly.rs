//! Building a lab from a planned network. A test's lab and a trial's are both built here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use skewlab_net::addresses::Addresses;
use skewlab_net::change::{Links, Variation};
use skewlab_net::host_limits::Limits;
use skewlab_net::network::{HostId, LinkId, Network, Role};
use skewlab_net::shape::Shape;
use skewlab_net::tcp::Tcp;
use skewlab_net::topology::DEFAULT_SEED;
use skewlab_net::wording::count;

use super::Lab;
use super::machines::start_disks;
use super::tenancy::Tenancy;
use crate::health::{Monitor, OwnLimit, calibrate};
use crate::host::cgroups::Cgroups;
use crate::host::discovery::Tables;
use crate::host::private::Shared;
use crate::host::{GROUP, Hosts};
use crate::link::checksums;
use crate::link::reconciler::Reconciler;
use crate::link::wire::Wire;
use crate::observe::capture::Capture;
use crate::observe::{Observation, Observer};
use crate::process::directory::HostDirectory;
use crate::shaper::Shaper;
use crate::shaper::batching::carries_batches;
use crate::shaper::choice::Demands;
use crate::shaper::in_order::Order;
use crate::sys::limits;
use crate::sys::moment::Moment;

/// All that a lab is built from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LabSpec<'a> {
    /// Its hosts and links.
    pub network: &'a Network,
    /// What shapes the links.
    pub shaper: Shaper,
    /// Decides loss, jitter and the like.
    pub seed: u64,
    /// The TCP settings of every host.
    pub tcp: Tcp,
    /// The pcapng file for each link that is to be captured.
    pub captures: BTreeMap<LinkId, PathBuf>,
    /// Whether packets on every link have their final checksums, and not only on a captured one.
    pub checksums: bool,
    /// Programs that every host finds first on its `PATH`: each name with an absolute path.
    pub programs: BTreeMap<String, PathBuf>,
    /// Folders that the hosts' own must not hide.
    pub shared: Vec<Shared>,
    /// The shapes that changes will give to links. A TCP connection settles whether it uses ECN when
    /// it opens, so the hosts must know of them from the start.
    pub later_shapes: Vec<Shape>,
    /// The hosts' limits and disks.
    pub limits: Limits,
    /// Other delays than the network's.
    pub variation: Option<Variation>,
    /// What its verdict rests on.
    pub watch: Watch,
    /// The hosts between which traffic will run. Their paths give the typical round trip.
    pub endpoints: BTreeSet<HostId>,
    /// A folder on the disk that the hosts use, which is then watched too.
    pub disk: Option<PathBuf>,
    /// What is counted of flows and of each link over time.
    pub observation: Option<Observation>,
}

/// How closely a lab's health is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    /// The lab has no verdict, and no thread that wakes to read the machine's load.
    Off,
    /// The paths are taken on trust.
    Passive,
    /// Probes measure the paths first, which takes about as long as the longest.
    Calibrated,
}

impl<'a> LabSpec<'a> {
    /// The defaults, with this network and this shaper.
    pub fn new(network: &'a Network, shaper: Shaper) -> Self {
        Self {
            network,
            shaper,
            seed: DEFAULT_SEED,
            tcp: Tcp::default(),
            captures: BTreeMap::new(),
            checksums: false,
            programs: BTreeMap::new(),
            shared: Vec::new(),
            later_shapes: Vec::new(),
            limits: Limits::new(),
            variation: None,
            watch: Watch::Off,
            endpoints: network.with_role(Role::Host).collect(),
            disk: None,
            observation: None,
        }
    }
}

impl Lab {
    /// Once it returns, every link carries packets and every name resolves.
    pub(super) fn build(spec: &LabSpec) -> Result<Self> {
        let network = spec.network;
        skewlab_net::limits::check(network)?;
        limits::check_open_files(network)?;
        Demands::of(network, network.shapes()).check(spec.shaper)?;
        let mut lab = Self::assemble(spec).map_err(limits::name_limit)?;
        if let Some(variation) = &spec.variation {
            let mut links = lab.lock_links();
            let plain = links.clone();
            links.variation = variation.clone();
            // Every link, since a change seeds netem anew and the trials of a pair must draw alike.
            lab.reshape(&plain, &links, network.directions())?;
            (variation.disks.iter()).try_for_each(|&host| lab.follow_limits(host, &links))?;
        }
        lab.watch(spec)?;
        if let Some(wanted) = spec.observation {
            let observer = Observer::new(network, &lab.hosts.addresses, wanted, Moment::now());
            lab.reconciler.hold().wire.observe(observer)?;
        }
        Ok(lab)
    }

    /// Has flows and every trace count from `origin`, when the workload begins.
    pub(super) fn start_clock_at(&mut self, origin: Moment) -> Result<()> {
        self.origin = origin;
        self.reconciler.hold().wire.shaping.start_clock(origin)
    }

    fn assemble(spec: &LabSpec) -> Result<Self> {
        let (network, addresses) = (spec.network, &Addresses::assign(spec.network));
        let (tenancy, began) = (Tenancy::take()?, Instant::now());
        let cgroups = Cgroups::make(network, &spec.limits)?;
        let mut links = Links::default();
        links.limits = spec.limits.clone();
        let neighbours = Tables::reserve(network, addresses)?;
        let tapped = !spec.captures.is_empty();
        let mut wire = Wire::new(network, spec.shaper, spec.seed, tapped)?;
        let hosts = Arc::new(Hosts::create(network, addresses, &spec.tcp)?);
        let (size, took) = (count(network.hosts.len(), "host"), began.elapsed());
        tracing::debug!("made {size} in {took:.1?}");

        let is_inspected = |link: &LinkId| spec.checksums || spec.captures.contains_key(link);
        let batches = |d| carries_batches(spec.shaper, network.shape(d), is_inspected(&d.link));
        for group in Vec::from_iter(network.host_ids()).rchunks(GROUP) {
            wire.connect(&hosts, group, spec.shaper)?;
            hosts.configure(group, wire.order == Order::Ringed, batches)?;
        }
        wire.attach()?;
        let inspected = (0..network.links.len()).map(LinkId).filter(is_inspected);
        checksums::complete_on_delivery(&wire.namespace, inspected)?;
        if spec.checksums {
            checksums::complete_on_sending(&hosts)?;
        }
        if spec.shaper == Shaper::Netem {
            wire.await_running(network.directions())?;
        }
        let (size, took) = (count(network.links.len(), "link"), began.elapsed() - took);
        tracing::debug!("made {size} and the routes in {took:.1?}");
        let mut lab = Self {
            #[cfg(feature = "tokio")]
            runtimes: super::tasks::Runtimes::default(),
            monitor: None,
            origin: Moment::default(),
            tenancy,
            disks: start_disks(&hosts, &links)?,
            cgroups,
            directory: HostDirectory::new(&hosts, &spec.programs, &spec.shared)?,
            shaper: spec.shaper,
            order: wire.order,
            reconciler: Reconciler::start(wire, &hosts, neighbours)?,
            hosts,
            capture: None,
            captures: spec.captures.clone(),
            asks_for_ecn: AtomicBool::new(false),
            checksums: spec.checksums,
            links: Mutex::new(links),
        };
        let first_shapes = network.shapes().map(|(_, shape)| shape);
        lab.ask_for_ecn(first_shapes.chain(spec.later_shapes.iter().copied()))?;
        lab.start_capture()?;
        Ok(lab)
    }

    fn watch(&mut self, spec: &LabSpec) -> Result<()> {
        let (hosts, endpoints) = (&self.hosts, &spec.endpoints);
        let calibration = match spec.watch {
            Watch::Off => return Ok(()),
            Watch::Passive => calibrate::assume(hosts, &self.lock_links(), endpoints),
            Watch::Calibrated => calibrate::calibrate(hosts, &self.lock_links(), endpoints)?,
        };
        // Neither the probes count, nor what an IPv6 host reports before its link's other end is there.
        self.capture = None;
        self.reconciler.hold().wire.shaping.restart()?;
        self.start_capture()?;
        let mut limits = Vec::new();
        for (host, cgroup) in self.cgroups.of_cpu() {
            limits.push(OwnLimit::new(
                self.hosts.namespace(host).id()?,
                cgroup.into(),
            ));
        }
        self.monitor = Some(Monitor::start(calibration, spec.disk.as_deref(), limits)?);
        Ok(())
    }

    fn start_capture(&mut self) -> Result<()> {
        if !self.captures.is_empty() {
            let (wire, network) = (&self.reconciler.hold().wire.namespace, &self.hosts.network);
            self.capture = Some(Capture::start(wire, network, &self.captures)?);
        }
        Ok(())
    }
}

/// Nothing outside this crate can break a lab's shaping, so these are no conformance cases.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Result, ShaperChoice, isolate};

    /// Breaks the shaping as an accident might: it stops the builtin shaper, or removes a netem.
    fn sabotage(lab: &Lab) {
        lab.reconciler.hold().wire.shaping.sabotage().unwrap();
    }

    fn pair(settings: &str) -> Result<Lab> {
        let shaper = match std::env::var("SKEWLAB_TEST_SHAPER").as_deref() {
            Ok("netem") => ShaperChoice::Netem,
            Ok("builtin") => ShaperChoice::Builtin,
            _ => ShaperChoice::Auto,
        };
        let hosts = Lab::builder().shaper(shaper).hosts(["a", "b"]);
        hosts.link("a", "b", settings).build()
    }

    #[test]
    fn case_24_broken_shaping_makes_the_trial_invalid() -> Result<()> {
        isolate(|| {
            let lab = pair("delay=5ms")?;
            sabotage(&lab);
            assert!(lab.set("a", "b", "delay=6ms").is_err());
            assert!(lab.cut("a", "b").is_err());
            let reason = lab.verdict()?.reason.unwrap();
            let expected = match lab.shaper() {
                Shaper::Netem => "the shaping of the link from a to b was removed",
                Shaper::Builtin => "the shaper died",
            };
            assert!(reason.contains(expected), "{reason}");
            assert_eq!(crate::api::TrialLab(lab).finish()?.0.len(), 2);
            Ok(())
        })
    }

    #[test]
    fn calibration_finds_shaping_that_is_missing_from_the_start() -> Result<()> {
        isolate(|| {
            let mut lab = pair("delay=100ms")?;
            sabotage(&lab);
            let network = lab.planned().clone();
            let mut spec = LabSpec::new(&network, lab.shaper());
            spec.watch = Watch::Calibrated;
            lab.watch(&spec).unwrap();
            let broken = lab.monitor.take().unwrap().calibration.broken_path.unwrap();
            assert!(broken.contains("from a to b"), "{broken}");
            Ok(())
        })
    }
}
