//! Realises a network: a namespace for each host, and shaped links between them.
//!
//! The order of a trial is [`Lab::build`], [`health::Watch::start`], the processes and events,
//! [`health::Watch::finish`] and [`Lab::finish`]. All of it happens inside [`sandbox::enter`].

#![allow(unsafe_code)]

mod builtin;
mod capture;
mod doctor;
mod forwarding;
pub mod health;
mod hosts;
mod interface;
pub mod jitter;
mod lateness;
pub mod limits;
mod machine;
mod namespace;
mod netem;
mod netlink;
mod offload;
mod probe;
pub mod process;
mod ring;
pub mod sandbox;
mod settings;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

use crate::plan::addresses::Addresses;
use crate::plan::network::{Direction, HostId, LinkId, Network};
use crate::plan::shape::{Loss, Shape};
use crate::plan::tcp::Tcp;
use crate::units::Share;
use capture::Capture;
pub use capture::MAX_CAPTURES;
pub use doctor::doctor;
use hosts::Hosts;
pub use machine::{Machine, Shaper, ShaperChoice};
use process::Interiors;
pub use wire::Counters;
use wire::{Blocks, Wire};

#[derive(Clone, Debug)]
pub struct Options {
    pub shaper: Shaper,
    pub seed: u64,
    pub tcp: Tcp,
    /// The pcapng file for each link that is to be captured.
    pub captures: BTreeMap<LinkId, PathBuf>,
    /// What `skewlab-node` is inside the lab. By default, the running executable.
    pub node_binary: Option<PathBuf>,
    /// Folders that the hosts' own must not hide.
    pub shared: Vec<process::Shared>,
}

/// A network that exists. A sandbox holds one at a time, and dropping it kills every other process
/// of the sandbox.
pub struct Lab {
    // Fields are dropped in this order, and the processes must go first.
    tenancy: Tenancy,
    _interiors: Interiors,
    hosts: Hosts,
    wire: Wire,
    capture: Option<Capture>,
    captures: BTreeMap<LinkId, PathBuf>,
    /// By direction, whether or not the link is cut.
    shapes: Vec<Shape>,
    cut: BTreeSet<LinkId>,
    down: BTreeSet<LinkId>,
    blocks: Blocks,
}

/// The sandbox's one place for a lab.
struct Tenancy;

static OCCUPIED: AtomicBool = AtomicBool::new(false);

impl Options {
    pub fn new(shaper: Shaper) -> Self {
        Self {
            shaper,
            seed: 1,
            tcp: Tcp::default(),
            captures: BTreeMap::new(),
            node_binary: None,
            shared: Vec::new(),
        }
    }
}

impl Lab {
    /// Once it returns, every link carries packets and every name resolves.
    pub fn build(network: &Network, addresses: &Addresses, options: &Options) -> Result<Self> {
        limits::check(network)?;
        limits::check_open_files(network)?;
        Self::assemble(network, addresses, options).map_err(limits::name_limit)
    }

    fn assemble(network: &Network, addresses: &Addresses, options: &Options) -> Result<Self> {
        let tenancy = Tenancy::take()?;
        let tapped = !options.captures.is_empty();
        let mut wire = Wire::new(network, options.shaper, options.seed, tapped)?;
        let hosts = Hosts::create(network, addresses, &options.tcp)?;
        wire.connect(&hosts, options.shaper)?;
        hosts.configure(|d| {
            carries_batches(network.shape(d), options.captures.contains_key(&d.link))
        })?;
        if options.shaper == Shaper::Netem {
            wire.await_running(network.directions())?;
        }
        let mut lab = Self {
            tenancy,
            _interiors: Interiors::new(&hosts, options)?,
            hosts,
            wire,
            capture: None,
            captures: options.captures.clone(),
            shapes: network.directions().map(|d| *network.shape(d)).collect(),
            cut: BTreeSet::new(),
            down: BTreeSet::new(),
            blocks: Blocks::new(),
        };
        lab.start_capture()?;
        Ok(lab)
    }

    /// Runs `work` on this thread, in the host's network. Sockets that it opens stay there.
    pub fn enter<T>(&self, host: HostId, work: impl FnOnce() -> T) -> Result<T> {
        self.hosts.namespace(host).enter(work)
    }

    /// The way that packets take now.
    pub fn path(&self, from: HostId, to: HostId) -> Option<Vec<Direction>> {
        self.hosts.routes.path(from, to)
    }

    /// The present settings, whether or not the link is cut or down.
    pub fn shape(&self, direction: Direction) -> &Shape {
        &self.shapes[direction.index()]
    }

    /// Packets in flight still arrive, and routes stay as they are.
    pub fn set_shape(&mut self, direction: Direction, shape: Shape) -> Result<()> {
        limits::check_shape(&self.hosts.network, direction, &shape)?;
        let old = std::mem::replace(&mut self.shapes[direction.index()], shape);
        let is_captured = self.captures.contains_key(&direction.link);
        let [had_batches, batches] = [&old, &shape].map(|s| carries_batches(s, is_captured));
        // No batch may meet a shape that is meant for single packets.
        if had_batches && !batches {
            self.hosts.allow_batches(direction, false)?;
        }
        self.apply_shape(direction)?;
        if batches && !had_batches {
            self.hosts.allow_batches(direction, true)?;
        }
        if shape.mtu != old.mtu {
            self.hosts.set_mtu(direction, shape.mtu)?;
        }
        Ok(())
    }

