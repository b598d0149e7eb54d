//! Builds the labs of the cases, and checks their times.

use std::fmt::Debug;
use std::ops::RangeBounds;
use std::sync::Once;
use std::time::Duration;

use skewlab_lab::runner::{LabSpec, TrialLab, Watch};
use skewlab_lab::{Counters, Ip, Shaper, runner};
use skewlab_net::addresses::Addresses;
pub use skewlab_net::change::LinkFault::{Cut, Down, Restore};
use skewlab_net::change::{Change, LinkFault, Member};
use skewlab_net::network::{Direction, Host, HostId, Link, LinkId, Network, Role};
use skewlab_net::shape::{Buffer, Loss, Shape};
use skewlab_net::units::{Rate, Share};
use skewlab_net::words;
pub use skewlab_suite::{Place, has_exact_clock};

pub const A: HostId = HostId(0);
pub const B: HostId = HostId(1);

/// From A to B, in a pair.
pub const THERE: Direction = Direction {
    link: LinkId(0),
    side: 0,
};

pub struct Rig {
    pub shaper: Shaper,
    /// Takes the place of IPv4 in the networks that it builds.
    pub ip: Ip,
}

pub struct Site {
    pub lab: TrialLab,
    pub addresses: Addresses,
}

impl Rig {
    pub fn new(shaper: Shaper) -> Self {
        Self { shaper, ip: Ip::V4 }
    }

    /// The first call enters the sandbox.
    pub fn build_with(&self, network: &Network, change: impl FnOnce(&mut LabSpec)) -> Site {
        static SANDBOX: Once = Once::new();
        SANDBOX.call_once(|| runner::enter_sandbox().unwrap());
        let network = &mut network.clone();
        if network.addressing.ip == Ip::V4 {
            network.addressing.ip = self.ip;
        }
        let addresses = Addresses::assign(network);
        let mut spec = LabSpec::new(network, self.shaper);
        change(&mut spec);
        let lab = TrialLab::build(&spec).unwrap();
        Site { lab, addresses }
    }

    pub fn build(&self, network: &Network) -> Site {
        self.build_with(network, |_| {})
    }

    /// A lab that has calibrated its paths, and has a verdict.
    pub fn watched(&self, network: &Network) -> Site {
        self.build_with(network, |spec| spec.watch = Watch::Calibrated)
    }

    pub fn pair(&self, shape: Shape) -> Site {
        self.build(&pair(shape))
    }

    /// A time in ms is never below `planned`, and on an exact clock at most `slack` above it.
    #[track_caller]
    pub fn assert_takes(&self, measured: f64, planned: f64, slack: f64) {
        let most = if has_exact_clock() {
            planned + slack
        } else {
            f64::INFINITY
        };
        assert_within(measured, planned * 0.999..=most);
    }

    /// Checks a figure that a busy machine could push either way.
    #[track_caller]
    pub fn assert_if_exact(&self, measured: f64, range: impl RangeBounds<f64> + Debug) {
        if has_exact_clock() {
            assert_within(measured, range);
        }
    }
}

impl Site {
    /// What stands for every address of a host, in the lab's first version of IP.
    pub fn any_address(&self) -> std::net::IpAddr {
        self.lab.network().addressing.ip.families()[0].address(0)
    }

    pub fn counters(&mut self, direction: Direction) -> Counters {
        self.lab.counters().unwrap()[direction.index()]
    }

    #[track_caller]
    pub fn assert_machine_dropped_nothing(&self) {
        let counters = self.lab.counters().unwrap();
        assert!(
            counters.iter().all(|it| it.dropped_host == 0),
            "{counters:?}"
        );
    }

    /// Gives one direction another shape.
    #[track_caller]
    pub fn change(&mut self, direction: Direction, change: impl FnOnce(&mut Shape)) {
        let mut shape = self.lab.shape(direction);
        change(&mut shape);
        self.try_change(direction, shape).unwrap();
        assert_eq!(self.lab.shape(direction), shape);
    }

