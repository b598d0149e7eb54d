//! Says whether the machine distorted a trial.
//!
//! The verdict rests on the lab's own health, never on what the trial measured, so a slow program
//! is not excused as noise.

mod calibrate;
mod load;
mod waits;

use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::Lab;
use super::lateness::Lateness;
use super::refusals::Overflows;
use crate::plan::network::HostId;
use crate::units::millis;
use calibrate::Calibration;
use load::Load;
pub(super) use waits::is_supported as sees_waits;

/// A shaper that is held up for this long has frozen the network, whatever was typical.
const STALL: Duration = Duration::from_millis(500);

/// While other programs use less than this share of the CPU time, waiting for a core is the lab's
/// own doing.
const ORDINARY_NOISE: f64 = 0.25;

/// A request and its answer pass between threads at both ends. Beside busy loops, they lose about
/// this many mean waits.
const WAKES_PER_ROUND_TRIP: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// What the machine added to a typical round trip.
    pub added_delay: Duration,
    /// Why the trial is distorted, if it is.
    pub reason: Option<String>,
}

/// Watches over one trial.
pub struct Watch {
    calibration: Calibration,
    load: Load,
    overflows: Overflows,
    processes: mpsc::Sender<u32>,
    sampler: JoinHandle<Duration>,
}

/// All that a verdict rests on.
#[derive(Default)]
struct Signals {
    round_trip: Duration,
    /// A fault of the shaper, of calibration or of a capture.
    defect: Option<String>,
    host_drops: u64,
    /// The packets that found a core's backlog full meanwhile, in the lab or outside it.
    overflows: u64,
    lateness: Lateness,
    wait: Duration,
    foreign_share: f64,
}

impl Watch {
    /// Measures the paths between a sample of `pairs`, then starts the counters and captures afresh.
    ///
    /// Call it before any process starts. It takes about as long as the longest path.
    pub fn start(lab: &mut Lab, pairs: &[(HostId, HostId)]) -> Result<Self> {
        let calibration = calibrate::calibrate(lab, pairs)?;
        lab.restart_counting()?;
        let (processes, theirs) = mpsc::channel();
        let thread = std::thread::Builder::new().name("watch".into());
        Ok(Self {
            calibration,
            load: Load::read()?,
            overflows: Overflows::read()?,
            processes,
            sampler: thread.spawn(move || waits::watch(&theirs))?,
        })
    }

    /// Watches how long a process and its descendants wait for a core. It may end at any time.
    pub fn add_process(&self, pid: u32) {
        self.processes.send(pid).ok();
    }

    /// A path that failed calibration outright, which no quieter moment would mend.
    pub fn broken_path(&self) -> Option<&str> {
        self.calibration.broken_path.as_deref()
    }

    /// Call it when the workload ends, before the processes are stopped.
    pub fn finish(self, lab: &mut Lab) -> Result<Verdict> {
        drop(self.processes);
        let wait = self
            .sampler
            .join()
            .map_err(|_| anyhow!("the watch panicked"))?;
        let foreign_share = Load::read()?.foreign_share_since(&self.load);
        let missed = lab.capture.as_ref().map_or(0, |capture| capture.missed());
        let of_capture = (missed > 0).then(|| format!("the capture missed {missed} packets"));
        let kept = &mut *lab.upkeep.hold();
        let of_shaper = kept.wire.shaping.defect()?;
        let signals = Signals {
            round_trip: self.calibration.round_trip,
            defect: of_shaper
                .or(kept.failure.clone())
                .or(self.calibration.defect())
                .or(of_capture),
            host_drops: kept.wire.counters()?.iter().map(|c| c.dropped_host).sum(),
            overflows: Overflows::read()?.since(self.overflows),
            lateness: kept.wire.shaping.lateness()?,
            wait,
            foreign_share,
        };
        Ok(signals.verdict())
    }
}

