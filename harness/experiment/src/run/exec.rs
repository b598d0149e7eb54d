//! A lab to look around in. Its timeline and its background run, but no workload.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use skewlab_lab::runner::{self, Machine, Moment, Session};
use skewlab_lab::{Shaper, ShaperChoice};
use skewlab_net::network::HostId;

use super::runner::{Slot, tell_unfinished};
use super::{Runner, Running, build_trial};
use crate::plan::Plan;
use crate::results::rows::{TrialId, TrialRow};
use crate::results::{Folder, Manifest};
use crate::seeds::trial_seed;
use crate::trial::Progress;
use crate::{ProcessFailed, Status};

/// The end of a short command is noticed at once, and a long one costs next to no wake-ups.
const POLL: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(50));

/// The lab of a scenario's first trial.
pub struct Visit {
    pub plan: Plan,
    pub shaper: ShaperChoice,
    /// Where the record goes, as a result folder of one trial.
    pub record: Option<(Runner, PathBuf)>,
}

/// For what a lab stays up.
pub(super) trait Guest {
    /// Is called whenever the lab has advanced. Gives the status once the lab is to end.
    fn poll(&mut self, running: &mut Running) -> Result<Option<Status>>;
}

/// A user's command, or their shell.
struct Command<'a> {
    host: HostId,
    words: &'a [OsString],
    session: Option<Session>,
}

impl Guest for Command<'_> {
    fn poll(&mut self, running: &mut Running) -> Result<Option<Status>> {
        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(Session::start(&running.trial.lab, self.host, self.words)?),
        };
        Ok(session.poll()?.map(Status::Passed))
    }
}

impl Visit {
    /// Enters the sandbox, and runs a command or a shell there.
    pub fn exec(&self, host: HostId, words: &[OsString], announce: fn(Shaper)) -> Result<Status> {
        runner::enter_sandbox()?;
        let (shaper, session) = (self.settle_shaper()?, None);
        announce(shaper);
        self.receive(
            shaper,
            &mut Command {
                host,
                words,
                session,
            },
        )
    }

    /// Call it inside the sandbox.
    pub(super) fn settle_shaper(&self) -> Result<Shaper> {
        let (plan, tcp) = (&self.plan, &self.plan.inputs.scenario.tcp);
        Ok(match &self.record {
            Some((runner, _)) => runner.machine.shaper,
            None => Machine::detect(self.shaper, &plan.demands(), tcp)?.shaper,
        })
    }

    pub(super) fn receive(&self, shaper: Shaper, guest: &mut dyn Guest) -> Result<Status> {
        match &self.record {
            Some((runner, dir)) => record(runner, &self.plan, guest, dir),
            None => run(&self.plan, shaper, guest),
        }
    }
}

fn run(plan: &Plan, shaper: Shaper, guest: &mut dyn Guest) -> Result<Status> {
    let row = TrialRow {
        trial: TrialId(1),
        seed: trial_seed(plan.inputs.scenario.seed, 1),
        shaper: shaper.to_string(),
        ..TrialRow::default()
    };
    let mut running = Running::new(plan, build_trial(plan, shaper, row, None)?, None)?;
    accompany(&mut running, guest)
}

fn record(runner: &Runner, plan: &Plan, guest: &mut dyn Guest, dir: &Path) -> Result<Status> {
    let mut manifest = Manifest {
        is_of_exec: true,
        ..runner.manifest()?
    };
    // No workload runs, so nothing that the scenario asks of one can fail to show.
    for cell in &mut manifest.cells {
        cell.patterns.clear();
        cell.waive_expectations();
    }
    let mut folder = Folder::create(&runner.experiment.registry.layout, dir, manifest)?;
    let slot = Slot::first(1, 1);
    let (mut files, mut status) = (runner.begin(&mut folder, slot)?, None);
    let ended = runner.run_trial(plan, slot, &mut files, None, |running| {
        let ended = *status.insert(accompany(running, guest)?);
        match running.live.failures.first() {
            Some(failure) => Err(ProcessFailed(failure.clone()).into()),
            None => Ok(ended != Status::Interrupted),
        }
    });
    let Ok(Some(attempt)) = ended else {
        tell_unfinished(&files);
        return ended.map(|_| status.unwrap_or(Status::Failed));
    };
    folder.commit(files, &attempt.row)?;
    match (attempt.failure, attempt.row.invalid_reason) {
        (Some(failure), _) if status.is_none() => tracing::error!("{failure}"),
        (_, Some(reason)) => tracing::warn!("the trial is distorted: {reason}"),
        _ => {}
    }
    Ok(status.unwrap_or(Status::Failed))
}

fn accompany(running: &mut Running, guest: &mut dyn Guest) -> Result<Status> {
    running.trial.runs_workloads = false;
    if !running.begin()? {
        return Ok(Status::Interrupted);
    }
    // Events at 0 come before the guest.
    let mut progress = running.advance()?;
    loop {
        if let Some(status) = guest.poll(running)? {
            return Ok(status);
        }
        let now = Moment::now();
        let mut next = now + ((now - running.trial.clock().start) / 10).clamp(POLL.0, POLL.1);
        if let Progress::Until(due) = progress {
            next = next.min(due);
        }
        let advanced = running.sleep(next).and_then(|()| running.advance());
        progress = outlive(running, advanced)?.unwrap_or(Progress::Until(now));
    }
}

/// Notes a program's failure. The user may have ended it on purpose, and must not lose the lab for that.
pub(super) fn outlive<T>(running: &mut Running, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<ProcessFailed>() => {
            tracing::warn!("{error}");
            running.live.failures.push(error.to_string());
            // The failure has kept the drivers from looking at the other programs.
            running.drivers.each().for_each(|driver| driver.hurry());
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
