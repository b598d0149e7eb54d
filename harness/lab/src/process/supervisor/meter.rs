//! The CPU time and the peak memory of all the calling process's descendants together.
//!
//! The kernel adds up the CPU time of every process that is waited for, and forgets the children of
//! one that ignores SIGCHLD. A perf counter has those too, where the user may open one. Elsewhere
//! samples stand in. The peak of a sum of memory is known only from samples.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use nix::unistd::Pid;
use perf_event::events::Software;
use procfs::process::{Process, Stat, Status};
use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};

use super::tree;
use crate::sys::moment::own_cpu;
use crate::sys::proc;

/// Samples come often at first, so that a short run is seen too.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const INTERVAL_IF_SEVERAL: Duration = Duration::from_millis(100);
const INTERVAL_IF_ALONE: Duration = Duration::from_millis(250);

const GROWTH_BEFORE_EXEC_KIB: u64 = 1024;

const MOST_AT_A_GLANCE: usize = 16;

/// Sampling takes at most one part in this many of a core.
const SAMPLING_SHARE: u32 = 50;

/// What a program and all its descendants have used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// In user space and in the kernel.
    pub cpu: Duration,
    /// In bytes. None for a small program that ended before it could be sampled.
    pub peak_memory: Option<u64>,
}

pub struct Meter {
    counter: Option<perf_event::Counter>,
    is_followed: bool,
    started: Instant,
    due: Instant,
    living: HashMap<Pid, Member>,
    /// The time of the processes that have gone, as last seen.
    cpu_of_gone: Duration,
    /// The part of it that the kernel has forgotten.
    cpu_forgotten: Duration,
    /// The time that does not count, and the reading from which more is being left out.
    cpu_left_out: Duration,
    suspended_at: Option<Duration>,
    peak_kib: u64,
    /// The supervisor's own size, which the kernel counts toward its child's peak.
    inherited_kib: u64,
}

/// A process as last seen.
struct Member {
    status: Status,
    cpu: Duration,
    cpu_of_children: Duration,
    is_waited_for: bool,
}

/// Counts the CPU time of the children that this process starts from now on.
fn open_counter() -> Option<perf_event::Counter> {
    let mut builder = perf_event::Builder::new().kind(Software::TASK_CLOCK);
    builder.inherit(true).enable_on_exec(true);
    let counter = builder.build().ok()?;
    // The crate opens it so that the program would inherit it.
    // SAFETY: the counter holds the file open.
    let file = unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) };
    fcntl_setfd(file, FdFlags::CLOEXEC).ok()?;
    Some(counter)
}

impl Meter {
    /// Call it before the program is started, and [`Meter::begin`] just after.
    pub fn new(is_followed: bool) -> Self {
        let own = proc::read::<Status>("self/status").ok().flatten();
        Self {
            counter: is_followed.then(open_counter).flatten(),
            is_followed,
            started: Instant::now(),
            due: Instant::now(),
            living: HashMap::new(),
            cpu_of_gone: Duration::ZERO,
            cpu_forgotten: Duration::ZERO,
            cpu_left_out: Duration::ZERO,
            suspended_at: None,
            peak_kib: 0,
            inherited_kib: own
                .and_then(|own| own.vmhwm)
                .map_or(u64::MAX, |kib| kib + GROWTH_BEFORE_EXEC_KIB),
        }
    }

    pub fn begin(&mut self) {
        self.started = Instant::now();
        self.due = self.started + self.interval();
    }

