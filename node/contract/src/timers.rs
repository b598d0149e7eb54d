//! The protocol's timers: their defaults, and how they must relate to the network and each other.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Cluster;

/// The largest drift of a CN's clock, either way, under which leases never overlap.
pub const MAX_DRIFT_PPM: f64 = 10_000.0;

/// No timer may be longer, so that sums of timers cannot overflow.
pub const LONGEST_TIMER: Duration = Duration::from_secs(365 * 24 * 3600);

/// One value for each of the paper's timers, and for the lease.
///
/// ```
/// use std::time::Duration;
/// use skewlab_contract::{ChosenTimers, Timers};
///
/// let millis = Timers { t3: Some(50), ..Timers::default() };
/// let chosen: ChosenTimers = millis.map(|set| set.map(Duration::from_millis));
/// let set = chosen.named().into_iter().filter_map(|(name, set)| set.and(Some(name)));
/// assert!(set.eq(["t3"]));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timers<T = Duration> {
    /// How long a candidate waits for objections.
    pub t1: T,
    /// How long an SCN goes without a poll before it stands.
    pub t2: T,
    /// The interval between polls.
    pub t3: T,
    /// How long a poll that a majority answered lets the PCN serve.
    pub lease: T,
    /// How long a requester waits for its view.
    pub qt: T,
    /// How long the PCN waits for the RSCN.
    pub pt: T,
    /// How long the RSCN waits for the parts.
    pub rt: T,
}

/// The timers that a user has set. The defaults of the others follow from them.
pub type ChosenTimers = Timers<Option<Duration>>;

impl<T> Timers<T> {
    /// Converts every value alike.
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Timers<U> {
        self.map_named(|_, value| convert(value))
    }

    /// Pairs each value with the name of its field, which is also its key in a configuration.
    pub fn named(self) -> Timers<(&'static str, T)> {
        self.map_named(|name, value| (name, value))
    }

    fn map_named<U>(self, mut convert: impl FnMut(&'static str, T) -> U) -> Timers<U> {
        Timers {
            t1: convert("t1", self.t1),
            t2: convert("t2", self.t2),
            t3: convert("t3", self.t3),
            lease: convert("lease", self.lease),
            qt: convert("qt", self.qt),
            pt: convert("pt", self.pt),
            rt: convert("rt", self.rt),
        }
    }
}

/// In the order of the fields.
impl<T> IntoIterator for Timers<T> {
    type Item = T;
    type IntoIter = std::array::IntoIter<T, 7>;

    fn into_iter(self) -> Self::IntoIter {
        let t = self;
        [t.t1, t.t2, t.t3, t.lease, t.qt, t.pt, t.rt].into_iter()
    }
}

/// What the timers must allow for, besides the delays between CNs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paths {
    /// The largest round trip between any CN and any router.
    pub router_round_trip: Duration,
    /// The rate of the slowest link, if any link has one.
    pub slowest_rate_bps: Option<u64>,
}

/// A timer that cannot work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadTimer {
    /// The name of the field of [`Timers`].
    pub timer: &'static str,
    /// Continues a sentence that begins with that name.
    pub reason: String,
}

impl fmt::Display for BadTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.timer, self.reason)
    }
}

impl std::error::Error for BadTimer {}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

impl Timers {
    /// The chosen timers, and defaults for the rest. [`Timers::validate`] the result.
    pub fn for_cluster(cluster: &Cluster, paths: Paths, chosen: ChosenTimers) -> Self {
        let or = |set: Option<Duration>, default| set.unwrap_or(default).min(LONGEST_TIMER * 2);
        let rtt = largest_round_trip(cluster);
        let to_router = paths.router_round_trip;
        let one_transfer = transfer_time(cluster, paths);
        let all_transfers = one_transfer * cluster.cns.len() as u32;

        let t3 = or(
            chosen.t3,
            chosen.t2.map_or(ms(200), |t2| ms(200).min(t2 / 5)),
        );
        let t1 = or(chosen.t1, rtt + ms(100).min(t3 / 2));
        let quiet_enough = (t3 * 3 + rtt + t1 + one_transfer).max(to_router * 2).max(
            chosen
                .lease
                .map_or(ms(1000), |lease| lease.min(LONGEST_TIMER) * 20 / 19),
        );
        let t2 = or(chosen.t2, quiet_enough.max((t1 + t3 + rtt) * 5 / 4));
        let lease = or(chosen.lease, t2 * 19 / 20);
        // Parts are asked for again at half of RT. That must outlast a stalled host, a few round
        // trips of TCP slow start, and a slow link that carries every requester's data at once.
        let ample_rt = (ms(500) + rtt * 4 + to_router + all_transfers) * 2;
        // A short QT or PT must still leave room for the timers that run inside it.
        let inside = |outer: Option<Duration>, tenths: u32| {
            outer.map_or(Duration::MAX, |outer| {
                outer.saturating_sub(rtt) / 10 * tenths
            })
        };
        let longest_pt = chosen.pt.unwrap_or(inside(chosen.qt, 4));
        let rt = or(chosen.rt, ample_rt.min(inside(Some(longest_pt), 9)));
        let pt = or(
            chosen.pt,
            longest_pt.min(rt + rtt * 2 + one_transfer + ms(200)),
        );
        // A request outlives one failed round, or a failover, or the wait for a silent router.
        let qt = or(
            chosen.qt,
            pt + pt.max(t2 * 3) + rtt * 2 + all_transfers + ms(200),
        );
        Self {
            t1,
            t2,
            t3,
            lease,
            qt,
            pt,
            rt,
        }
    }

