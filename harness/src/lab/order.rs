//! Keeps netem's packets in order on a machine with several cores.
//!
//! netem releases packets in order, but on whichever core runs it just then. A veth pair leaves each
//! in the backlog of that core, and one core may get to its backlog sooner than another.

use std::fs;

use anyhow::Result;
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::{Pid, SysconfVar, sysconf};

use super::Shaper;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// There is one core, or one thread sends every packet.
    Natural,
    /// All that enters the wire is steered to this core, so netem and its timers run only there.
    Steered(usize),
    /// Each veth end receives through a ring of its own, which one core at a time empties. That
    /// needs senders that make no batches, and a ring holds only 256 packets, so it is the last resort.
    Ringed,
}

impl Order {
    /// Sets up the calling thread's namespace, which must have no links yet.
    pub fn arrange(shaper: Shaper) -> Result<Self> {
        if shaper == Shaper::Builtin || sysconf(SysconfVar::_NPROCESSORS_ONLN)? == Some(1) {
            return Ok(Self::Natural);
        }
        // The present core is one that we may use, and labs that run side by side get different ones.
        let core = sched_getcpu()?;
        let mask = format!("{:x}{}", 1u32 << (core % 32), ",00000000".repeat(core / 32));
        // Unlike an interface's own mask, this needs no root. It exists from Linux 6.3, and takes no
        // isolated core.
        Ok(
            match fs::write("/proc/sys/net/core/rps_default_mask", mask) {
                Ok(()) => Self::Steered(core),
                Err(_) => Self::Ringed,
            },
        )
    }

    /// Keeps the calling thread on the core that runs the links, if one does.
    pub fn join_the_links(self) -> nix::Result<()> {
        let Self::Steered(core) = self else {
            return Ok(());
        };
        let mut cores = CpuSet::new();
        cores.set(core)?;
        sched_setaffinity(Pid::from_raw(0), &cores)
    }
}