impl Signals {
    fn verdict(self) -> Verdict {
        let blame = ((self.foreign_share - ORDINARY_NOISE) / (1.0 - ORDINARY_NOISE)).max(0.0);
        let by_shaper = 2 * self.lateness.median();
        let by_waits = WAKES_PER_ROUND_TRIP * self.wait.mul_f64(blame);
        let added_delay = by_shaper + by_waits;
        let reason = if self.defect.is_some() {
            self.defect
        } else if self.host_drops > 0 {
            let cause = match self.overflows {
                0 => "it is too busy, or a link needs a lower rate",
                _ => {
                    "a core's backlog overflowed, so raise sysctl net.core.netdev_max_backlog, or \
                     give a link a lower rate"
                }
            };
            Some(format!(
                "the machine dropped {} packets of its own accord; {cause}",
                self.host_drops
            ))
        } else if self.lateness.worst() > STALL {
            Some(format!(
                "the shaper was held up for {}",
                shown(self.lateness.worst())
            ))
        } else if added_delay > tolerance(self.round_trip) {
            let cause = match by_shaper > by_waits {
                true => {
                    "the shaper ran late; the machine is too busy, or a link needs a lower rate"
                }
                false => "other programs kept the cores busy",
            };
            let (added, planned) = (shown(added_delay), shown(self.round_trip));
            Some(format!(
                "the machine added {added} to a typical round trip of {planned}: {cause}"
            ))
        } else {
            None
        };
        Verdict {
            added_delay,
            reason,
        }
    }
}

/// What the machine may add to a path.
fn tolerance(path: Duration) -> Duration {
    (path / 20).max(Duration::from_millis(2))
}

fn shown(time: Duration) -> String {
    format!("{:.1} ms", millis(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn reason(round_trip_ms: u32, change: impl FnOnce(&mut Signals)) -> Option<String> {
        let mut signals = Signals {
            round_trip: round_trip_ms * MS,
            ..Signals::default()
        };
        change(&mut signals);
        signals.verdict().reason
    }

    #[test]
    fn the_machine_may_add_2_ms_or_5_percent_whichever_is_larger() {
        let late = |micros| move |s: &mut Signals| s.lateness.record(Duration::from_micros(micros));
        assert_eq!(reason(10, late(950)), None);
        assert!(reason(10, late(1_100)).unwrap().contains("shaper ran late"));
        assert_eq!(reason(200, late(4_900)), None);
        assert!(reason(200, late(5_300)).is_some());
    }

    #[test]
    fn waiting_for_a_core_distorts_only_if_other_programs_hold_it() {
        let waits = |share| move |s: &mut Signals| (s.wait, s.foreign_share) = (9 * MS, share);
        assert_eq!(reason(10, waits(0.1)), None);
        assert!(reason(10, waits(0.6)).unwrap().contains("other programs"));
    }

    #[test]
    fn one_drop_by_the_machine_distorts() {
        assert!(
            reason(10, |s| s.host_drops = 1)
                .unwrap()
                .contains("dropped 1")
        );
    }

    #[test]
    fn the_backlog_is_named_only_if_it_overflowed_and_the_lab_lost_by_it() {
        let names_it = |drops, overflows| {
            let reason = reason(10, |s| (s.host_drops, s.overflows) = (drops, overflows));
            reason.map(|reason| reason.contains("netdev_max_backlog"))
        };
        assert_eq!(
            [names_it(5, 5), names_it(5, 0), names_it(0, 5)],
            [Some(true), Some(false), None]
        );
    }

    #[test]
    fn a_hiccup_is_noise_but_a_stall_distorts() {
        let once = |late| {
            move |s: &mut Signals| {
                [MS / 50, MS / 50, late]
                    .into_iter()
                    .for_each(|l| s.lateness.record(l))
            }
        };
        assert_eq!(reason(10, once(40 * MS)), None);
        assert!(reason(10, once(900 * MS)).unwrap().contains("held up"));
    }
}
