//! Reads all that the kernel tells of the lab's access to the cores and the disk, and knows what it
//! cannot read.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fs::File;
use std::time::Duration;

use anyhow::Result;
use nix::time::ClockId;
use nix::unistd::{SysconfVar, sysconf};
use procfs::{Current, LoadAverage};

use super::cores;
use super::cores::Cores;
use super::disk::Disk;
use super::own_limits::OwnLimit;
use super::quota::{self, Quota};
use super::threads::{Account, Host, Reading, Threads};
use crate::sys::moment::Moment;

/// Between readings the watch wakes this often, for a standstill shows only as a late wake-up.
pub const TICK: Duration = Duration::from_millis(2);

const NO_ACCOUNTS: &str = "how long programs wait for a core, because the scheduler's accounts \
    cannot be read. skewlab counts the programs that are ready to run instead, so a host that \
    competes only with itself may be called distorted";
const NO_LOAD: &str = "how busy the cores are, because /proc/stat cannot be read. skewlab \
    therefore blames the machine for every wait for a core";
const NO_QUOTA: &str = "whether a CPU quota throttles the lab, because its cgroup cannot be \
    read. skewlab relies instead on waits for a core, and on how late its own monitor wakes up";

/// What happened between two readings.
#[derive(Default)]
pub struct Window {
    pub from: Moment,
    pub until: Moment,
    /// None where the scheduler's accounts are unknown.
    pub hosts: Option<Reading>,
    /// How many more threads were ready to run at the end than the machine has cores.
    pub queued: u32,
    /// In seconds, the CPU time of all programs but the harness.
    pub busy: Option<f64>,
    /// From a core that a host was using.
    pub stolen: Duration,
    /// How long programs outside the lab kept the hosts' disk busy.
    pub disk: Duration,
    /// Summed over the cores.
    pub throttled: Duration,
    /// How late the watch itself woke at worst.
    pub overslept: Duration,
    pub own: Account,
}

/// It belongs to the thread that made it.
pub struct Gauges {
    pub cores: Vec<usize>,
    pub quotas: Vec<Quota>,
    /// Each completes "It is unknown ...".
    pub unknown: Vec<&'static str>,
    read_at: Moment,
    accounts: Option<(File, Account, Threads)>,
    load: Option<Cores>,
    disk: Option<Disk>,
    limits: Vec<OwnLimit>,
    harness: Duration,
    throttled: Duration,
}

impl Gauges {
    pub fn open(disk: Option<Disk>, limits: Vec<OwnLimit>) -> Result<Self> {
        let cores = cores::allowed()?;
        let accounts = Account::own().and_then(|file| {
            let threads = Threads::after(LoadAverage::current().ok()?.latest_pid as i32);
            Some((Account::read(&file)?, file, threads))
        });
        let quotas = Quota::all().ok();
        let throttled = quotas.as_ref().and_then(|quotas| throttled(quotas).ok());
        let load = Cores::read(&cores).ok();
        let gaps = [
            (accounts.is_none(), NO_ACCOUNTS),
            (load.is_none(), NO_LOAD),
            (throttled.is_none(), NO_QUOTA),
        ];
        Ok(Self {
            cores,
            quotas: quotas.filter(|_| throttled.is_some()).unwrap_or_default(),
            unknown: gaps
                .into_iter()
                .filter_map(|(is_gap, what)| is_gap.then_some(what))
                .collect(),
            read_at: Moment::now(),
            accounts: accounts.map(|(account, file, threads)| (file, account, threads)),
            load,
            disk,
            limits,
            harness: ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into(),
            throttled: throttled.unwrap_or_default(),
        })
    }

    /// What could be read at first must stay readable.
    pub fn read(&mut self, overslept: Duration) -> Result<Window> {
        let until = Moment::now();
        let from = std::mem::replace(&mut self.read_at, until);
        let mut window = Window {
            from,
            until,
            overslept,
            ..Window::default()
        };
        let average = LoadAverage::current();
        if let Some((file, before, threads)) = &mut self.accounts {
            let own = Account::read(file)
                .ok_or(anyhow::anyhow!("cannot read the scheduler's accounts"))?;
            window.own = own.since(std::mem::replace(before, own));
            let reading = window
                .hosts
                .insert(threads.read(average?.latest_pid as i32));
            for limit in &mut self.limits {
                limit.excuse(&mut reading.active, &threads.networks)?;
            }
        } else if let Ok(average) = average {
            let online = sysconf(SysconfVar::_NPROCESSORS_ONLN)?.unwrap_or(1);
            // The watch itself is one of them.
            window.queued = average.cur.saturating_sub(1 + online as u32);
        }
        let harness = Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?);
        let by_harness = harness - std::mem::replace(&mut self.harness, harness);
        if let Some(before) = &mut self.load {
            let now = Cores::read(&self.cores)?;
            let used = LazyCell::new(|| window.hosts.as_ref().map(Reading::cores));
            let is_used = |core| used.as_ref().is_none_or(|used| used.contains(&core));
            let (busy, stolen) = now.since(before, until - from, is_used);
            drop(used);
            (window.busy, window.stolen) = (Some(busy - by_harness.as_secs_f64()), stolen);
            *before = now;
        }
        if let Some(disk) = &mut self.disk {
            let turns = |hosts: &Reading| hosts.active.iter().map(|it| it.account.turns).sum();
            let turns = window.hosts.as_ref().map_or(u32::MAX, turns);
            let is_blocked = || {
                self.accounts
                    .as_ref()
                    .is_none_or(|it| it.2.is_any_blocked())
            };
            window.disk = disk.read(until - from, turns, is_blocked)?;
        }
        let throttled = throttled(&self.quotas)?;
        window.throttled =
            throttled.saturating_sub(std::mem::replace(&mut self.throttled, throttled));
        Ok(window)
    }

    /// The network namespace of each host that has run something.
    pub fn networks(&self) -> HashMap<Host, u64> {
        let threads = self.accounts.as_ref().map(|(.., threads)| threads);
        threads.map(|it| it.networks.clone()).unwrap_or_default()
    }
}

fn throttled(quotas: &[Quota]) -> Result<Duration> {
    quotas.iter().map(|it| quota::throttled(&it.folder)).sum()
}
