//! Describing a lab by names.

use std::path::{Path, PathBuf};

use skewlab_net::Problem;
use skewlab_net::addressing::{Ip, Routing, Scheme};
use skewlab_net::host_limits::{self, HostLimits};
use skewlab_net::link::{LinkSettings, Pair};
use skewlab_net::name_patterns::is_pattern;
use skewlab_net::names::Directory;
use skewlab_net::network::Network;
use skewlab_net::tcp::Tcp;
use skewlab_net::topology::{self, DEFAULT_SEED, LabKeys, Topology};

use super::names::ToHost;
use super::{Lab, LabSpec, Settings, Watch, tenancy};
use crate::error::{Error, Result};
use crate::shaper::choice::{Demands, ShaperChoice};
use crate::sys::moment::Moment;

/// Describes a lab, as a scenario's `[topology]` does. Mistakes come out in [`Builder::build`].
#[derive(Clone, Debug, Default)]
#[must_use = "it makes no lab until `build` is called"]
pub struct Builder {
    topology: Topology,
    /// Where the topology's files are found from.
    base_dir: PathBuf,
    links: Vec<([String; 2], Settings)>,
    defaults: Option<Settings>,
    seed: Option<u64>,
    shaper: ShaperChoice,
    tcp: Tcp,
    checksums: bool,
    limits: Vec<Result<HostLimits, Problem>>,
}

impl Builder {
    /// Starts from the lab of a scenario file: its `[topology]`, `[tcp]`, `[[limit]]`, `checksums` and `seed`,
    /// with its variables filled in. The keys that describe a trial, such as its processes, events
    /// and sweep, are not read.
    pub fn from_scenario(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        Ok(Self {
            base_dir: path.with_file_name(""),
            ..Self::from_toml(&text)?
        })
    }

    /// The same from a scenario's text. Files that it names are found from the working folder.
    pub fn from_toml(text: &str) -> Result<Self> {
        // A test has no workloads, so the control nodes of a scenario are plain hosts.
        let LabKeys {
            mut topology,
            seed,
            tcp,
            checksums,
            limits,
        } = LabKeys::read(text, &["cns"], &["domains"])?;
        if topology.graph.is_some() || topology.matrix.is_some() {
            // Imported sites get the names that `skewlab plan` shows.
            topology.reserved_names = vec!["pcn"];
        }
        Ok(Self {
            topology,
            seed: Some(seed),
            tcp,
            checksums,
            limits: limits.into_iter().map(Ok).collect(),
            ..Self::default()
        })
    }

    /// Adds hosts. They do not forward.
    pub fn hosts(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.topology.hosts.extend(owned(names));
        self
    }

    /// Adds routers. They forward IP, and can also do all that a host can.
    pub fn routers(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.topology.routers.extend(owned(names));
        self
    }

    /// Adds switches, which are Linux bridges and have no address.
    pub fn switches(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.topology.switches.extend(owned(names));
        self
    }

    /// Adds a link. Its settings are `key=value`, with spaces between them, and may be none. They can
    /// also be typed, as [`Settings`].
    ///
    /// | Key | Example |
    /// |---|---|
    /// | `delay`, `jitter`, `distribution`, `keep_order` | `delay=50ms jitter=5ms distribution=normal` |
    /// | `loss`, `duplicate`, `corrupt`, `reorder` | `loss=1%`, or `loss.to_bad=1% loss.to_good=25%` for bursts |
    /// | `rate`, `buffer`, `mtu` | `rate=100mbit buffer=64KiB mtu=9000` |
    /// | `queue`, `target`, `interval`, `ecn`, `flows`, `quantum` | `rate=10mbit queue=fq_codel ecn=true` |
    /// | `trace` | `trace=lte.down reverse.trace=lte.up`, which start when the lab is built |
    /// | `reverse.` and any of those | `reverse.rate=2mbit` |
    /// | `name`, `subnet` | `name=wifi subnet=192.168.1.0/24`, or `subnet=192.168.1.0/24,fd12::/64` |
    ///
    /// A setting applies in both directions, unless `reverse` gives another from `b` to `a`.
    pub fn link(
        mut self,
        a: impl AsRef<str>,
        b: impl AsRef<str>,
        settings: impl Into<Settings>,
    ) -> Self {
        let ends = [a.as_ref(), b.as_ref()].map(String::from);
        self.links.push((ends, settings.into()));
        self
    }

    /// Gives settings for every link, under those that a link gives itself. They take the place
    /// of a scenario's `defaults`.
    pub fn defaults(mut self, settings: impl Into<Settings>) -> Self {
        self.defaults = Some(settings.into());
        self
    }

