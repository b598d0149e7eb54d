//! Who keeps the cores busy: the lab, or the rest of the machine.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sched::sched_getaffinity;
use nix::time::ClockId;
use nix::unistd::Pid;

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// The CPU time used so far, on the cores that the lab may use.
pub struct Load {
    at: Instant,
    cores: u32,
    idle: Duration,
    /// By the sandbox's processes, living or ended.
    own: Duration,
}

impl Load {
    pub fn read() -> Result<Self> {
        let allowed = sched_getaffinity(Pid::from_raw(0))?;
        let (at, mut cores, mut idle) = (Instant::now(), 0, Duration::ZERO);
        for line in fs::read_to_string("/proc/stat")
            .context("cannot read /proc/stat")?
            .lines()
        {
            let (name, times) = line.split_once(' ').unwrap_or_default();
            let core = name
                .strip_prefix("cpu")
                .and_then(|number| number.parse().ok());
            if core.is_some_and(|core| allowed.is_set(core) == Ok(true)) {
                cores += 1;
                // The fields `idle` and `iowait`.
                idle += two_fields(times, 3);
            }
        }
        let entries = fs::read_dir("/proc")?;
        let processes = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let own = processes.filter_map(used_by).sum();
        Ok(Self {
            at,
            cores,
            idle,
            own,
        })
    }

    /// The share of the CPU time since `earlier` that went to programs outside the lab.
    pub fn foreign_share_since(&self, earlier: &Self) -> f64 {
        let capacity = (self.at - earlier.at) * self.cores;
        let busy = capacity.saturating_sub(self.idle.saturating_sub(earlier.idle));
        let foreign = busy.saturating_sub(self.own.saturating_sub(earlier.own));
        foreign.as_secs_f64() / busy.max(TICK).as_secs_f64()
    }
}

/// By a process and the children that it has waited for.
fn used_by(process: i32) -> Option<Duration> {
    let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(process)).ok()?;
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    // The name may hold any character. `cutime` and `cstime` come 13 fields after it.
    let (_, fields) = status.rsplit_once(')')?;
    Some(Duration::from(clock.now().ok()?) + two_fields(fields, 13))
}

fn two_fields(fields: &str, first: usize) -> Duration {
    let fields = fields.split_whitespace().skip(first).take(2);
    let ticks: u64 = fields.filter_map(|field| field.parse::<u64>().ok()).sum();
    Duration::from_millis(ticks * TICK.as_millis() as u64)
}
