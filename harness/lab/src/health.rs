//! Says whether the machine distorted a trial, given when its samples were taken.
//!
//! The verdict rests on the lab's own health and on the times of the samples, never on what they
//! say, so a slow program is not excused as noise.

use std::path::Path;

use skewlab_net::network::HostId;

use crate::error::Result;
use crate::lab::Lab;
use crate::moment::Moment;
use crate::monitor::Monitor;
use crate::monitor::calibrate::calibrate;
pub use crate::monitor::{
    Exposure, Health, MOST_SOURCES, READING, REPORT, Samples, can_watch_disk, harms, tolerance,
    waits_that_count,
};
pub use crate::stall::{SHORTEST as SHORTEST_STALL, Stall};

/// Watches over one trial.
pub struct Watch(Monitor);

impl Watch {
    /// Measures the paths between a sample of `pairs`, then starts the counters and captures afresh.
    ///
    /// Call it before any process starts. It takes about as long as the longest path.
    pub fn start(lab: &mut Lab, pairs: &[(HostId, HostId)]) -> Result<Self> {
        Self::with_disk(lab, pairs, None)
    }

    /// As [`start`](Self::start), for hosts that may keep their data on the disk that holds `folder`.
    pub fn with_disk(
        lab: &mut Lab,
        pairs: &[(HostId, HostId)],
        folder: Option<&Path>,
    ) -> Result<Self> {
        let calibration = calibrate(&lab.hosts, &lab.effective_shapes(), pairs)?;
        lab.restart_counting()?;
        Ok(Self(Monitor::with_disk(calibration, folder)?))
    }

    /// A path that failed calibration outright, which no quieter moment would mend.
    pub fn broken_path(&self) -> Option<&str> {
        self.0.calibration.broken_path.as_deref()
    }

    /// Call it just before the workload begins, so that the crowding of the start-up is not put down
    /// to its first operations.
    pub fn end_start_up(&self) -> Result<()> {
        Ok(self.0.catch_up()?)
    }

    /// Call it when the workload that began at `start` ends, before the processes are stopped.
    pub fn finish(self, lab: &Lab, start: Moment) -> Result<Health> {
        lab.health(&self.0, start)
    }
}

/// Nothing outside this crate can break a lab's shaping, so these are no conformance cases.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::choice::ShaperChoice;
    use crate::isolate::isolate;
    use crate::shaping::Shaper;

    fn pair(settings: &str) -> Result<Lab> {
        let shaper = match std::env::var("SKEWLAB_TEST_SHAPER").as_deref() {
            Ok("netem") => ShaperChoice::Netem,
            Ok("builtin") => ShaperChoice::Builtin,
            _ => ShaperChoice::Auto,
        };
        let hosts = Lab::builder().shaper(shaper).hosts(["a", "b"]);
        hosts.link("a", "b", settings).build()
    }

    #[test]
    fn case_24_broken_shaping_makes_the_trial_invalid() -> Result<()> {
        isolate(|| {
            let lab = pair("delay=5ms")?;
            lab.sabotage()?;
            assert!(lab.set("a", "b", "delay=6ms").is_err());
            assert!(lab.cut("a", "b").is_err());
            let reason = lab.verdict()?.reason.unwrap();
            let expected = match lab.shaper() {
                Shaper::Netem => "the shaping of the link from a to b was removed",
                Shaper::Builtin => "the shaper died",
            };
            assert!(reason.contains(expected), "{reason}");
            assert_eq!(lab.finish()?.0.len(), 2);
            Ok(())
        })
    }

    #[test]
    fn calibration_finds_shaping_that_is_missing_from_the_start() -> Result<()> {
        isolate(|| {
            let mut lab = pair("delay=100ms")?;
            lab.sabotage()?;
            let (a, b) = (HostId(0), HostId(1));
            let watch = Watch::start(&mut lab, &[(a, b), (b, a)])?;
            let broken = watch.broken_path().unwrap();
            assert!(broken.contains("from a to b"), "{broken}");
            Ok(())
        })
    }
}
