//! The loop that every lab runs, under `run` and under `exec`.

use std::time::Duration;

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use skewlab_lab::health::Watch;
use skewlab_lab::sandbox;
use skewlab_lab::trial::Moment;

use super::drivers::Drivers;
use super::events::Events;
use super::live::Server;
use crate::trial::{Progress, Trial};
use crate::workload::Workload;

/// The longest sleep, so that Ctrl-C is heard.
const IDLE: Duration = Duration::from_millis(50);

/// How long the end of a trial waits for restarts. One may wait for a process that is not due yet.
const LAST_RESTARTS: Duration = Duration::from_secs(5);

/// A trial with its drivers and its events.
pub struct Running<'a> {
    pub trial: Trial<'a>,
    pub(super) drivers: Drivers,
    pub(super) events: Events,
    pub(super) live: Server,
    workloads: &'a [&'static dyn Workload],
}

impl<'a> Running<'a> {
    pub fn new(trial: Trial<'a>, workloads: &'a [&'static dyn Workload]) -> Result<Self> {
        Ok(Self {
            events: Events::new(trial.plan.timeline.of_trial(trial.seed)),
            live: Server::start()?,
            drivers: Drivers::default(),
            trial,
            workloads,
        })
    }

    /// Gets the background ready, which fixes the trial's start. Returns false if it was interrupted.
    /// Only a trial that is judged has a `watch`.
    pub fn begin(&mut self, watch: Option<&Watch>) -> Result<bool> {
        let later = self.trial.plan.later_shapes().map(|(_, shape)| shape);
        self.trial.lab.prepare_for(later)?;
        let mut order = Vec::from_iter(self.workloads.iter().enumerate());
        if self.trial.plan.network.addressing.has_own_routes() {
            order.sort_by_key(|(_, workload)| !workload.may_make_routes());
        }
        self.drivers.0.resize_with(order.len(), || None);
        for (index, workload) in order {
            self.drivers.0[index] = workload.background(&mut self.trial)?;
            while !sandbox::interrupted()
                && let Some(driver) = &mut self.drivers.0[index]
                && let Progress::Until(next) = driver.get_ready(&mut self.trial)?
            {
                self.sleep(next)?;
            }
        }
        watch.map(Watch::end_start_up).transpose()?;
        let lead = self
            .drivers
            .each()
            .map(|driver| driver.lead(&self.trial))
            .max();
        self.trial.clock.start = Moment::now() + lead.unwrap_or_default();
        self.trial.lab.start_clock(self.trial.clock.start)?;
        tracing::debug!("the lab is ready, and trial {} starts", self.trial.id.0);
        for (workload, driver) in self.workloads.iter().zip(&mut self.drivers.0) {
            if self.trial.runs_workloads && driver.is_none() {
                *driver = workload.driver(&mut self.trial)?;
            }
        }
        Ok(!sandbox::interrupted())
    }

    /// Does all that is due, and says when to come again.
    pub fn advance(&mut self) -> Result<Progress> {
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
    pub(super) fn close(&mut self) -> Result<()> {
        let deadline = Moment::now() + LAST_RESTARTS;
        while self.live.close() && Moment::now() < deadline && !sandbox::interrupted() {
            self.advance()?;
            self.sleep(Moment::now() + IDLE)?;
        }
        Ok(())
    }

    /// Stops the programs of a trial that will not be recorded, so that their logs are complete.
    pub(super) fn abandon(mut self) {
        drop(self.live);
        for driver in self.drivers.each().rev() {
            if let Err(error) = driver.stop(&mut self.trial, Moment::now()) {
                tracing::debug!("while the trial was abandoned: {error:#}");
            }
        }
    }

    /// Sleeps until then at the latest, and takes what has come in.
    pub fn sleep(&mut self, until: Moment) -> Result<()> {
        let mut timeout = IDLE.min(self.live.patience()).min(until - Moment::now());
        let mut awaited = vec![PollFd::new(self.live.bell(), PollFlags::POLLIN)];
        for wake in self.drivers.each().map(|driver| driver.wake()) {
            timeout = timeout.min(wake.within);
            awaited.extend(wake.on.map(|file| PollFd::new(file, PollFlags::POLLIN)));
        }
        match ppoll(&mut awaited, Some(timeout.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        self.drivers.each().try_for_each(|driver| driver.listen())?;
        self.live
            .serve(&mut self.trial, &mut self.drivers, &mut self.events)
    }
}
