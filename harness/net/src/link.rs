//! The settings of a link, in `topology.links` and in the `set` event.

use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::either::{Either, Names};
use crate::queue::{Discipline, Queue};
use crate::shape::{Buffer, Distribution, Loss, Shape};
use crate::trace::Traced;
use crate::trace_file::TraceFile;
use crate::units::{OrUnlimited, Rate, Share, Size, Span};

/// Each setting applies in both directions, unless `reverse` gives another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LinkSettings {
    /// The two ends of the link.
    pub between: Option<Pair>,
    /// A name by which events and templates can refer to the link. If several links join the same two
    /// hosts, each needs one.
    pub name: Option<String>,
    /// The link's subnet, if addresses are per link. With both versions of IP, a list may give one subnet
    /// of each.
    pub subnet: Option<Names>,
    /// The delay of one way, up to an hour. The default is none.
    pub delay: Option<Span>,
    /// How much the delay varies around its mean. It can be at most the delay, and at most 2 s.
    pub jitter: Option<Span>,
    /// The distribution of the jitter. The default is `uniform`.
    pub distribution: Option<Distribution>,
    /// With `false`, jitter lets packets overtake each other. That cannot be combined with a rate.
    pub keep_order: Option<bool>,
    /// The share of packets that are lost, each independently of the others. For bursty loss, give a table in
    /// place of the share.
    pub loss: Option<Either<Share, BurstyLoss>>,
    /// The share of packets that are sent twice. Each copy is then lost or delayed independently.
    pub duplicate: Option<Share>,
    /// The share of packets in which one bit is flipped. They are delivered, and the receiver's checksums
    /// discard nearly all of them.
    pub corrupt: Option<Share>,
    /// The share of packets that skip the delay, and so overtake those in flight.
    pub reorder: Option<Share>,
    /// The rate, from `"1kbit"` upward. A packet counts as its IP length plus 14 bytes. The default is
    /// `"unlimited"`.
    pub rate: Option<OrUnlimited<Rate>>,
    /// The size of the queue in front of the rate limit, as a time or in bytes, from two full frames to
    /// 1 GiB. A packet that does not fit is dropped. The default is twice the delay, and at least 100 ms.
    pub buffer: Option<BufferSize>,
    /// How the packets in the buffer are served. The default is `fifo`.
    pub queue: Option<Discipline>,
    /// The wait that CoDel accepts, from 10 µs to 4 s. The default is 5 ms.
    pub target: Option<Span>,
    /// How long CoDel lets the wait exceed its target, from 10 µs to 4 s. It should be about the longest
    /// round trip of the flows. The default is 100 ms.
    pub interval: Option<Span>,
    /// Makes CoDel mark packets in place of dropping them, and makes the hosts' TCP negotiate ECN.
    pub ecn: Option<bool>,
    /// The number of fq_codel's queues, up to 65,536. The default is 1,024.
    pub flows: Option<u32>,
    /// The bytes that a flow may send in its turn under fq_codel, from 256 to 1,048,576. The default is one
    /// full frame.
    pub quantum: Option<u32>,
    /// A recording that drives the rate, the delay or the loss.
    pub trace: Option<TraceFile>,
    /// The largest IP packet, from 68 to 65,521 bytes. A router fragments a larger packet, or answers it
    /// with ICMP. The default is 1,500.
    pub mtu: Option<u32>,
    /// Settings that differ on the way from the second end to the first.
    pub reverse: Option<Box<LinkSettings>>,
}

/// Two names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct Pair(pub [String; 2]);

impl TryFrom<Vec<String>> for Pair {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        let count = names.len();
        names
            .try_into()
            .map(Self)
            .map_err(|_| format!("a link has two ends, and this names {count}"))
    }
}

/// Gilbert-Elliott loss: a good and a bad state, with a chance per packet to change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BurstyLoss {
    /// The chance of going from the good state to the bad one.
    pub to_bad: Share,
    /// The chance of going from the bad state to the good one.
    pub to_good: Share,
    /// The loss in the bad state. The default is 100%.
    pub in_bad: Option<Share>,
    /// The loss in the good state. The default is 0%.
    pub in_good: Option<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
pub struct BufferSize(Buffer);

/// A quantity before it is known which.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Written(#[serde(deserialize_with = "crate::units::text")] String);

impl TryFrom<Written> for BufferSize {
    type Error = String;

    fn try_from(Written(text): Written) -> Result<Self, String> {
        let time = text.parse::<Span>().map(|span| Buffer::Time(span.0));
        let buffer = time.or_else(|_| text.parse::<Size>().map(Buffer::Bytes));
        buffer.map(Self).map_err(|_| {
            format!("{text:?} is neither a time nor a size\nwrite \"50ms\" or \"64KiB\"")
        })
    }
}

impl From<BufferSize> for Written {
    fn from(buffer: BufferSize) -> Self {
        Self(match buffer.0 {
            Buffer::Time(time) => Span(time).to_string(),
            Buffer::Bytes(size) => size.to_string(),
        })
    }
}