    /// Limits the programs of a host, or of each that matches a pattern such as `db*`. The limits are
    /// written as in `"cpu=0.5 memory=256MiB storage.sync=5ms storage.size=1GB"`.
    ///
    /// `storage` gives the host a [disk](Lab::disk). The limits of CPU and memory do not hold for
    /// closures and tasks, which are part of the test's own process.
    pub fn limit(mut self, host: impl AsRef<str>, limits: &str) -> Self {
        self.limits
            .push(HostLimits::parse(host.as_ref(), limits.split_whitespace()));
        self
    }

    /// Chooses the versions of IP that the links carry. It is IPv4 unless given.
    pub fn ip(mut self, ip: Ip) -> Self {
        self.topology.ip = Some(ip);
        self
    }

    /// Gives each link or switched segment a subnet, and each interface an address of its own.
    /// Hosts then find their neighbours by ARP and neighbour discovery.
    pub fn addresses_per_link(mut self) -> Self {
        self.topology.addresses = Some(Scheme::PerLink);
        self
    }

    /// Leaves all routes to the test and its programs.
    pub fn own_routes(mut self) -> Self {
        self.topology.routes = Some(Routing::Own);
        self
    }

    /// Decides loss, jitter and the like, and what a scenario generates. It is 1 unless given.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Chooses what shapes the links.
    pub fn shaper(mut self, shaper: ShaperChoice) -> Self {
        self.shaper = shaper;
        self
    }

    /// Chooses TCP's congestion control, such as `cubic`. By default it is the machine's own.
    pub fn congestion_control(mut self, name: &str) -> Self {
        self.tcp.congestion_control = Some(name.into());
        self
    }

    /// Gives the packets that a raw socket reads their final TCP and UDP checksums. It lowers the
    /// throughput of links that only delay.
    pub fn checksums(mut self, are_final: bool) -> Self {
        self.checksums = are_final;
        self
    }

    /// Builds the lab, inside [`isolate`](crate::isolate()). Once it returns, every link carries
    /// packets and every name resolves.
    pub fn build(&self) -> Result<Lab> {
        let seed = self.seed.unwrap_or(DEFAULT_SEED);
        let network = self.network(seed)?;
        let limits = self.limits.iter().cloned().collect::<Result<Vec<_>, _>>()?;
        let limits = host_limits::read(&limits, &Directory::new(&network))?;
        tenancy::check_sandbox()?;
        let settled = Demands::of(&network, network.shapes()).settle(self.shaper);
        let spec = LabSpec {
            seed,
            tcp: self.tcp.clone(),
            checksums: self.checksums,
            limits,
            // Probes would hold every test up for as long as its longest path.
            watch: Watch::Passive,
            ..LabSpec::new(&network, settled.map_err(advise_in_code)?.0)
        };
        let mut lab = Lab::build(&spec).map_err(Error::of)?;
        lab.start_clock_at(Moment::now()).map_err(Error::of)?;
        Ok(lab)
    }

    fn network(&self, seed: u64) -> Result<Network> {
        let mut table = self.topology.clone();
        if let Some(defaults) = &self.defaults {
            table.defaults = Some(defaults.parse("topology.defaults")?);
        }
        for (ends, settings) in &self.links {
            let key = format!("topology.links[{}]", table.links.len());
            table.links.push(LinkSettings {
                between: Some(Pair(ends.clone())),
                ..settings.parse(&key)?
            });
        }
        let problem = match topology::build(&table, &self.base_dir, seed) {
            Ok(imported) => {
                imported
                    .notes
                    .iter()
                    .for_each(|note| tracing::info!("note: {note}"));
                return Ok(imported.network);
            }
            Err(problem) => problem,
        };
        // An unknown end is the same error here as anywhere else.
        let links = std::mem::take(&mut table.links);
        if let Ok(unlinked) = topology::build(&table, &self.base_dir, seed) {
            let ends = links.iter().flat_map(|link| &link.between);
            for name in ends
                .flat_map(|Pair(names)| names)
                .filter(|name| !is_pattern(name))
            {
                name.find_in(&unlinked.network)?;
            }
        }
        Err(problem.into())
    }
}

/// A test has no command line.
pub(super) fn advise_in_code(error: Error) -> Error {
    match error {
        Error::Unsupported(text) => {
            Error::Unsupported(text.replace("--shaper builtin", "ShaperChoice::Builtin"))
        }
        other => other,
    }
}

fn owned(names: impl IntoIterator<Item: AsRef<str>>) -> impl Iterator<Item = String> {
    names.into_iter().map(|name| name.as_ref().to_owned())
}
