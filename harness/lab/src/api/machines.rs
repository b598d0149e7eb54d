//! Hosts as machines: their power, their limits and their disks.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;
use skewlab_net::change::{Change, Links};
use skewlab_net::host_limits::{self, HostLimits, Storage};
use skewlab_net::names::Directory;
use skewlab_net::network::HostId;

use super::{Lab, ToHost};
use crate::error::Result;
use crate::host::Hosts;
use crate::process::request::{self, Request};
use crate::process::residents::Residents;
use crate::storage::{self, Disk, Disks};
use crate::sys::connections;

/// Each change returns once it is in force.
impl Lab {
    /// Cuts the host's power. Its programs and tasks end at once, and not even a reset leaves it. It
    /// forgets its TCP connections, its `/run`, and what was not synced to its [disk](Self::disk).
    pub fn crash(&self, host: impl ToHost) -> Result<()> {
        let hosts = vec![host.find_in(self.planned())?];
        self.change(Change::Power {
            hosts,
            is_on: false,
        })
    }

    /// Brings a host back after a [`crash`](Self::crash). It starts no program.
    pub fn restart(&self, host: impl ToHost) -> Result<()> {
        let hosts = vec![host.find_in(self.planned())?];
        self.change(Change::Power { hosts, is_on: true })
    }

    /// Changes those of the host's limits that it names. The lab must have been built with each of
    /// them, by [`Builder::limit`](super::Builder::limit).
    pub fn limit(&self, host: impl ToHost, limits: &str) -> Result<()> {
        let name = self.planned().name(host.find_in(self.planned())?);
        let limits = HostLimits::parse(name, limits.split_whitespace())?;
        let (hosts, limits) = limits.resolve("", &Directory::new(self.planned()))?;
        self.change(Change::Limit(hosts, limits.into()))
    }

    /// The folder that is on the host's modelled disk. Every host and the test itself can use it.
    pub fn disk(&self, host: impl ToHost) -> Result<PathBuf> {
        let host = host.find_in(self.planned())?;
        let name = self.planned().name(host);
        match self.lock_links().storage(host) {
            Some(_) => Ok(storage::folder(name)),
            None => Err(host_limits::unprepared("has no disk", name, "storage = {}").into()),
        }
    }

    /// Ends what runs in these hosts, whose links must be silent already.
    pub(super) fn halt(&self, hosts: &BTreeSet<HostId>) -> anyhow::Result<Residents> {
        #[cfg(feature = "tokio")]
        self.runtimes.end(hosts);
        self.cgroups.throttle(hosts, None)?;
        let networks = hosts.iter().map(|&host| self.hosts.namespace(host).id());
        Residents::stop(networks.collect::<std::io::Result<_>>()?)
    }

    /// Makes halted hosts forget all that a loss of power would.
    pub(super) fn wipe(
        &self,
        hosts: &BTreeSet<HostId>,
        halted: Residents,
        links: &Links,
    ) -> anyhow::Result<()> {
        // Before the kill, because an older kernel cannot close a socket that has lost its process.
        let forget = |&host: &HostId| self.hosts.namespace(host).enter(connections::forget)?;
        let forgotten = hosts.iter().try_for_each(forget);
        halted.kill().and(forgotten)?;
        for &host in hosts {
            self.switch(host, false)?;
            if let Some(disks) = self
                .disks
                .as_ref()
                .filter(|_| links.storage(host).is_some())
            {
                disks.crash(self.planned().name(host))?;
            }
        }
        Ok(())
    }

    /// Says whether programs may start in the host.
    pub(super) fn switch(&self, host: HostId, is_on: bool) -> anyhow::Result<()> {
        let host = self.planned().name(host).into();
        request::ask(&Request::Power { host, is_on }, &[]).map(drop)
    }

    pub(super) fn follow_limits(&self, host: HostId, links: &Links) -> anyhow::Result<()> {
        let name = self.planned().name(host);
        let set = self.cgroups.set(host, &links.limits[&host]);
        set.with_context(|| format!("cannot change the limits of {name}"))?;
        match self.disks.as_ref().zip(links.storage(host)) {
            Some((disks, storage)) => disks.set(name, disk(storage)),
            None => Ok(()),
        }
    }
}

/// A lab without modelled storage has no server for it.
pub(super) fn start_disks(hosts: &Hosts, links: &Links) -> anyhow::Result<Option<Disks>> {
    let of = |&host: &HostId| {
        let network = hosts.namespace(host).file();
        Some((
            hosts.network.name(host),
            network,
            disk(links.storage(host)?),
        ))
    };
    let disks = Vec::from_iter(links.limits.keys().filter_map(of));
    let start = || Disks::start(request::ask(&Request::Storage, &[])?.0, &disks);
    (!disks.is_empty()).then(start).transpose()
}

fn disk(storage: Storage) -> Disk {
    Disk {
        sync: storage.sync.unwrap_or_default().0,
        size: storage.size.map(|size| size.0),
    }
}