    /// Silently drops all that enters the link from now on. Routes stay.
    pub fn cut(&mut self, link: LinkId) -> Result<()> {
        self.cut.insert(link);
        Direction::both(link)
            .into_iter()
            .try_for_each(|d| self.apply_shape(d))
    }

    /// Takes the carrier away at both ends, and then routes round the link.
    pub fn down(&mut self, link: LinkId) -> Result<()> {
        if self.down.insert(link) {
            self.wire.set_carrier(link, false)?;
            self.hosts.reroute(&self.down)?;
        }
        Ok(())
    }

    /// Undoes [`Lab::cut`] and [`Lab::down`].
    pub fn restore(&mut self, link: LinkId) -> Result<()> {
        if self.cut.remove(&link) {
            Direction::both(link)
                .into_iter()
                .try_for_each(|d| self.apply_shape(d))?;
        }
        if self.down.remove(&link) {
            self.wire.set_carrier(link, true)?;
            self.hosts.await_carrier(link)?;
            self.hosts.reroute(&self.down)?;
        }
        Ok(())
    }

    /// Silently drops what the first of each pair sends to the second, on top of earlier blocks.
    /// What either forwards for others still passes.
    pub fn block(&mut self, pairs: impl IntoIterator<Item = (HostId, HostId)>) -> Result<()> {
        let addresses = &self.hosts.addresses;
        let mut barred = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, to) in pairs {
            barred.entry(from).or_default().extend(addresses.of(to));
        }
        barred.retain(|_, destinations| !destinations.is_empty());
        // At every link of the sender's, so that it holds whichever way the routes go.
        for direction in self.hosts.network.directions() {
            let (from, _) = self.hosts.network.ends(direction);
            if let (Some(source), Some(destinations)) = (addresses.of(from), barred.get(&from)) {
                let block = self
                    .blocks
                    .entry(direction)
                    .or_insert((source, BTreeSet::new()));
                block.1.extend(destinations);
            }
        }
        self.wire.shaping.set_blocks(self.blocks.clone())
    }

    /// Ends every block.
    pub fn unblock(&mut self) -> Result<()> {
        self.blocks.clear();
        self.wire.shaping.set_blocks(Blocks::new())
    }

    /// The counts so far, by [`Direction::index`].
    pub fn counters(&mut self) -> Result<Vec<Counters>> {
        self.wire.counters()
    }

    /// Kills the processes and completes the captures. Gives the final counts, by
    /// [`Direction::index`], which the captures agree with.
    pub fn finish(mut self) -> Result<Vec<Counters>> {
        self.tenancy.evict()?;
        if let Some(capture) = &mut self.capture {
            let captured: Vec<_> = self.captures.keys().copied().collect();
            self.wire.halt(&captured)?;
            capture.finish()?;
        }
        self.wire.counters()
    }

    /// Breaks the shaping as an accident might, to show that the verdict notices: it stops the
    /// builtin shaper, or removes a netem.
    pub fn sabotage(&mut self) -> Result<()> {
        self.wire.shaping.sabotage()
    }

    fn effective_shape(&self, direction: Direction) -> Shape {
        let mut shape = *self.shape(direction);
        if self.cut.contains(&direction.link) {
            // netem lets a packet through that it both duplicates and loses.
            (shape.loss, shape.duplicate) = (Loss::Independent(Share(1.0)), Share(0.0));
        }
        shape
    }

    fn apply_shape(&mut self, direction: Direction) -> Result<()> {
        let shape = self.effective_shape(direction);
        self.wire.shaping.set_shape(direction, shape)
    }

    fn restart_counting(&mut self) -> Result<()> {
        self.capture = None;
        self.wire.shaping.restart()?;
        self.start_capture()
    }

    fn start_capture(&mut self) -> Result<()> {
        if !self.captures.is_empty() {
            let (wire, network) = (&self.wire.namespace, &self.hosts.network);
            self.capture = Some(Capture::start(wire, network, &self.captures)?);
        }
        Ok(())
    }
}

/// A capture shows single packets, as a tap on a real link would.
fn carries_batches(shape: &Shape, is_captured: bool) -> bool {
    offload::allows_batches(shape) && !is_captured
}

impl Tenancy {
    fn take() -> Result<Self> {
        ensure!(
            sandbox::is_entered(),
            "a lab can be built only inside the sandbox"
        );
        ensure!(
            !OCCUPIED.swap(true, Ordering::AcqRel),
            "a sandbox holds one lab at a time"
        );
        Ok(Self)
    }

    fn evict(&self) -> Result<()> {
        sandbox::kill_others()
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        if let Err(error) = self.evict() {
            eprintln!("error: {error:#}");
        }
        OCCUPIED.store(false, Ordering::Release);
    }
}
