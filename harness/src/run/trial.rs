//! One trial, in a fresh lab.

use anyhow::Result;
use skewlab_node::contract::TrueTime;

use super::performance::{Performance, Purpose};
use super::{Progress, Stage};
use crate::check::Violation;
use crate::exit::Status;
use crate::lab::health::{Health, Watch};
use crate::lab::{Counters, Shaper, sandbox};
use crate::plan::Plan;
use crate::plan::network::HostId;
use crate::results::TrialFiles;
use crate::results::rows::{HostRow, LinkRow, StallRow, TrialRow};
use crate::units::millis;

/// Each endpoint is paired with this many others for calibration.
const PARTNERS: usize = 16;

pub struct Findings {
    pub violations: Vec<Violation>,
    /// Why a node, a process or an event failed, with the end of its log.
    pub failure: Option<String>,
}

/// Fills in `row`, which names the trial. Returns None if it was interrupted.
pub fn run(
    plan: &Plan,
    shaper: Shaper,
    files: &mut TrialFiles,
    row: &mut TrialRow,
) -> Result<Option<Findings>> {
    let mut stage = Stage::build(plan, shaper, row.seed, Some(files))?;
    let watch = Watch::start(&mut stage.lab, &pairs(plan))?;
    let mut performance = Performance::new(stage, Purpose::Measure)?;
    let mut failure = None;
    set_aside(perform(&mut performance), &mut failure)?;
    if sandbox::interrupted() {
        return Ok(None);
    }
    let end = TrueTime::now();
    let mut health = watch.finish(&mut performance.stage.lab, performance.stage.clock.start)?;
    health.late_event = performance.director.late_event.take();
    performance.messages.end = Some(end);
    set_aside(
        performance.processes.stop(&mut performance.stage),
        &mut failure,
    )?;
    set_aside(performance.stage.nodes.stop(), &mut failure)?;
    performance.pass_on_records()?;

    let Performance {
        mut stage,
        workloads,
        messages,
        ..
    } = performance;
    let mut violations = Vec::new();
    for workload in workloads {
        violations.extend(workload.finish(&mut stage, end, row)?);
    }
    if plan.control.is_some() {
        messages.finish(&mut stage, row)?;
    }
    let properties: Vec<_> = violations
        .iter()
        .map(|violation| violation.property)
        .collect();
    row.violations = Some(properties.join(" ")).filter(|names| !names.is_empty());
    row.failure = failure
        .as_ref()
        .and_then(|failure| failure.lines().next())
        .map(str::to_owned);
    row.duration_ms = millis(end - stage.clock.start);
    for (node, usage) in std::mem::take(&mut stage.nodes.usage) {
        stage.usage.add(node, usage);
    }
    stage.usage.fill(row);
    judge(&mut stage, &health, row)?;
    let counters = stage.strike()?;
    write_network(plan, files, &counters)?;
    Ok(Some(Findings {
        violations,
        failure,
    }))
}

fn judge(stage: &mut Stage, health: &Health, row: &mut TrialRow) -> Result<()> {
    let verdict = health.verdict(std::mem::take(&mut stage.samples));
    row.added_delay_ms = Some(millis(verdict.added_delay));
    row.valid = verdict.reason.is_none();
    row.tail_valid = Some(verdict.is_tail_valid);
    (row.invalid_reason, row.invalid_cause) = (verdict.reason, verdict.cause);
    health.stalls.iter().try_for_each(|stall| {
        stage.write(&StallRow {
            trial: stage.trial,
            at_ms: stage.clock.ms(stall.start),
            length_ms: millis(stall.length()),
            delay_ms: millis(stall.delay),
            cause: stall.cause,
        })
    })
}

fn perform(performance: &mut Performance) -> Result<()> {
    if !performance.begin()? {
        return Ok(());
    }
    let least_end = performance.stage.clock.start
        + performance
            .stage
            .plan
            .scenario
            .duration
            .unwrap_or_default()
            .0;
    while !sandbox::interrupted() {
        match performance.advance()? {
            Progress::Until(next) => performance.sleep(next)?,
            Progress::Done if TrueTime::now() < least_end => performance.sleep(least_end)?,
            Progress::Done => break,
        }
    }
    Ok(())
}

/// A process's or an event's failure is a result of the trial, and the first is kept. Any other error ends the run.
fn set_aside(outcome: Result<()>, failure: &mut Option<String>) -> Result<()> {
    if let Err(error) = outcome {
        if Status::of(&error) != Status::Failed {
            return Err(error);
        }
        failure.get_or_insert(error.to_string());
    }
    Ok(())
}

fn pairs(plan: &Plan) -> Vec<(HostId, HostId)> {
    let endpoints = plan.endpoints();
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
        let domain = plan.control.as_ref().and_then(|control| control.home(id));
        files.write(&HostRow {
            trial,
            name: host.name.clone(),
            role: host.role,
            address: plan.addresses.of(id).map(|address| address.to_string()),
            label: host.label.clone(),
            domain: domain.map(|cn| network.name(cn).to_owned()),
            latitude: host.place.map(|place| place.0),
            longitude: host.place.map(|place| place.1),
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
        })?;
    }
    Ok(())
}