    fn interval(&self) -> Duration {
        let age = self.started.elapsed();
        match self.living.len() {
            _ if !self.is_followed => age.max(INTERVAL_IF_ALONE),
            0 | 1 => (2 * age).clamp(SHORTEST_INTERVAL, INTERVAL_IF_ALONE),
            _ => (age / 2).clamp(SHORTEST_INTERVAL, INTERVAL_IF_SEVERAL),
        }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// The supervisor has waited for this one, whoever its parent was.
    pub fn reaped(&mut self, pid: Pid) {
        self.living
            .entry(pid)
            .and_modify(|member| member.is_waited_for = true);
    }

    pub fn sample(&mut self) -> Result<()> {
        let cpu_before = own_cpu()?;
        self.look()?;
        let resident: u64 = self
            .living
            .values()
            .filter_map(|member| member.status.vmrss)
            .sum();
        if resident > self.peak_kib {
            // A reading takes a while, and counts a page twice if a process lets go of it meanwhile.
            let mut together = self.together_kib();
            if together > self.peak_kib {
                together = together.min(self.together_kib());
            }
            self.peak_kib = self.peak_kib.max(together);
        }
        self.due = Instant::now()
            + self
                .interval()
                .max((own_cpu()? - cpu_before) * SAMPLING_SHARE);
        Ok(())
    }

    /// Takes what is quick to read. A signal is waiting, and must be sent even if this fails.
    pub fn glance(&mut self) {
        if self.living.len() <= MOST_AT_A_GLANCE {
            self.look().ok();
        }
    }

    fn look(&mut self) -> Result<()> {
        let mut living = HashMap::new();
        for pid in tree::list()? {
            if let Some(member) = Member::read(pid, &living)? {
                self.peak_kib = self.peak_kib.max(member.status.vmhwm.unwrap_or(0));
                living.insert(pid, member);
            }
        }
        for (pid, member) in std::mem::replace(&mut self.living, living) {
            if self.living.contains_key(&pid) {
                continue;
            }
            if nix::sys::signal::kill(pid, None).is_ok() {
                // It was missed as it changed parents.
                self.living.insert(pid, member);
                continue;
            }
            self.cpu_of_gone += member.cpu;
            if !member.is_waited_for {
                self.cpu_forgotten += member.cpu + member.cpu_of_children;
            }
        }
        Ok(())
    }

    /// Each process has its share of the pages that it shares. Files are shared with the rest of the
    /// machine too, so they count as no less than what one process has mapped.
    fn together_kib(&self) -> u64 {
        let (mut own, mut files, mut most_files) = (0, 0, 0);
        for (&pid, Member { status, .. }) in &self.living {
            if shares_memory(pid, status.ppid) {
                continue;
            }
            let rollup = Process::new(pid.as_raw()).and_then(|process| process.smaps_rollup());
            for map in rollup
                .into_iter()
                .flat_map(|rollup| rollup.memory_map_rollup)
            {
                let kib = |name| map.extension.map.get(name).map_or(0, |bytes| bytes / 1024);
                own += kib("Pss") - kib("Pss_File").min(kib("Pss"));
                files += kib("Pss_File");
            }
            most_files = most_files.max(status.rssfile.unwrap_or(0));
        }
        own + files.max(most_files)
    }

    /// The CPU time so far.
    fn cpu(&mut self) -> Result<Duration> {
        self.look()?;
        let reaped = getrusage(UsageWho::RUSAGE_CHILDREN)?;
        let micros = (reaped.user_time() + reaped.system_time()).num_microseconds();
        let counted = self
            .counter
            .as_mut()
            .map(|counter| counter.read())
            .transpose()?;
        let living = |of: fn(&Member) -> Duration| self.living.values().map(of).sum::<Duration>();
        let waited_for = Duration::from_micros(micros as u64) + living(|it| it.cpu_of_children);
        // Each of these can only fall short.
        let summed = (waited_for + self.cpu_forgotten).max(self.cpu_of_gone) + living(|it| it.cpu);
        Ok(summed.max(Duration::from_nanos(counted.unwrap_or(0))))
    }

    /// Says whether CPU time counts from now on.
    pub fn count_cpu(&mut self, counts: bool) -> Result<()> {
        let cpu = self.cpu()?;
        let since = std::mem::replace(&mut self.suspended_at, (!counts).then_some(cpu));
        self.cpu_left_out += cpu.saturating_sub(since.unwrap_or(cpu));
        Ok(())
    }

    /// Call it once every descendant has been reaped.
    pub fn finish(mut self) -> Result<Usage> {
        let cpu = self.cpu()?;
        let cpu = (self.suspended_at.unwrap_or(cpu)).saturating_sub(self.cpu_left_out);
        let reaped = getrusage(UsageWho::RUSAGE_CHILDREN)?;
        let largest = Some(reaped.max_rss() as u64).filter(|&kib| kib > self.inherited_kib);
        let peak_kib = self.peak_kib.max(largest.unwrap_or(0));
        Ok(Usage {
            cpu,
            peak_memory: (peak_kib > 0).then_some(peak_kib * 1024),
        })
    }
}

impl Member {
    /// `elders` holds its parent, unless that is the supervisor.
    fn read(pid: Pid, elders: &HashMap<Pid, Self>) -> Result<Option<Self>> {
        let status = proc::read::<Status>(&format!("{pid}/status"))?;
        let stat = proc::read::<Stat>(&format!("{pid}/stat"))?;
        let cpu = ClockId::pid_cpu_clock_id(pid).and_then(ClockId::now);
        let (Some(status), Some(stat), Ok(cpu)) = (status, stat, cpu) else {
            return Ok(None);
        };
        let ignores_exits = |parent: &Self| parent.status.sigign & 1 << (libc::SIGCHLD - 1) != 0;
        Ok(Some(Self {
            is_waited_for: !elders
                .get(&Pid::from_raw(status.ppid))
                .is_some_and(ignores_exits),
            status,
            cpu: cpu.into(),
            cpu_of_children: proc::ticks((stat.cutime + stat.cstime) as u64),
        }))
    }
}

/// The child of a `vfork` lives in its parent's memory until it runs a program.
fn shares_memory(child: Pid, parent: i32) -> bool {
    const KCMP_VM: libc::c_int = 1;
    // SAFETY: the call takes only numbers.
    unsafe { libc::syscall(libc::SYS_kcmp, child.as_raw(), parent, KCMP_VM, 0, 0) == 0 }
}
