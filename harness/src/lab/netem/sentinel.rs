//! Tells how late netem delivers, which netem itself does not: probes pass through a netem of their
//! own, on the wire's loopback, and so meet the same timers as the links' packets.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::Result;

use super::qdisc;
use crate::lab::interface::LOOPBACK;
use crate::lab::lateness::Lateness;
use crate::lab::netlink::Netlink;
use crate::lab::probe::Probe;
use crate::plan::shape::Shape;

const DELAY: Duration = Duration::from_millis(20);

/// Each probe leaves before the last is due, so that no stall goes unseen.
const INTERVAL: Duration = Duration::from_millis(17);

/// Its thread ends when it is dropped.
pub struct Sentinel(Arc<Mutex<Lateness>>);

impl Sentinel {
    /// Starts in the calling thread's namespace.
    pub fn start(netlink: &mut Netlink) -> Result<Self> {
        netlink.execute([qdisc::netem(LOOPBACK, &Shape::with_delay(DELAY), 0, true)])?;
        let probe = Probe::open(Ipv4Addr::LOCALHOST)?;
        let lateness = Arc::default();
        let theirs = Arc::downgrade(&lateness);
        let thread = std::thread::Builder::new().name("sentinel".into());
        thread.spawn(move || patrol(&probe, &theirs))?;
        Ok(Self(lateness))
    }

    pub fn lateness(&self) -> std::sync::MutexGuard<'_, Lateness> {
        self.0.lock().expect("recording does not panic")
    }
}

fn patrol(probe: &Probe, lateness: &Weak<Mutex<Lateness>>) {
    while let Some(sentinel) = lateness.upgrade().map(Sentinel) {
        while let Some((_, took)) = probe.receive() {
            sentinel.lateness().record(took.saturating_sub(DELAY));
        }
        // A probe that cannot be sent is one sample fewer.
        probe.send(probe, 0).ok();
        std::thread::sleep(INTERVAL);
    }
}
