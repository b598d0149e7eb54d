//! The [`Lab`] that tests and trials hold. It assembles a lab from the other folders, and applies changes to it.

mod apply;
mod assembly;
mod builder;
mod faults;
mod in_host;
mod link_settings;
mod machines;
mod named_link;
mod names;
mod session;
#[cfg(feature = "tokio")]
mod tasks;
mod tenancy;
mod trial_lab;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};

use skewlab_net::change::Links;
use skewlab_net::network::{LinkId, Network};

pub use self::apply::Changed;
pub use self::assembly::{LabSpec, Watch};
pub use self::builder::Builder;
pub use self::link_settings::Settings;
pub use self::named_link::NamedLink;
pub use self::names::ToHost;
pub use self::session::Session;
use self::tenancy::Tenancy;
pub use self::trial_lab::TrialLab;
use crate::error::{Error, Result};
use crate::health::{Health, Monitor, Samples, Verdict};
use crate::host::Hosts;
use crate::host::cgroups::Cgroups;
use crate::link::reconciler::Reconciler;
use crate::observe::capture::Capture;
use crate::observe::counters::Counters;
use crate::process::directory::HostDirectory;
use crate::shaper::Shaper;
use crate::shaper::in_order::Order;
use crate::storage::Disks;
use crate::sys::moment::Moment;

/// A network that exists. Threads can share it.
///
/// A sandbox holds one at a time, and dropping it kills every other process of the sandbox.
pub struct Lab {
    // Fields are dropped in this order, and the tasks and the processes must go first.
    #[cfg(feature = "tokio")]
    runtimes: tasks::Runtimes,
    monitor: Option<Monitor>,
    /// When the workload began.
    origin: Moment,
    tenancy: Tenancy,
    directory: HostDirectory,
    disks: Option<Disks>,
    cgroups: Cgroups,
    hosts: Arc<Hosts>,
    /// It has the wire.
    reconciler: Reconciler,
    shaper: Shaper,
    order: Order,
    capture: Option<Capture>,
    captures: BTreeMap<LinkId, PathBuf>,
    asks_for_ecn: AtomicBool,
    checksums: bool,
    /// Held throughout a change.
    links: Mutex<Links>,
}

impl Lab {
    /// Starts to describe a lab, as yet without hosts.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// What shapes its links.
    pub fn shaper(&self) -> Shaper {
        self.shaper
    }

    /// Every address of a host or a router, in the order of its interfaces, IPv4 before IPv6.
    pub fn addresses(&self, host: impl ToHost) -> Result<Vec<IpAddr>> {
        self.address(&host)?;
        Ok(self.hosts.addresses.all_of(host.find_in(self.planned())?))
    }

    /// The address that the name of a host or a router resolves to: of IPv4, if it has both.
    pub fn address(&self, host: impl ToHost) -> Result<IpAddr> {
        let host = host.find_in(self.planned())?;
        let refuse = || Error::NoAddress {
            switch: self.planned().name(host).into(),
        };
        self.hosts.addresses.of(host).ok_or_else(refuse)
    }

    /// What the link between two neighbours has done so far with the packets from the first.
    pub fn counters_between(&self, from: impl ToHost, to: impl ToHost) -> Result<Counters> {
        let direction = names::direction(self.planned(), from, to)?;
        Ok(self.all_counters()?[direction.index()])
    }

    /// Whether the lab has been true to its settings since it was built, or else why not.
    ///
    /// It tells of a defect of the lab, of packets that the machine dropped, and of delay that a
    /// busy machine added.
    pub fn verdict(&self) -> Result<Verdict> {
        Ok(self.read_health()?.verdict(Samples::default()))
    }

    fn read_health(&self) -> Result<Health> {
        let unwatched = || Error::invalid("this lab was built without a watch");
        let monitor = self.monitor.as_ref().ok_or_else(unwatched)?;
        let missed = self.capture.as_ref().map_or(0, Capture::missed);
        let links = self.lock_links();
        let batches = |direction| {
            let shape = links.shape(self.planned(), direction);
            [self.shaper, Shaper::Builtin].map(|shaper| self.batches(shaper, direction, &shape))
        };
        let batches = Vec::from_iter(self.planned().directions().map(batches));
        drop(links);
        let health = monitor.health(&self.hosts, &self.reconciler, missed, self.origin, &batches);
        let mut health = health.map_err(Error::of)?;
        if let Some(disks) = &self.disks {
            health.add_stalls(disks.stalls().map_err(Error::of)?);
        }
        Ok(health)
    }

    fn all_counters(&self) -> Result<Vec<Counters>> {
        self.reconciler.hold().wire.counters().map_err(Error::of)
    }

    fn planned(&self) -> &Network {
        &self.hosts.network
    }

    fn lock_links(&self) -> MutexGuard<'_, Links> {
        self.links.lock().expect("changing links does not panic")
    }
}

impl fmt::Debug for Lab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lab")
            .field("hosts", &self.planned().hosts.len())
            .field("links", &self.planned().links.len())
            .field("shaper", &self.shaper)
            .finish_non_exhaustive()
    }
}
