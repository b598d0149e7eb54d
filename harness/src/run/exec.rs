//! A lab to look around in.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use skewlab_node::contract::TrueTime;

use super::performance::{Performance, Purpose};
use super::{Progress, Stage};
use crate::exit::{ProcessFailed, Status};
use crate::lab::Shaper;
use crate::lab::process::Session;
use crate::plan::network::HostId;
use crate::plan::{Plan, trial_seed};

/// The end of a short command is noticed at once, and a long one costs next to no wake-ups.
const POLL: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(50));

/// Runs a command, or a shell, in the lab of the first trial. The timeline runs, but no workload.
pub fn run(plan: &Plan, shaper: Shaper, host: HostId, command: &[OsString]) -> Result<Status> {
    let stage = Stage::build(plan, shaper, trial_seed(plan.scenario.seed, 1), None)?;
    let mut performance = Performance::new(stage, Purpose::Explore)?;
    if !performance.begin()? {
        return Ok(Status::Interrupted);
    }
    // Events at 0 come before the command.
    let mut progress = performance.advance()?;
    let mut session = Session::start(&performance.stage.lab, host, command)?;
    loop {
        if let Some(status) = session.poll()? {
            return Ok(status);
        }
        let now = TrueTime::now();
        let mut next = now + ((now - performance.stage.clock.start) / 10).clamp(POLL.0, POLL.1);
        if let Progress::Until(due) = progress {
            next = next.min(due);
        }
        match performance.sleep(next).and_then(|()| performance.advance()) {
            Ok(advanced) => progress = advanced,
            // The user may have ended it on purpose, and must not be thrown out of the shell for that.
            Err(error) if error.is::<ProcessFailed>() => eprintln!("warning: {error}"),
            Err(error) => return Err(error),
        }
    }
}
