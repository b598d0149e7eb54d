//! Tells whether the machine distorted what was measured in a lab: calibration, stalls and the verdict.
//!
//! The verdict rests on the lab's own health and on the times of the samples, never on what they
//! say, so a slow program is not excused as noise.

pub mod calibrate;
mod cores;
mod disk;
mod exposure;
mod gauges;
pub mod load;
mod own_limits;
mod quota;
mod threads;
mod tolerance;
mod verdict;
mod waits;

use std::collections::HashMap;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::host::Hosts;
use crate::link::reconciler::Reconciler;
use crate::link::wire::drops::Overflows;
use crate::observe::stall;
use crate::sys::moment::{Moment, own_cpu};
use crate::sys::offload::Batches;
use calibrate::Calibration;
use disk::Disk;
pub use disk::can_watch_disk;
pub use exposure::{Exposure, MOST_SOURCES, READING, REPORT, Samples, harms, waits_that_count};
use gauges::{Gauges, TICK};
pub use own_limits::OwnLimit;
pub use quota::Quota;
use threads::Host;
pub use tolerance::tolerance;
pub use verdict::{Health, Verdict};
use waits::Waits;

/// The gauges are read this often, or as often as one part in so many of a core allows.
const INTERVAL: Duration = Duration::from_millis(10);
const WATCHING_SHARE: u32 = 40;

/// A host is named as part of a crowd if it wanted this share of what the busiest one wanted.
const PART_OF_A_CROWD: u32 = 4;

/// Follows a lab's access to the cores and the disk, from a thread that ends when this is dropped.
pub struct Monitor {
    pub calibration: Calibration,
    began: Moment,
    overflows: Overflows,
    /// How the hosts crowded each other before the workload.
    early_crowd: OnceLock<HashMap<Host, Duration>>,
    questions: mpsc::Sender<Question>,
}

/// Where to send what has been seen.
type Question = mpsc::Sender<Result<Seen>>;

struct Seen {
    waits: Waits,
    networks: HashMap<Host, u64>,
    cores: usize,
    quota: Option<f64>,
}

impl Monitor {
    /// It sees the processes that start from now on. It also watches the disk that holds `folder`,
    /// where [`can_watch_disk`] says so.
    pub fn start(
        calibration: Calibration,
        folder: Option<&Path>,
        limits: Vec<OwnLimit>,
    ) -> Result<Self> {
        let disk = folder.and_then(|folder| Disk::of(folder).ok());
        let (questions, asked) = mpsc::channel::<Question>();
        let (opened, is_open) = mpsc::channel::<()>();
        let thread = std::thread::Builder::new().name("watch".into());
        thread.spawn(move || {
            let gauges = Gauges::open(disk, limits);
            drop(opened);
            if let Err(error) = gauges.and_then(|gauges| watch(gauges, &asked)) {
                for question in asked {
                    question.send(Err(anyhow!("{error:#}"))).ok();
                }
            }
        })?;
        // It would miss a process that started sooner.
        is_open.recv().ok();
        Ok(Self {
            calibration,
            began: Moment::now(),
            overflows: Overflows::read()?,
            early_crowd: OnceLock::new(),
            questions,
        })
    }

    fn read_now(&self) -> Result<Seen> {
        let (question, answer) = mpsc::channel();
        self.questions.send(question).ok();
        answer
            .recv()
            .context("the thread that monitors the machine failed")?
    }

    /// Books the waits so far, which would otherwise be spread up to the next reading.
    pub fn catch_up(&self) -> Result<()> {
        // The first may find many new threads. The cost of the second then sets the pace.
        self.read_now()?;
        self.early_crowd.set(self.read_now()?.waits.crowd).ok();
        Ok(())
    }

    /// The names of the hosts that crowded the cores, the busiest first. The start-up counts only if
    /// the workload had no crowd.
    fn crowd(&self, seen: &Seen, hosts: &Hosts) -> Vec<String> {
        let mut wanted = seen.waits.crowd.clone();
        if let Some(early) = self.early_crowd.get().filter(|&early| *early != wanted) {
            for (host, time) in &mut wanted {
                *time -= early.get(host).copied().unwrap_or_default();
            }
        }
        let of_network = |(host, time)| Some((*seen.networks.get(&host)?, time));
        let wanted: HashMap<_, _> = wanted.into_iter().filter_map(of_network).collect();
        let most = wanted.values().max().copied().unwrap_or_default();
        let mut crowd = Vec::from_iter(hosts.network.host_ids().filter_map(|host| {
            let time = *wanted.get(&hosts.namespace(host).id().ok()?)?;
            (time > most / PART_OF_A_CROWD).then_some((time, host))
        }));
        crowd.sort_by_key(|&(time, _)| std::cmp::Reverse(time));
        Vec::from_iter(crowd.iter().map(|it| hosts.network.name(it.1).to_owned()))
    }