    /// Names the first timer that is too short or too long for this network and the other timers.
    pub fn validate(&self, cluster: &Cluster, paths: Paths) -> Result<(), BadTimer> {
        let t = self.named();
        // Each comes before those whose defaults follow from it, so that the cause is named.
        for (timer, value) in [t.t3, t.t1, t.t2, t.lease, t.rt, t.pt, t.qt] {
            if !(ms(1)..=LONGEST_TIMER).contains(&value) {
                let reason = "must be between 1ms and 365 days".to_owned();
                return Err(BadTimer { timer, reason });
            }
        }

        let rtt = largest_round_trip(cluster);
        let lower_bounds = [
            (
                t.t1,
                rtt,
                "the largest round trip between CNs, or objections come too late",
            ),
            (
                t.t2,
                self.t3 * 3 + rtt,
                "three times t3 and a round trip, or one late poll starts an election",
            ),
            (
                t.t2,
                paths.router_round_trip,
                "the largest round trip to a router, or live routers count as silent",
            ),
            (
                t.lease,
                self.t1 + self.t3 + rtt,
                "t1, t3 and a round trip, or it ends before it is renewed; by default it is 95% of t2",
            ),
            (
                t.rt,
                rtt,
                "the largest round trip between CNs, or parts come too late",
            ),
            (
                t.pt,
                self.rt + rtt,
                "rt and a round trip, or good results come too late",
            ),
            (
                t.qt,
                self.pt * 2 + rtt,
                "twice pt and a round trip, or a request cannot outlive a failed round",
            ),
        ];
        for ((timer, value), bound, why) in lower_bounds {
            if value <= bound {
                let reason = format!("is {value:?}, but must be more than {bound:?}: {why}");
                return Err(BadTimer { timer, reason });
            }
        }

        let drift = MAX_DRIFT_PPM / 1e6;
        let (timer, lease) = t.lease;
        let longest = self.t2.mul_f64((1.0 - drift) / (1.0 + drift));
        if lease > longest {
            let reason = format!(
                "is {lease:?}, but must be at most {longest:.0?}: t2 less the clocks' drift, or two PCNs could serve at once"
            );
            return Err(BadTimer { timer, reason });
        }
        Ok(())
    }

    /// How long a part may be missing before it is asked for again.
    pub fn resend(&self) -> Duration {
        self.rt / 2
    }

    /// How often an agent with nothing to report says that it is alive.
    pub fn heartbeat(&self) -> Duration {
        self.t2
    }

    /// How long a router may be silent before views show it as unreachable.
    pub fn router_silence(&self) -> Duration {
        self.t2 * 3
    }
}

fn largest_round_trip(cluster: &Cluster) -> Duration {
    let cns = &cluster.cns;
    (0..cns.len())
        .flat_map(|a| (0..a).map(move |b| cns[a].delays[b] + cns[b].delays[a]))
        .max()
        .unwrap_or_default()
}

/// How long the raw records of every router take to cross the slowest link.
fn transfer_time(cluster: &Cluster, paths: Paths) -> Duration {
    const BYTES_PER_ROUTER: usize = 300;
    // Ample for a route to each link, as well as to each host.
    const ROUTE_BYTES_PER_HOST: usize = 12;
    let hosts = cluster.routers.len() + cluster.cns.len();
    let bytes = cluster.routers.len() * (BYTES_PER_ROUTER + hosts * ROUTE_BYTES_PER_HOST);
    paths.slowest_rate_bps.map_or(Duration::ZERO, |rate| {
        Duration::from_secs_f64(bytes as f64 * 8.0 / rate.max(1) as f64)
    })
}
