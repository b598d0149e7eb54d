//! The least time in which messages can cross links that have a rate.

use std::time::Duration;

use skewlab_net::jitter;
use skewlab_net::network::Direction;
use skewlab_net::shape::{FRAME_HEADER, Shape};
use skewlab_net::units::Rate;

/// Those of IPv4 and TCP, without options. No segment has less.
const HEADERS: u64 = 40;

/// The way from one CN to another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path {
    /// No packet crosses it sooner.
    delay: Duration,
    narrows: Vec<Narrow>,
    mtu: u64,
}

/// A hop with a rate.
#[derive(Clone, Debug, PartialEq)]
struct Narrow {
    direction: Direction,
    rate: Rate,
    delay_before: Duration,
}

/// One message on one such hop.
struct Passage {
    direction: Direction,
    /// When its first packet can be there.
    ready: Duration,
    sending: Duration,
    /// From the sending of its last packet to its arrival at the path's end.
    rest: Duration,
}

pub struct Transfer<'a> {
    pub sent: Duration,
    pub bytes: u32,
    pub path: &'a Path,
}

impl Path {
    pub fn new(hops: impl IntoIterator<Item = (Direction, Shape)>) -> Self {
        let mut path = Self {
            mtu: u64::MAX,
            ..Self::default()
        };
        for (direction, shape) in hops {
            path.mtu = path.mtu.min(shape.mtu.into());
            // A packet that is reordered skips the delay, and a trace's rate is only its mean.
            if shape.reorder.0 > 0.0 {
                continue;
            }
            let rate = shape.rate.filter(|_| shape.rate_trace().is_none());
            path.narrows.extend(rate.map(|rate| Narrow {
                direction,
                rate,
                delay_before: path.delay,
            }));
            path.delay += jitter::bounds(&shape).0;
        }
        path
    }

    pub fn with_delay(delay: Duration) -> Self {
        Self {
            delay,
            ..Self::default()
        }
    }
}

impl Transfer<'_> {
    fn passages(&self) -> impl Iterator<Item = Passage> {
        let (path, bytes) = (self.path, u64::from(self.bytes));
        // Each hop takes in the whole of the first packet before it passes any on.
        let mut stored = Duration::ZERO;
        path.narrows.iter().map(move |hop| {
            let (segment, overhead) = (path.mtu - HEADERS, HEADERS + u64::from(FRAME_HEADER));
            let time = |bytes: u64| {
                let framed = bytes + overhead * bytes.div_ceil(segment);
                Duration::from_secs_f64(framed as f64 * 8.0 / hop.rate.0 as f64)
            };
            let ready = self.sent + hop.delay_before + stored;
            stored += time(bytes.min(segment));
            Passage {
                direction: hop.direction,
                ready,
                sending: time(bytes),
                rest: path.delay - hop.delay_before,
            }
        })
    }
}

/// The earliest time by which all can have arrived, in whatever order the links serve them.
pub fn last_arrival<'a>(transfers: impl IntoIterator<Item = Transfer<'a>>) -> Duration {
    let (mut last, mut passages) = (Duration::ZERO, Vec::new());
    for transfer in transfers {
        last = last.max(transfer.sent + transfer.path.delay);
        passages.extend(transfer.passages());
    }
    passages.sort_unstable_by_key(|passage| (passage.direction, passage.ready));
    for sharing in passages.chunk_by(|a, b| a.direction == b.direction) {
        // From when each is ready, the link still has to send it and all that come later.
        let (mut sending, mut rest) = (Duration::ZERO, Duration::MAX);
        for passage in sharing.iter().rev() {
            (sending, rest) = (sending + passage.sending, rest.min(passage.rest));
            last = last.max(passage.ready + (sending + rest).max(passage.sending + passage.rest));
        }
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hops of 10 ms. At 1,211,200 bit/s a full packet takes 10 ms too.
    fn path(hops: &[(usize, Option<u64>)]) -> Path {
        Path::new(hops.iter().map(|&(index, rate)| {
            let shape = Shape {
                rate: rate.map(Rate),
                ..Shape::with_delay(Duration::from_millis(10))
            };
            (Direction::from_index(index), shape)
        }))
    }

    fn millis_for_five_packets(paths: &[(u64, Path)]) -> f64 {
        let transfers = paths.iter().map(|(sent, path)| Transfer {
            sent: Duration::from_millis(*sent),
            bytes: 5 * 1460,
            path,
        });
        (last_arrival(transfers).as_secs_f64() * 1e3).round()
    }

    const THIN: Option<u64> = Some(1_211_200);

    #[test]
    fn a_message_takes_its_time_once_and_a_packets_time_at_each_further_hop() {
        assert_eq!(
            millis_for_five_packets(&[(0, path(&[(0, None), (2, None)]))]),
            20.0
        );
        assert_eq!(
            millis_for_five_packets(&[(0, path(&[(0, THIN), (2, None)]))]),
            70.0
        );
        assert_eq!(
            millis_for_five_packets(&[(0, path(&[(0, THIN), (2, THIN)]))]),
            80.0
        );
    }

    #[test]
    fn messages_wait_for_each_other_only_on_a_link_that_they_share_at_one_time() {
        let beside = |sent, link| {
            millis_for_five_packets(&[(0, path(&[(0, THIN)])), (sent, path(&[(link, THIN)]))])
        };
        assert_eq!(
            [beside(0, 2), beside(0, 0), beside(20, 0), beside(90, 0)],
            [60.0, 110.0, 110.0, 150.0]
        );
    }
}
