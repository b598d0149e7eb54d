//! What queues need of a lab besides its shaper.

use std::sync::atomic::Ordering;

use anyhow::Context;
use skewlab_net::shape::Shape;

use super::Lab;
use crate::error::Result;

/// For a trial runner, which knows what its events will ask for.
impl Lab {
    /// Has the hosts' TCP ask for ECN from now on, if one of the shapes marks packets.
    ///
    /// The lab does this for the shapes that it is given. A connection settles it when it opens,
    /// so those of later changes can be named ahead.
    pub fn prepare_for<'a>(&self, shapes: impl IntoIterator<Item = &'a Shape>) -> Result<()> {
        let marks = shapes.into_iter().any(|shape| shape.queue.ecn);
        if marks && !self.asks_for_ecn.swap(true, Ordering::Relaxed) {
            for host in self.network().host_ids() {
                // It holds for IPv6 too.
                let ask = || std::fs::write("/proc/sys/net/ipv4/tcp_ecn", "1");
                let asked = self.hosts.namespace(host).enter(ask)?;
                asked.context("cannot set net/ipv4/tcp_ecn")?;
            }
        }
        Ok(())
    }
}
