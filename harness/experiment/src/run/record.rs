//! One trial, in a fresh lab.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use skewlab_lab::runner::{self, Health, Moment};
use skewlab_lab::{Counters, Shaper};
use skewlab_net::change::{Delay, DelayChange};
use skewlab_net::units::{Span, millis};

use super::gate::Gates;
use super::running::IDLE;
use super::{Running, build_trial};
use crate::plan::Plan;
use crate::results::TrialFiles;
use crate::results::rows::{HostRow, LinkRow, StallRow, TrialRow};
use crate::trial::{Progress, Recorder};
use crate::{ProcessFailed, Status, traffic};

/// A trial that has been run.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub row: TrialRow,
    /// Why a program or an event failed, with the end of its log.
    pub failure: Option<String>,
    /// Whether that was a crash.
    pub has_crash: bool,
    /// The delays that an event changed.
    pub moved_delays: BTreeSet<Delay>,
}

/// Runs the trial that `row` names, by way of `course`, which returns false if it was interrupted.
/// Then there is no attempt.
pub fn run(
    plan: &Plan,
    shaper: Shaper,
    (row, files): (TrialRow, &mut TrialFiles),
    gates: Option<&Gates>,
    course: impl FnOnce(&mut Running) -> Result<bool>,
) -> Result<Option<Attempt>> {
    let mut running = Running::new(plan, build_trial(plan, shaper, row, Some(files))?, gates)?;
    let mut failure = None;
    let is_whole = set_aside(course(&mut running), &mut failure)?;
    // Ctrl-C is a usual way to end `exec` and `up`, and must not cost them the record of a failure.
    if !is_whole.unwrap_or(!runner::interrupted() || !running.trial.runs_workloads) {
        running.abandon();
        return Ok(None);
    }
    let end = Moment::now();
    // A driver may have been the first to notice, and knows only of a signal.
    if let Some(why) = running.trial.lab.take_memory_kill()? {
        failure = Some(failure.map_or(why.clone(), |seen| format!("{why}: {seen}")));
    }
    let Running {
        mut trial,
        mut drivers,
        mut events,
        live,
        ..
    } = running;
    let mut health = trial.lab.health()?;
    drop(live);
    events.record(&mut trial.recorder)?;
    record_variation(plan, &mut trial.recorder)?;
    health.late_event = events.latest.take();
    for driver in drivers.each().rev() {
        set_aside(driver.stop(&mut trial, end), &mut failure)?;
    }
    let mut violations = Vec::new();
    for driver in drivers.0 {
        let found = set_aside(driver.finish(&mut trial.recorder, end), &mut failure)?;
        violations.extend(found.into_iter().flatten());
    }
    judge(&mut trial.recorder, health, end)?;

    let moved_delays = trial.lab.links().moved_delays;
    let (mut counters, seen) = trial.lab.finish()?;
    let [before, after] = &trial.recorder.counted_around_wait;
    for (counted, (before, after)) in counters.iter_mut().zip(before.iter().zip(after)) {
        counted.leave_out(before, after);
    }
    while let Some(gates) = gates
        && !runner::interrupted()
        && !gates.end.lets_through(IDLE)?
    {}
    write_network(plan, &mut trial.recorder, &counters)?;
    if let Some(seen) = seen {
        traffic::record(&seen, &plan.inputs.network, &mut trial.recorder)?;
    }

    let has_crash = trial.recorder.has_crash && failure.is_some();
    let mut row = trial.recorder.into_row(end);
    let properties = Vec::from_iter(violations.iter().map(|violation| violation.property));
    row.violations = Some(properties.join(" ")).filter(|names| !names.is_empty());
    row.failure = failure
        .as_ref()
        .and_then(|failure| failure.lines().next())
        .map(str::to_owned);
    Ok(Some(Attempt {
        row,
        failure,
        has_crash,
        moved_delays,
    }))
}

/// A trial of `explain` notes in `events.csv` how its delays differ.
fn record_variation(plan: &Plan, recorder: &mut Recorder) -> Result<()> {
    let (event, detail) = match plan.variation.as_ref().map(|it| it.change) {
        None | Some(DelayChange::None) => return Ok(()),
        Some(DelayChange::Plus(step)) => ("raise", Span(step).to_string()),
        Some(DelayChange::Times(factor)) => ("scale", factor.to_string()),
    };
    recorder.write_event(recorder.built, None, event, detail)
}

fn judge(recorder: &mut Recorder, mut health: Health, end: Moment) -> Result<()> {
    recorder.stalls.retain(|stall| stall.start < end);
    health.add_stalls(std::mem::take(&mut recorder.stalls));
    let verdict = health.verdict(std::mem::take(&mut recorder.samples));
    let row = &mut recorder.row;
    row.added_delay_ms = Some(millis(verdict.added_delay));
    row.valid = verdict.reason.is_none();
    row.tail_valid = Some(verdict.is_tail_valid);
    (row.invalid_reason, row.invalid_cause) = (verdict.reason, verdict.cause);
    row.steady_delay_ms = Some(millis(health.steady_delay()));
    row.round_trip_ms = Some(millis(health.round_trip));
    let mut stalls = health.stalls.iter();
    stalls
        .try_for_each(|stall| recorder.write(&StallRow::new(recorder.id(), recorder.clock, stall)))
}

/// The course of a trial under `run`: until the timeline and every driver are done.
pub fn to_the_end(running: &mut Running) -> Result<bool> {
    running.begin()?;
    let (plan, start) = (running.plan, running.trial.clock().start);
    let least_end = start + plan.inputs.scenario.duration.unwrap_or_default().0;
    while !runner::interrupted() {
        if let Some(limit) = plan.time_limit.filter(|&it| Moment::now() > start + it) {
            let why = format!("the programs did not end within {}", Span(limit));
            return Err(ProcessFailed(why).into());
        }
        match running.advance()? {
            Progress::Until(next) => running.sleep(next)?,
            Progress::Done if Moment::now() < least_end => running.sleep(least_end)?,
            Progress::Done => return Ok(true),
        }
    }
    Ok(false)
}

/// A program's or an event's failure is a result of the trial, and the first is kept. Any other error ends the run.
fn set_aside<T>(outcome: Result<T>, failure: &mut Option<String>) -> Result<Option<T>> {
    match outcome {
        Err(error) if Status::of(&error) == Status::Failed => {
            failure.get_or_insert(error.to_string());
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

fn write_network(plan: &Plan, recorder: &mut Recorder, counters: &[Counters]) -> Result<()> {
    let (trial, network) = (recorder.id(), &plan.inputs.network);
    for host in plan.hosts() {
        recorder.write(&HostRow { trial, ..host })?;
    }
    for (direction, counted) in network.directions().zip(counters) {
        let ((from, to), shape) = (network.ends(direction), network.shape(direction));
        recorder.write(&LinkRow {
            trial,
            from: network.name(from).to_owned(),
            to: network.name(to).to_owned(),
            delay_ms: millis(shape.delay),
            rate_bps: shape.rate.map(|rate| rate.0),
            packets: counted.packets,
            bytes: counted.bytes,
            dropped_loss: counted.dropped_loss,
            dropped_queue: counted.dropped_queue,
            dropped_host: counted.dropped_host,
            achieved_delay_ms: counted.achieved_delay.map(millis),
            marked: Some(counted.marked),
            name: network.link_name(direction.link).map(str::to_owned),
        })?;
    }
    Ok(())
}
