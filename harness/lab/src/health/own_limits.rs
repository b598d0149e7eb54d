//! A host that waits for its own CPU limit is slow as planned, and the machine is not to blame.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::quota;
use super::threads::{Activity, Host};

pub struct OwnLimit {
    /// The inode of the host's network namespace.
    network: u64,
    cgroup: PathBuf,
    throttled: Duration,
    /// A throttling is booked when it ends, and a thread's wait only once the thread runs.
    unclaimed: Duration,
}

impl OwnLimit {
    pub fn new(network: u64, cgroup: PathBuf) -> Self {
        Self {
            network,
            cgroup,
            throttled: Duration::ZERO,
            unclaimed: Duration::ZERO,
        }
    }

    /// Takes the time for which the limit has held the host back from the waits of its threads.
    pub fn excuse(&mut self, active: &mut [Activity], networks: &HashMap<Host, u64>) -> Result<()> {
        let total = quota::throttled(&self.cgroup)?;
        let new = total.saturating_sub(std::mem::replace(&mut self.throttled, total));
        let (excused, mut longest) = (new + self.unclaimed, Duration::ZERO);
        for Activity { host, account, .. } in active {
            if networks.get(host) == Some(&self.network) {
                longest = longest.max(account.waited);
                account.waited = account.waited.saturating_sub(excused);
            }
        }
        self.unclaimed = new.min(excused.saturating_sub(longest));
        Ok(())
    }
}