impl LinkSettings {
    /// Reads the traces that it names and has not read yet. `key` is that of its table.
    /// Gives sentences about them.
    pub fn load_traces(&self, key: &str, base_dir: &Path) -> Result<Vec<String>, Problem> {
        let mut notes = Vec::new();
        for (table, settings) in [("", Some(self)), (".reverse", self.reverse.as_deref())] {
            let Some((settings, file)) = settings.and_then(|it| Some((it, it.trace.as_ref()?)))
            else {
                continue;
            };
            let place = |problem: Problem| problem.map_key(|_| format!("{key}{table}.trace"));
            let read = file.load(base_dir).map_err(place)?;
            let Some(traced) = file.trace().map(Traced::new) else {
                continue;
            };
            let doubled = [
                ("rate", traced.rate && settings.rate.is_some()),
                ("delay", traced.delay && settings.delay.is_some()),
                ("loss", traced.loss && settings.loss.is_some()),
            ];
            if let Some((field, _)) = doubled.iter().find(|(_, is_doubled)| *is_doubled) {
                let message = format!("the trace {} gives the {field} too", file.name());
                return Err(
                    Problem::at(format!("{key}{table}.{field}"), message).remedy(format!(
                        "leave `{field}` out, or name only the trace's other columns"
                    )),
                );
            }
            notes.push(format!("the trace {} {}", file.name(), traced.trace));
            notes.extend_from_slice(read);
        }
        Ok(notes)
    }

    /// Changes the shapes from the first end to the second, and back, in the keys that are given.
    /// Its traces must be loaded.
    pub fn apply(&self, forward: &mut Shape, reverse: &mut Shape) {
        self.apply_one_way(forward);
        self.apply_one_way(reverse);
        if let Some(settings) = &self.reverse {
            settings.apply_one_way(reverse);
        }
    }

    fn apply_one_way(&self, shape: &mut Shape) {
        let had_rate = shape.rate.is_some();
        if let Some(file) = &self.trace {
            follow(shape, file.trace().map(Traced::new));
        }
        let old = *shape;
        let (rate, delay) = (self.rate.is_some(), self.delay.is_some());
        *shape = Shape {
            delay: self.delay.map_or(old.delay, |span| span.0),
            jitter: self.jitter.map_or(old.jitter, |span| span.0),
            distribution: self.distribution.unwrap_or(old.distribution),
            keep_order: self.keep_order.unwrap_or(old.keep_order),
            loss: self.loss.map_or(old.loss, loss),
            duplicate: self.duplicate.unwrap_or(old.duplicate),
            corrupt: self.corrupt.unwrap_or(old.corrupt),
            reorder: self.reorder.unwrap_or(old.reorder),
            rate: self.rate.map_or(old.rate, |limit| limit.0),
            buffer: self.buffer.map(|size| size.0).or(old.buffer),
            mtu: self.mtu.unwrap_or(old.mtu),
            queue: old.queue,
            trace: (old.trace).and_then(|it| it.without(rate, delay, self.loss.is_some())),
        };
        // The buffer and the queue belong to the rate, and go with it.
        if had_rate && shape.rate.is_none() {
            shape.buffer = self.buffer.map(|size| size.0);
            shape.queue = Queue::default();
        }
        shape.queue = self.queue_over(shape.queue);
    }

    fn queue_over(&self, old: Queue) -> Queue {
        let old = self.queue.map_or(old, |discipline| old.under(discipline));
        Queue {
            discipline: old.discipline,
            target: self.target.map(|span| span.0).or(old.target),
            interval: self.interval.map(|span| span.0).or(old.interval),
            ecn: self.ecn.unwrap_or(old.ecn),
            flows: self.flows.or(old.flows),
            quantum: self.quantum.or(old.quantum),
        }
    }
}

/// What only the shape's earlier trace drove goes back to its default.
fn follow(shape: &mut Shape, new: Option<Traced>) {
    let both = [shape.trace, new];
    let drove = |part: fn(&Traced) -> bool| both.iter().flatten().any(part);
    if drove(|traced| traced.rate) {
        shape.rate = new.and_then(|new| new.trace.mean_rate());
    }
    if drove(|traced| traced.delay) {
        let shortest = new.and_then(|new| new.trace.shortest_delay());
        shape.delay = shortest.unwrap_or_default();
    }
    if drove(|traced| traced.loss) {
        shape.loss = Shape::default().loss;
    }
    shape.trace = new;
}

/// Loads the traces of a `[topology]`. Gives a sentence about each.
pub(crate) fn load_all_traces(
    defaults: Option<&LinkSettings>,
    links: &[LinkSettings],
    base_dir: &Path,
) -> Result<Vec<String>, Problem> {
    let listed = links.iter().enumerate();
    let listed = listed.map(|(index, link)| (format!("topology.links[{index}]"), link));
    let defaults = defaults.map(|defaults| ("topology.defaults".to_owned(), defaults));
    let mut notes = BTreeSet::new();
    for (key, settings) in defaults.into_iter().chain(listed) {
        notes.extend(settings.load_traces(&key, base_dir)?);
    }
    Ok(Vec::from_iter(notes))
}

fn loss(written: Either<Share, BurstyLoss>) -> Loss {
    match written {
        Either::Short(share) => Loss::Independent(share),
        Either::Long(BurstyLoss {
            to_bad,
            to_good,
            in_bad,
            in_good,
        }) => Loss::Bursty {
            to_bad,
            to_good,
            in_bad: in_bad.unwrap_or(Share(1.0)),
            in_good: in_good.unwrap_or(Share(0.0)),
        },
    }
}
