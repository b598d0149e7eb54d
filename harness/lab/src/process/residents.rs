//! Every process of some hosts, however it came there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use procfs::process::Stat;

use super::supervisor;
use super::supervisor::tree::{self, Motion};
use crate::sys::proc;

/// They are known by the inodes of their network namespaces.
pub struct Residents {
    networks: BTreeSet<u64>,
    found: BTreeSet<Pid>,
}

impl Residents {
    /// When it returns, none of them runs its own code any more.
    pub fn stop(networks: BTreeSet<u64>) -> Result<Self> {
        let mut all = Self {
            networks,
            found: BTreeSet::new(),
        };
        let (deadline, mut moving) = (Instant::now() + tree::PATIENCE, Vec::new());
        loop {
            let new = all.signal_new(Signal::SIGSTOP)?;
            if new.is_empty() && moving.is_empty() {
                return Ok(all);
            }
            ensure!(Instant::now() < deadline, "its processes did not stop");
            for pid in std::mem::take(&mut moving).into_iter().chain(new) {
                moving.extend((tree::follow_stop(pid)? == Motion::Moving).then_some(pid));
            }
            if !moving.is_empty() {
                // They need a core to stop on. A supervisor may also have resumed one meanwhile.
                std::thread::sleep(Duration::from_micros(50));
                moving
                    .iter()
                    .try_for_each(|&pid| tree::send(pid, Signal::SIGSTOP))?;
            }
        }
    }

    pub fn kill(mut self) -> Result<()> {
        // Children first, because the kernel wakes a stopped group that loses its parent.
        (self.found.iter().rev()).try_for_each(|&pid| tree::send(pid, Signal::SIGKILL))?;
        // One that was held in the kernel may have been forking.
        while !self.signal_new(Signal::SIGKILL)?.is_empty() {}
        Ok(())
    }

    /// A descendant belongs to its host even if it has made a network namespace of its own.
    fn signal_new(&mut self, signal: Signal) -> Result<Vec<Pid>> {
        let mut others = BTreeMap::new();
        for entry in fs::read_dir("/proc")? {
            let id = entry?.file_name().to_str().and_then(|it| it.parse().ok());
            let is_new =
                |pid: &Pid| pid.as_raw() != 1 && *pid != Pid::this() && !self.found.contains(pid);
            if let Some(pid) = id.map(Pid::from_raw).filter(is_new)
                && let Some(stat) = proc::read::<Stat>(&format!("{pid}/stat"))?
                // A supervisor must live to tell how its program ended.
                && (stat.ppid != 1 || stat.comm.as_bytes() != supervisor::NAME.to_bytes())
            {
                others.insert(pid, Pid::from_raw(stat.ppid));
            }
        }
        let mut new = Vec::new();
        for (pid, parent) in others {
            let network = fs::metadata(format!("/proc/{pid}/ns/net"));
            if self.found.contains(&parent)
                || network.is_ok_and(|it| self.networks.contains(&it.ino()))
            {
                tree::send(pid, signal)?;
                self.found.insert(pid);
                new.push(pid);
            }
        }
        Ok(new)
    }
}
