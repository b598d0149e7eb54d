//! What a program that runs trials needs of a lab, beyond what a test does.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::time::Duration;

use skewlab_net::change::{Change, Links};
use skewlab_net::network::{Direction, HostId, Network};
use skewlab_net::shape::Shape;
use skewlab_net::units::Size;

use super::{Changed, Lab, LabSpec};
use crate::error::{Error, Result};
use crate::health::{Health, Monitor};
use crate::observe::Traffic;
use crate::observe::counters::Counters;
use crate::process::command::Command;
use crate::process::request;
use crate::process::supervised::{Launch, Supervised};
use crate::shaper::lateness::PeakLoad;
use crate::sys::moment::Moment;
use crate::sys::mounts::handle_on;

/// A [`Lab`] whose parts are known by their ids, whose clock starts when it is told to, and whose
/// record is taken at its end.
#[derive(Debug)]
pub struct TrialLab(pub(super) Lab);

impl TrialLab {
    /// Once it returns, every link carries packets and every name resolves.
    pub fn build(spec: &LabSpec) -> Result<Self> {
        Lab::build(spec).map(Self).map_err(Error::of)
    }

    /// Ends the start-up, and gives the time at which the workload begins, which is `lead` from now.
    ///
    /// Flows and traces count from then. Until then, a traced link has its mean rate, its shortest
    /// delay and no loss.
    pub fn start_clock(&mut self, lead: Duration) -> Result<Moment> {
        // Otherwise the crowding of the start-up would be put down to the first operations.
        let caught_up = self.0.monitor.iter().try_for_each(Monitor::catch_up);
        let origin = Moment::now() + lead;
        let started = caught_up.and_then(|()| self.0.start_clock_at(origin));
        started.map(|()| origin).map_err(Error::of)
    }

    /// Makes changes of the network as one, as [`Lab::cut`] and the like do for a single change.
    ///
    /// The lab does not know which programs a trial has. So the caller carries out their faults,
    /// and puts a host in the place of each alias.
    pub fn apply(&self, changes: &[Change]) -> Result<Changed> {
        self.0.make(changes)
    }

    /// Takes a change into a copy of [`links`](Self::links), or refuses it as `apply` would.
    pub fn rehearse(&self, links: &mut Links, change: &Change) -> Result<()> {
        self.0.admit(links, change)
    }

    /// Starts a program as [`Lab::spawn`] does, or prepares it to start together with others.
    pub fn launch(&self, host: HostId, command: &Command, launch: Launch) -> Result<Supervised> {
        self.0.start(host, command, launch)
    }

    /// The files with which a process outside the sandbox can
    /// [start programs](crate::runner::run_from_outside) in a host.
    pub fn entrance(&self, host: HostId) -> Result<Vec<OwnedFd>> {
        let network = self.0.hosts.namespace(host).file().try_clone()?;
        Ok(vec![handle_on(request::SOCKET)?, network.into()])
    }

    /// Its hosts and links, with the settings that it was built with.
    pub fn network(&self) -> &Network {
        self.0.planned()
    }

    /// What changes have made of its links.
    pub fn links(&self) -> Links {
        self.0.lock_links().clone()
    }

    /// Lifts the CPU limits of these hosts while faults hit their programs, or puts them back.
    pub fn throttle(&self, hosts: &BTreeSet<HostId>, is_on: bool) -> Result<()> {
        let links = self.0.lock_links();
        self.0
            .cgroups
            .throttle(&(hosts - &links.crashed), is_on.then_some(&links.limits))
            .map_err(Error::of)
    }

    /// Whether the host is without power.
    pub fn has_crashed(&self, host: HostId) -> bool {
        self.0.lock_links().crashed.contains(&host)
    }

    /// Says so if the kernel has killed a process for its host's memory limit since the last call.
    pub fn take_memory_kill(&self) -> Result<Option<String>> {
        let hosts = self.0.cgroups.take_kills().map_err(Error::of)?;
        let describe = |&host: &HostId| {
            let limit = self.0.lock_links().limits[&host].memory_bytes();
            let limit = limit.map_or("the machine's memory".into(), |it| {
                format!("its memory limit of {}", Size(it))
            });
            format!(
                "{} reached {limit}, and the kernel killed a process there",
                self.network().name(host)
            )
        };
        Ok((!hosts.is_empty()).then(|| Vec::from_iter(hosts.iter().map(describe)).join("; ")))
    }

    /// A direction's present settings, whether or not the link is cut or down.
    pub fn shape(&self, direction: Direction) -> Shape {
        self.0.lock_links().shape(self.network(), direction)
    }

    /// The way that packets take now. `None` also where programs make the routes that it needs.
    pub fn path(&self, from: HostId, to: HostId) -> Option<Vec<Direction>> {
        self.0.hosts.path(from, to)
    }

    /// The counts so far, by [`Direction::index`].
    pub fn counters(&self) -> Result<Vec<Counters>> {
        self.0.all_counters()
    }

    /// What [`Lab::verdict`] rests on, so that a trial can add its own stalls and the times of its
    /// samples. Call it when the workload ends, before the processes are stopped.
    pub fn health(&self) -> Result<Health> {
        self.0.read_health()
    }

    /// Kills the processes and completes the captures. Gives the final counts, which the captures and
    /// the series agree with, and the traffic if it was observed. Dropping the lab then removes it.
    pub fn finish(&mut self) -> Result<(Vec<Counters>, Option<Traffic>)> {
        self.0.take_down().map_err(Error::of)
    }

    /// How many packets the shaper was offered at its busiest, if it can tell.
    pub(crate) fn peak_load(&self) -> anyhow::Result<Option<PeakLoad>> {
        Ok(self.0.reconciler.hold().wire.shaping.lateness()?.load)
    }
}

impl Deref for TrialLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.0
    }
}

impl Lab {
    fn take_down(&mut self) -> anyhow::Result<(Vec<Counters>, Option<Traffic>)> {
        self.monitor = None;
        self.tenancy.evict()?;
        if let Some(capture) = &mut self.capture {
            let captured: Vec<_> = self.captures.keys().copied().collect();
            self.reconciler.hold().wire.halt(&captured)?;
            capture.finish()?;
        }
        let taken = self.reconciler.hold().wire.take_observer()?;
        let Some((observer, counted)) = taken else {
            return Ok((self.all_counters()?, None));
        };
        let (counters, traffic) = observer.finish(counted, || {
            let mut holders = Vec::new();
            for host in self.planned().host_ids() {
                let added = self.hosts.added_addresses(host)?;
                holders.extend(added.into_iter().map(|address| (host, address)));
            }
            Ok(holders)
        })?;
        Ok((counters, Some(traffic)))
    }
}