    /// Up to now, for a workload that began at `start`. A capture has `missed` so many packets.
    /// Each direction has the `batches` that it carries, and those that it would under `builtin`.
    pub fn health(
        &self,
        hosts: &Hosts,
        reconciler: &Reconciler,
        missed: u64,
        start: Moment,
        batches: &[[Batches; 2]],
    ) -> Result<Health> {
        let seen = self.read_now()?;
        let (crowd, waits) = (self.crowd(&seen, hosts), seen.waits);
        let of_capture = (missed > 0).then(|| format!("the capture missed {missed} packets"));
        let state = &mut *reconciler.hold();
        let of_shaper = state.wire.shaping.defect()?;
        let lateness = state.wire.shaping.lateness()?;
        let counters = state.wire.counters()?;
        let offered = counters
            .iter()
            .map(|c| c.packets + c.dropped_loss + c.dropped_queue + c.dropped_host);
        let mut health = Health {
            start,
            batches: verdict::batches_to_gain(offered.clone(), batches),
            mean_load: offered.sum::<u64>() as f64 / (Moment::now() - self.began).as_secs_f64(),
            round_trip: self.calibration.round_trip,
            broken_path: self.calibration.broken_path.clone(),
            defect: of_shaper
                .or(state.failure.clone())
                .or(state.neighbours.defect()?)
                .or(self.calibration.defect())
                .or(of_capture),
            host_drops: counters.iter().map(|c| c.dropped_host).sum(),
            overflows: Overflows::read()?.since(self.overflows),
            wait: Some(waits.typical(start)),
            cores: seen.cores,
            cores_wanted: waits.cores_wanted(),
            crowd,
            quota: seen.quota,
            stalls: stall::distinct([&waits.stalls, lateness.stalls()].concat()),
            lateness,
            late_event: None,
        };
        health.add_stalls(waits.disk_stalls);
        Ok(health)
    }
}

fn watch(mut gauges: Gauges, asked: &mpsc::Receiver<Question>) -> Result<()> {
    let mut waits = Waits::new(gauges.cores.len());
    let mut due = Moment::now() + INTERVAL;
    // A reading that finds many new threads is dear, and says nothing of the next.
    let mut costs = [Duration::ZERO; 3];
    while let Some((overslept, question)) = tick_until(due, asked) {
        let cpu = own_cpu()?;
        let window = match (gauges.read(overslept), &question) {
            (Err(error), Some(question)) => {
                question.send(Err(anyhow!("{error:#}"))).ok();
                return Err(error);
            }
            (window, _) => window?,
        };
        waits.add(&window);
        if let Some(question) = question {
            let seen = Seen {
                waits: waits.clone(),
                networks: gauges.networks(),
                cores: gauges.cores.len(),
                quota: gauges.quotas.first().map(|quota| quota.cores),
            };
            question.send(Ok(seen)).ok();
        }
        costs = [costs[1], costs[2], own_cpu()? - cpu];
        let cost = costs.into_iter().min().unwrap_or_default();
        due = window.until + INTERVAL.max(cost * WATCHING_SHARE);
    }
    Ok(())
}

/// Gives how late the latest tick came, and the question that cut the wait short, if one did.
/// Gives nothing once nobody is left to ask.
fn tick_until(
    due: Moment,
    asked: &mpsc::Receiver<Question>,
) -> Option<(Duration, Option<Question>)> {
    let (mut now, mut overslept) = (Moment::now(), Duration::ZERO);
    loop {
        let tick = due.min(now + TICK);
        let question = match asked.recv_timeout(tick - now) {
            Err(RecvTimeoutError::Disconnected) => return None,
            question => question.ok(),
        };
        now = Moment::now();
        overslept = overslept.max(now - tick);
        if question.is_some() || now >= due {
            return Some((overslept, question));
        }
    }
}

/// What a verdict cannot read on this machine, and what stands in. Call it inside the sandbox.
pub fn unknown() -> Result<Vec<String>> {
    Ok(Gauges::open(None, Vec::new())?
        .unknown
        .iter()
        .map(|what| format!("It is unknown {what}."))
        .collect())
}
