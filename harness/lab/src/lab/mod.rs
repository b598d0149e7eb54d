//! The one type through which a test and a trial both use a network.

mod builder;
mod changes;
mod faults;
mod named_link;
mod names;
mod observing;
mod queues;
mod running;
#[cfg(feature = "tokio")]
mod tasks;
mod tenancy;

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use skewlab_net::addresses::Addresses;
use skewlab_net::network::{Direction, HostId, LinkId, Network};
use skewlab_net::shape::Shape;
use skewlab_net::tcp::Tcp;
use skewlab_net::topology::DEFAULT_SEED;
use skewlab_net::wording::count;

pub use self::builder::Builder;
use self::changes::Links;
pub use self::changes::{Changed, LinkChange};
pub use self::named_link::NamedLink;
pub use self::names::ToHost;
use self::tenancy::Tenancy;
use crate::capture::Capture;
use crate::checksums;
use crate::counters::Counters;
use crate::discovery::Tables;
use crate::error::{Error, Result};
use crate::hosts::{GROUP, Hosts};
use crate::lateness::Lateness;
use crate::limits;
use crate::moment::Moment;
use crate::monitor::{Health, Monitor, Samples, Verdict};
use crate::offload::carries_batches;
use crate::order::Order;
use crate::programs::interiors::Interiors;
use crate::sandbox::interior::Shared;
use crate::shaping::Shaper;
use crate::upkeep::Upkeep;
use crate::wire::Wire;

/// All that [`Lab::build`] needs besides the network.
#[derive(Clone, Debug)]
pub struct Options {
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
}

/// A network that exists. Threads can share it.
///
/// A sandbox holds one at a time, and dropping it kills every other process of the sandbox.
pub struct Lab {
    // Fields are dropped in this order, and the tasks and the processes must go first.
    #[cfg(feature = "tokio")]
    runtimes: tasks::Runtimes,
    /// Only a [`Builder`] starts one. A trial has a watch of its own.
    monitor: Option<Monitor>,
    tenancy: Tenancy,
    interiors: Interiors,
    pub(crate) hosts: Arc<Hosts>,
    /// It has the wire.
    upkeep: Upkeep,
    shaper: Shaper,
    order: Order,
    capture: Option<Capture>,
    captures: BTreeMap<LinkId, PathBuf>,
    asks_for_ecn: AtomicBool,
    checksums: bool,
    /// Held throughout a change.
    links: Mutex<Links>,
}

impl Options {
    /// The defaults, with this shaper.
    pub fn new(shaper: Shaper) -> Self {
        Self {
            shaper,
            seed: DEFAULT_SEED,
            tcp: Tcp::default(),
            captures: BTreeMap::new(),
            checksums: false,
            programs: BTreeMap::new(),
            shared: Vec::new(),
        }
    }
}

impl Lab {
    /// Starts to describe a lab, as yet without hosts.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Its hosts and links, with the settings that it was built with.
    pub fn network(&self) -> &Network {
        &self.hosts.network
    }

    /// What shapes its links.
    pub fn shaper(&self) -> Shaper {
        self.shaper
    }

    /// Every address of a host or a router, in the order of its interfaces, IPv4 before IPv6.
    pub fn addresses(&self, host: impl ToHost) -> Result<Vec<IpAddr>> {
        self.address(&host)?;
        Ok(self.hosts.addresses.all_of(host.find_in(self.network())?))
    }

    /// The address that the name of a host or a router resolves to: of IPv4, if it has both.
    pub fn address(&self, host: impl ToHost) -> Result<IpAddr> {
        let host = host.find_in(self.network())?;
        let refuse = || Error::NoAddress {
            switch: self.network().name(host).into(),
        };
        self.hosts.addresses.of(host).ok_or_else(refuse)
    }

    /// What the link between two neighbours has done so far with the packets from the first.
    pub fn counters_between(&self, from: impl ToHost, to: impl ToHost) -> Result<Counters> {
        let direction = names::direction(self.network(), from, to)?;
        Ok(self.counters()?[direction.index()])
    }

    /// Whether the lab has been true to its settings since it was built, or else why not.
    ///
    /// It tells of a defect of the lab, of packets that the machine dropped, and of delay that a
    /// busy machine added. A lab that no [`Builder`] made needs a [`Watch`](crate::health::Watch).
    pub fn verdict(&self) -> Result<Verdict> {
        let unwatched = || Error::invalid("this lab gets its verdict from a `Watch`");
        let monitor = self.monitor.as_ref().ok_or_else(unwatched)?;
        let health = self.health(monitor, Moment::default())?;
        Ok(health.verdict(Samples::default()))
    }
}

/// For a trial runner, which has planned the network and knows its parts by their ids.
impl Lab {
    /// Once it returns, every link carries packets and every name resolves.
    pub fn build(network: &Network, addresses: &Addresses, options: &Options) -> Result<Self> {
        skewlab_net::limits::check(network).map_err(|error| Error::invalid(error.0))?;
        limits::check_open_files(network)?;
        limits::check_shaper(options.shaper, network, |d| *network.shape(d))?;
        Ok(Self::assemble(network, addresses, options).map_err(limits::name_limit)?)
    }