    pub fn try_change(&self, direction: Direction, shape: Shape) -> skewlab_lab::Result<()> {
        let Loss::Independent(loss) = shape.loss else {
            panic!("the cases set no bursty loss");
        };
        let (queue, ns) = (shape.queue, |time: Duration| {
            format!("{}ns", time.as_nanos())
        });
        let discipline = serde_json::to_value(queue.discipline).unwrap();
        let buffer = shape.buffer.map(|buffer| match buffer {
            Buffer::Time(time) => ns(time),
            Buffer::Bytes(size) => size.to_string(),
        });
        let values = [
            (
                "trace",
                self.lab.shape(direction).trace.map(|_| "none".into()),
            ),
            ("delay", Some(ns(shape.delay))),
            ("jitter", Some(ns(shape.jitter))),
            ("loss", Some(format!("{}%", 100.0 * loss.0))),
            ("duplicate", Some(format!("{}%", 100.0 * shape.duplicate.0))),
            (
                "rate",
                Some(
                    shape
                        .rate
                        .map_or("unlimited".into(), |it| format!("{}bit", it.0)),
                ),
            ),
            ("buffer", buffer),
            ("queue", discipline.as_str().map(String::from)),
            ("ecn", Some(queue.ecn.to_string())),
            ("target", queue.target.map(ns)),
            ("interval", queue.interval.map(ns)),
            ("flows", queue.flows.map(|it| it.to_string())),
            ("quantum", queue.quantum.map(|it| it.to_string())),
            ("mtu", Some(shape.mtu.to_string())),
        ];
        // Only `reverse` sets one direction alone.
        let words = values.map(|(key, value)| Some(format!("reverse.{key}={}", value?)));
        let settings = words::parse::<skewlab_net::link::LinkSettings>(
            words.iter().flatten().map(String::as_str),
        )?;
        let change = Change::Set(direction.reverse(), settings.into());
        self.lab.apply(&[change]).map(drop)
    }

    pub fn hit(&self, fault: LinkFault, link: LinkId) -> skewlab_lab::Result<()> {
        let change = Change::Link(fault, Direction { link, side: 0 });
        self.lab.apply(&[change]).map(drop)
    }

    /// Drops what the first host of each pair sends to the second.
    pub fn block(&self, pairs: impl IntoIterator<Item = (HostId, HostId)>) {
        let block = |(from, to)| Change::Partition {
            groups: vec![vec![Member::Host(from)], vec![Member::Host(to)]],
            one_way: true,
        };
        let changes = Vec::from_iter(pairs.into_iter().map(block));
        self.lab.apply(&changes).unwrap();
    }

    /// The output of a shell command, which must succeed.
    #[track_caller]
    pub fn shell(&self, host: HostId, script: &str) -> String {
        let output = self
            .lab
            .command(host, "sh")
            .unwrap()
            .args(["-c", script])
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

/// Hosts named a, b, c and so on, and links with their delays in ms.
pub fn network(roles: &[Role], links: &[(usize, usize, f64)]) -> Network {
    let mut network = Network::default();
    for (number, &role) in roles.iter().enumerate() {
        let name = ('a'..='z')
            .nth(number)
            .map_or(format!("n{number}"), String::from);
        network.add_host(Host::new(name, role));
    }
    for &(a, b, delay) in links {
        network.add_link(Link::new(HostId(a), HostId(b), delayed(delay)));
    }
    network
}

/// A and B. The way back has only the shape's delay.
pub fn pair(shape: Shape) -> Network {
    let mut network = network(&[Role::Host; 2], &[(0, 1, 0.0)]);
    network.links[0].shapes = [shape, Shape::with_delay(shape.delay)];
    network
}

/// Waits for something that the lab does by itself.
#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < ms(20_000.0), "it never happened");
        std::thread::sleep(ms(5.0));
    }
}

pub fn ms(millis: f64) -> Duration {
    Duration::from_secs_f64(millis / 1e3)
}

pub fn delayed(millis: f64) -> Shape {
    Shape::with_delay(ms(millis))
}

pub fn lossy(millis: f64, share: f64) -> Shape {
    Shape {
        loss: Loss::Independent(Share(share)),
        ..delayed(millis)
    }
}

/// A delay that carries no batches, because it might corrupt a packet.
pub fn unbatched(millis: f64) -> Shape {
    Shape {
        corrupt: Share(1e-9),
        ..delayed(millis)
    }
}

pub fn limited(millis: f64, mbit: f64) -> Shape {
    Shape {
        rate: Some(Rate((mbit * 1e6) as u64)),
        ..delayed(millis)
    }
}

#[track_caller]
pub fn assert_within<T: PartialOrd + Debug>(value: T, range: impl RangeBounds<T> + Debug) {
    assert!(range.contains(&value), "{value:?} is not within {range:?}");
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values);
    mean(
        &values
            .iter()
            .map(|v| (v - centre).powi(2))
            .collect::<Vec<_>>(),
    )
    .sqrt()
}
