//! The start of a lab's clock, what is seen of its traffic, and its end.

use super::Lab;
use crate::counters::Counters;
use crate::error::Result;
use crate::moment::Moment;
use crate::observer::{Observation, Observer, Traffic};

/// For a trial runner, which knows when its trial starts.
impl Lab {
    /// Counts flows and a series for each link, until [`Lab::finish`]. Call it before anything is
    /// sent, but after [`Watch::start`](crate::health::Watch::start), which sends probes.
    pub fn observe(&self, wanted: Observation) -> Result<()> {
        let addresses = &self.hosts.addresses;
        let observer = Observer::new(self.network(), addresses, wanted, Moment::now());
        Ok(self.upkeep.hold().wire.observe(observer)?)
    }

    /// Has flows and every trace, also one that is set later, count from `origin`. Until then a traced
    /// link has its mean rate, its shortest delay and no loss. A [`Builder`](super::Builder) does this.
    pub fn start_clock(&self, origin: Moment) -> Result<()> {
        Ok(self.upkeep.hold().wire.shaping.start_clock(origin)?)
    }

    /// Kills the processes and completes the captures. Gives the final counts, by
    /// [`Direction::index`](skewlab_net::network::Direction::index), which the captures and the
    /// series agree with, and the traffic if it was observed.
    pub fn finish(mut self) -> Result<(Vec<Counters>, Option<Traffic>)> {
        self.tenancy.evict()?;
        if let Some(capture) = &mut self.capture {
            let captured: Vec<_> = self.captures.keys().copied().collect();
            self.upkeep.hold().wire.halt(&captured)?;
            capture.finish()?;
        }
        let taken = self.upkeep.hold().wire.take_observer()?;
        let Some((observer, counted)) = taken else {
            return Ok((self.counters()?, None));
        };
        let (counters, traffic) = observer.finish(counted, || {
            let mut holders = Vec::new();
            for host in self.network().host_ids() {
                let added = self.hosts.added_addresses(host)?;
                holders.extend(added.into_iter().map(|address| (host, address)));
            }
            Ok(holders)
        })?;
        Ok((counters, Some(traffic)))
    }
}