    fn assemble(
        network: &Network,
        addresses: &Addresses,
        options: &Options,
    ) -> anyhow::Result<Self> {
        let (tenancy, began) = (Tenancy::take()?, Instant::now());
        let neighbours = Tables::reserve(network, addresses)?;
        let tapped = !options.captures.is_empty();
        let mut wire = Wire::new(network, options.shaper, options.seed, tapped)?;
        let hosts = Arc::new(Hosts::create(network, addresses, &options.tcp)?);
        let (size, took) = (count(network.hosts.len(), "host"), began.elapsed());
        tracing::debug!("made {size} in {took:.1?}");

        let is_inspected = |link: &LinkId| options.checksums || options.captures.contains_key(link);
        let batches = |d| carries_batches(options.shaper, network.shape(d), is_inspected(&d.link));
        for group in Vec::from_iter(network.host_ids()).rchunks(GROUP) {
            wire.connect(&hosts, group, options.shaper)?;
            hosts.configure(group, wire.order, batches)?;
        }
        wire.attach()?;
        let inspected = (0..network.links.len()).map(LinkId).filter(is_inspected);
        checksums::complete_on_delivery(&wire.namespace, inspected)?;
        if options.checksums {
            checksums::complete_on_sending(&hosts)?;
        }
        if options.shaper == Shaper::Netem {
            wire.await_running(network.directions())?;
        }
        let (size, took) = (count(network.links.len(), "link"), began.elapsed() - took);
        tracing::debug!("made {size} and the routes in {took:.1?}");
        let mut lab = Self {
            #[cfg(feature = "tokio")]
            runtimes: tasks::Runtimes::default(),
            monitor: None,
            tenancy,
            interiors: Interiors::new(&hosts, &options.programs, &options.shared)?,
            shaper: options.shaper,
            order: wire.order,
            upkeep: Upkeep::start(wire, &hosts, neighbours)?,
            hosts,
            capture: None,
            captures: options.captures.clone(),
            asks_for_ecn: AtomicBool::new(false),
            checksums: options.checksums,
            links: Mutex::new(Links::of(network)),
        };
        lab.prepare_for(network.links.iter().flat_map(|link| &link.shapes))?;
        lab.start_capture()?;
        Ok(lab)
    }

    /// The way that packets take now. `None` also where programs make the routes that it needs.
    pub fn path(&self, from: HostId, to: HostId) -> Option<Vec<Direction>> {
        self.hosts.path(from, to)
    }

    /// The present settings, whether or not the link is cut or down.
    pub fn shape(&self, direction: Direction) -> Shape {
        self.links().shapes[direction.index()]
    }

    /// Whether the link drops everything, as after [`LinkChange::Cut`].
    pub fn is_cut(&self, link: LinkId) -> bool {
        self.links().cut.contains(&link)
    }

    /// Whether the link has no carrier, as after [`LinkChange::Down`].
    pub fn is_down(&self, link: LinkId) -> bool {
        self.links().down.contains(&link)
    }

    /// The counts so far, by [`Direction::index`].
    pub fn counters(&self) -> Result<Vec<Counters>> {
        Ok(self.upkeep.hold().wire.counters()?)
    }

    pub(crate) fn health(&self, monitor: &Monitor, start: Moment) -> Result<Health> {
        let missed = self.capture.as_ref().map_or(0, Capture::missed);
        Ok(monitor.health(&self.hosts, &self.upkeep, missed, start)?)
    }

    pub(crate) fn lateness(&self) -> anyhow::Result<Lateness> {
        self.upkeep.hold().wire.shaping.lateness()
    }

    /// What each direction does now, by its index.
    pub(crate) fn effective_shapes(&self) -> Vec<Shape> {
        let (links, all) = (self.links(), self.network().directions());
        all.map(|direction| links.effective_shape(direction))
            .collect()
    }

    pub(crate) fn restart_counting(&mut self) -> anyhow::Result<()> {
        self.capture = None;
        self.upkeep.hold().wire.shaping.restart()?;
        self.start_capture()
    }

    /// Breaks the shaping as an accident might: it stops the builtin shaper, or removes a netem.
    #[cfg(test)]
    pub(crate) fn sabotage(&self) -> anyhow::Result<()> {
        self.upkeep.hold().wire.shaping.sabotage()
    }

    fn start_capture(&mut self) -> anyhow::Result<()> {
        if !self.captures.is_empty() {
            let (wire, network) = (&self.upkeep.hold().wire.namespace, &self.hosts.network);
            self.capture = Some(Capture::start(wire, network, &self.captures)?);
        }
        Ok(())
    }

    fn links(&self) -> MutexGuard<'_, Links> {
        self.links.lock().expect("changing links does not panic")
    }
}

impl fmt::Debug for Lab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lab")
            .field("hosts", &self.network().hosts.len())
            .field("links", &self.network().links.len())
            .field("shaper", &self.shaper)
            .finish_non_exhaustive()
    }
}
