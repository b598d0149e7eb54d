//! The loop that every lab runs, under `run` and under `exec`.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use anyhow::{Result, bail};
use skewlab_lab::runner;
use skewlab_lab::runner::Moment;

use super::drivers::Drivers;
use super::events::Events;
use super::gate::Gates;
use super::live::Server;
use crate::ProcessFailed;
use crate::plan::Plan;
use crate::trial::{Progress, Trial, is_any_readable};

/// The longest sleep, so that Ctrl-C is heard.
pub const IDLE: Duration = Duration::from_millis(50);

/// How long the end of a trial waits for restarts. One may wait for a process that is not due yet.
const LAST_RESTARTS: Duration = Duration::from_secs(5);

/// A trial with its drivers and its events.
pub struct Running<'a> {
    pub plan: &'a Plan,
    pub trial: Trial<'a>,
    pub drivers: Drivers<'a>,
    pub events: Events<'a>,
    pub live: Server<'a>,
    gates: Option<&'a Gates>,
}

impl<'a> Running<'a> {
    pub fn new(plan: &'a Plan, trial: Trial<'a>, gates: Option<&'a Gates>) -> Result<Self> {
        Ok(Self {
            plan,
            events: Events::new(plan, trial.events.clone()),
            live: Server::start(plan)?,
            drivers: Drivers::default(),
            gates,
            trial,
        })
    }

    /// Gets the background ready, which fixes the trial's start. Returns false if it was interrupted.
    pub fn begin(&mut self) -> Result<bool> {
        let mut parts = Vec::from_iter(&self.plan.parts);
        if self.plan.inputs.network.addressing.has_own_routes() {
            parts.sort_by_key(|part| !part.may_make_routes());
        }
        for (index, part) in parts.into_iter().enumerate() {
            self.drivers.0.push(part.start(&self.trial)?);
            while !runner::interrupted()
                && let Progress::Until(next) = self.drivers.0[index].get_ready(&mut self.trial)?
            {
                self.sleep(next)?;
            }
        }
        self.await_other_labs()?;
        let Self { trial, drivers, .. } = self;
        let lead = drivers.each().map(|driver| driver.lead(trial)).max();
        trial.recorder.clock.start = trial.lab.start_clock(lead.unwrap_or_default())?;
        tracing::debug!(
            "the lab is ready, and trial {} starts",
            trial.recorder.id().0
        );
        if trial.runs_workloads {
            drivers.each().try_for_each(|driver| driver.begin(trial))?;
        }
        Ok(!runner::interrupted())
    }

    /// Keeps the background ready until the other labs of the wave are ready too.
    fn await_other_labs(&mut self) -> Result<()> {
        let mut gate = match self.gates {
            Some(gates) if !gates.start.lets_through(Duration::ZERO)? => Some(&gates.start),
            _ => return Ok(()),
        };
        self.trial.recorder.waiting_since = Some(Moment::now());
        self.count_use(false)?;
        while !runner::interrupted() {
            let progress = self
                .drivers
                .each()
                .try_fold(Progress::Done, |progress, driver| {
                    anyhow::Ok(progress.and(driver.get_ready(&mut self.trial)?))
                })?;
            match (progress, gate) {
                (Progress::Done, None) => break,
                (Progress::Until(next), None) => self.sleep(next)?,
                (_, Some(start)) if start.lets_through(Duration::ZERO)? => gate = None,
                (_, Some(start)) => {
                    self.sleep_for(Some(start.opened.as_fd()), Moment::now() + IDLE)?
                }
            }
        }
        self.count_use(true)
    }

    /// Says whether what the programs use of the cores and the links counts from now on.
    fn count_use(&mut self, counts: bool) -> Result<()> {
        self.trial.recorder.counted_around_wait[usize::from(counts)] = self.trial.lab.counters()?;
        self.drivers.each().try_for_each(|it| it.count_cpu(counts))
    }

    /// Does all that is due, and says when to come again.
    pub fn advance(&mut self) -> Result<Progress> {
        if let Some(why) = self.trial.lab.take_memory_kill()? {
            bail!(ProcessFailed(why));
        }
        let Self {
            trial,
            drivers,
            events,
            live,
            ..
        } = self;
        while let Some(applied) = events.advance(trial, drivers)? {
            drivers
                .each()
                .try_for_each(|driver| driver.on_change(trial, &applied))?;
        }
        trial.next_event = events.next_due(trial);
        trial.has_events_left = trial.next_event.is_some() || live.may_go_on(trial, drivers);
        let of_events = trial.next_event.map_or(Progress::Done, Progress::Until);
        drivers.each().try_fold(of_events, |progress, driver| {
            Ok(progress.and(driver.advance(trial)?))
        })
    }

    /// Refuses further live requests, and completes the restarts that have begun, so that the caller
    /// of a recorded change is never told that nothing has happened.
    pub fn close(&mut self) -> Result<()> {
        let deadline = Moment::now() + LAST_RESTARTS;
        while self.live.close() && Moment::now() < deadline && !runner::interrupted() {
            self.advance()?;
            self.sleep(Moment::now() + IDLE)?;
        }
        Ok(())
    }

    /// Stops the programs of a trial that will not be recorded, so that their logs are complete.
    pub fn abandon(mut self) {
        drop(self.live);
        for driver in self.drivers.each().rev() {
            if let Err(error) = driver.stop(&mut self.trial, Moment::now()) {
                tracing::debug!("while the trial was abandoned: {error:#}");
            }
        }
    }

    /// Sleeps until then at the latest, and takes what has come in.
    pub fn sleep(&mut self, until: Moment) -> Result<()> {
        self.sleep_for(None, until)
    }

    /// The same, but it also wakes when `file` can be read.
    fn sleep_for(&mut self, file: Option<BorrowedFd>, until: Moment) -> Result<()> {
        let mut timeout = IDLE.min(self.live.patience()).min(until - Moment::now());
        let mut awaited = Vec::from_iter(file.into_iter().chain([self.live.bell()]));
        for wake in self.drivers.each().map(|driver| driver.wake()) {
            timeout = timeout.min(wake.within);
            awaited.extend(wake.on);
        }
        is_any_readable(awaited, timeout)?;
        self.drivers.each().try_for_each(|driver| driver.listen())?;
        self.live
            .serve(&mut self.trial, &mut self.drivers, &mut self.events)
    }
}
