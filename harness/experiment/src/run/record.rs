//! One trial, in a fresh lab.

use std::collections::BTreeSet;

use anyhow::Result;
use skewlab_lab::health::{Health, Watch};
use skewlab_lab::trial::Moment;
use skewlab_lab::{Counters, Shaper, sandbox};
use skewlab_net::network::{HostId, LinkId};
use skewlab_net::units::{Span, millis};

use super::Running;
use crate::plan::Plan;
use crate::results::TrialFiles;
use crate::results::rows::{HostRow, LinkRow, StallRow, TrialRow};
use crate::trial::{Progress, Trial};
use crate::workload::Workload;
use crate::{ProcessFailed, Status, traffic};

/// Each endpoint is paired with this many others for calibration.
const PARTNERS: usize = 16;

/// A trial that has been run.
pub struct Attempt {
    pub row: TrialRow,
    /// Why a program or an event failed, with the end of its log.
    pub failure: Option<String>,
    /// The links whose delay an event changed.
    pub moved_delays: BTreeSet<LinkId>,
}

/// Runs the trial that `row` names, by way of `course`, which returns false if it was interrupted.
/// Then there is no attempt.
pub fn run(
    (plan, workloads): (&Plan, &[&'static dyn Workload]),
    shaper: Shaper,
    (row, files): (TrialRow, &mut TrialFiles),
    course: impl FnOnce(&mut Running, &Watch) -> Result<bool>,
) -> Result<Option<Attempt>> {
    let mut trial = Trial::build(plan, shaper, row, Some(files))?;
    let disk = plan.disk.as_ref().map(|disk| disk.folder.as_path());
    let watch = Watch::with_disk(&mut trial.lab, &pairs(plan), disk)?;
    if let Some(wanted) = plan.observation {
        trial.lab.observe(wanted)?;
    }
    let mut running = Running::new(trial, workloads)?;
    let mut failure = None;
    let is_whole = set_aside(course(&mut running, &watch), &mut failure)?;
    if !is_whole.unwrap_or(!sandbox::interrupted()) {
        running.abandon();
        return Ok(None);
    }
    let end = Moment::now();
    let Running {
        mut trial,
        mut drivers,
        mut events,
        live,
        ..
    } = running;
    let mut health = watch.finish(&trial.lab, trial.clock.start)?;
    drop(live);
    events.record(&mut trial)?;
    if let Some((event, detail)) = plan.variation.as_ref().and_then(|it| it.change.event()) {
        trial.write_event(trial.built, None, event, detail)?;
    }
    health.late_event = events.latest.take();
    for driver in drivers.each().rev() {
        set_aside(driver.stop(&mut trial, end), &mut failure)?;
    }
    let mut violations = Vec::new();
    for driver in drivers.0.into_iter().flatten() {
        violations.extend(driver.finish(&mut trial, end)?);
    }

    let mut row = std::mem::take(&mut trial.row);
    let properties = Vec::from_iter(violations.iter().map(|violation| violation.property));
    row.violations = Some(properties.join(" ")).filter(|names| !names.is_empty());
    row.failure = failure
        .as_ref()
        .and_then(|failure| failure.lines().next())
        .map(str::to_owned);
    row.duration_ms = millis(end - trial.clock.start);
    trial.usage.fill(&mut row);
    trial.stalls.retain(|stall| stall.start < end);
    health.add_stalls(std::mem::take(&mut trial.stalls));
    judge(&mut trial, &health, &mut row)?;
    let (clock, moved_delays) = (trial.clock, std::mem::take(&mut trial.shapes.moved));
    let (counters, seen) = trial.take_down()?;
    write_network(plan, files, &counters)?;
    if let Some(seen) = seen {
        traffic::record(&seen, (&plan.network, clock), (&mut row, files))?;
    }
    Ok(Some(Attempt {
        row,
        failure,
        moved_delays,
    }))
}

fn judge(trial: &mut Trial, health: &Health, row: &mut TrialRow) -> Result<()> {
    let verdict = health.verdict(std::mem::take(&mut trial.samples));
    row.added_delay_ms = Some(millis(verdict.added_delay));
    row.valid = verdict.reason.is_none();
    row.tail_valid = Some(verdict.is_tail_valid);
    (row.invalid_reason, row.invalid_cause) = (verdict.reason, verdict.cause);
    row.steady_delay_ms = Some(millis(health.steady_delay()));
    row.round_trip_ms = Some(millis(health.round_trip));
    let mut stalls = health.stalls.iter();
    stalls.try_for_each(|stall| trial.write(&StallRow::new(trial.id, trial.clock, stall)))
}

/// The course of a trial under `run`: until the timeline and every driver are done.
pub fn to_the_end(running: &mut Running, watch: &Watch) -> Result<bool> {
    running.begin(Some(watch))?;
    let least = running.trial.plan.scenario.duration.unwrap_or_default();
    let least_end = running.trial.clock.start + least.0;
    let variation = running.trial.plan.variation.as_ref();
    let limit = variation.and_then(|it| it.time_limit);
    while !sandbox::interrupted() {
        if let Some(limit) = limit.filter(|&it| Moment::now() > running.trial.clock.start + it) {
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

fn pairs(plan: &Plan) -> Vec<(HostId, HostId)> {
    // A lone endpoint can only be talking to routers.
    let is_end = |host: &HostId| match plan.endpoints.len() {
        0 | 1 => plan.addresses.of(*host).is_some(),
        _ => plan.endpoints.contains(host),
    };
    let endpoints = Vec::from_iter(plan.network.host_ids().filter(is_end));
    let stride = endpoints.len().div_ceil(PARTNERS);
    let partners = |(index, &from)| {
        endpoints
            .iter()
            .skip(index + 1)
            .step_by(stride)
            .map(move |&to| (from, to))
    };
    let pairs = endpoints.iter().enumerate().flat_map(partners);
    pairs
        .filter(|&(from, to)| plan.routes.path(from, to).is_some())
        .collect()
}

fn write_network(plan: &Plan, files: &mut TrialFiles, counters: &[Counters]) -> Result<()> {
    let (trial, network) = (files.trial(), &plan.network);
    for (id, host) in network.host_ids().zip(&network.hosts) {
        let domain = plan.domains.get(&id).copied();
        files.write(&HostRow {
            trial,
            name: host.name.clone(),
            role: host.role,
            address: plan.addresses.of(id).map(|address| address.to_string()),
            label: host.label.clone(),
            domain: domain.map(|cn| network.name(cn).to_owned()),
            latitude: host.place.map(|place| place.0),
            longitude: host.place.map(|place| place.1),
            addresses: plan.addresses.listed(id),
        })?;
    }
    for (direction, counted) in network.directions().zip(counters) {
        let ((from, to), shape) = (network.ends(direction), network.shape(direction));
        files.write(&LinkRow {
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
