//! The answers to requests that change nothing: a lab as it is now, and ways into its hosts.

use std::fmt::Write;
use std::num::NonZero;

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType};
use serde_json::{Value, json};
use skewlab_lab::runner::{Received, Samples, TrialLab};
use skewlab_net::BadInput;
use skewlab_net::names::Directory;
use skewlab_net::network::{Direction, HostId};
use skewlab_net::units::millis;

use crate::plan::Plan;
use crate::processes::log_end;
use crate::run::drivers::Drivers;
use crate::run::events::Events;
use crate::timeline::Alias;
use crate::trial::Trial;

pub fn status(plan: &Plan, lab: &TrialLab, drivers: &Drivers, events: &Events) -> Result<Value> {
    let (declared, network) = (&plan.timeline.declared, lab.network());
    let (links, counters) = (lab.links(), lab.counters()?);
    let hosts = network.host_ids().zip(plan.hosts()).map(|(id, host)| {
        json!({
            "name": host.name,
            "role": host.role,
            "address": host.address,
            "addresses": plan.inputs.addresses.all_of(id),
            "state": if links.crashed.contains(&id) { "crashed" } else { "up" },
            "limits": links.limits.get(&id),
        })
    });
    let processes = declared.each_program().map(|(id, program)| {
        let holds = |it: &&Alias| {
            drivers.holder(&it.name) == Some(program.host) && it.programs.contains(&id)
        };
        json!({
            "name": program.name,
            "host": network.name(program.host),
            "state": drivers.state(id),
            "alias": declared.aliases.iter().find(holds).map(|it| &it.name),
        })
    });
    let link = |way: Direction| {
        let ((from, to), shape, counted) =
            (network.ends(way), lab.shape(way), &counters[way.index()]);
        json!({
            "from": network.name(from),
            "to": network.name(to),
            "name": network.link_name(way.link),
            "state": links.state(way.link),
            "delay_ms": millis(shape.delay),
            "jitter_ms": millis(shape.jitter),
            "loss_percent": shape.loss.in_the_long_run().percent(),
            "duplicate_percent": shape.duplicate.percent(),
            "corrupt_percent": shape.corrupt.percent(),
            "reorder_percent": shape.reorder.percent(),
            "rate_bps": shape.rate.map(|rate| rate.0),
            "buffer_bytes": shape.buffer_bytes(),
            "queue": shape.queue.discipline,
            "ecn": shape.queue.ecn,
            "traced": shape.trace.is_some(),
            "mtu": shape.mtu,
            "packets": counted.packets,
            "bytes": counted.bytes,
            "dropped_loss": counted.dropped_loss,
            "dropped_queue": counted.dropped_queue,
            "dropped_host": counted.dropped_host,
            "marked": counted.marked,
        })
    };
    Ok(json!({
        "hosts": Vec::from_iter(hosts),
        "processes": Vec::from_iter(processes),
        "links": Vec::from_iter(network.directions().map(link)),
        "partitions": events.partitions,
    }))
}

/// The failures so far, and a text with the events and the end of each log.
pub fn report(plan: &Plan, trial: &Trial, events: &Events, failures: &[String]) -> Value {
    let mut text = String::from("Events:");
    for (at, event) in &events.history {
        let seconds = trial.clock().ms(*at) / 1e3;
        write!(text, "\n  {seconds:8.3} s  {event}").ok();
    }
    text += if events.history.is_empty() {
        " none\n"
    } else {
        "\n"
    };
    for (id, _) in plan.timeline.declared.each_program() {
        let name = plan.timeline.declared.name(&plan.inputs.network, id);
        let log = trial.folders.log_of(&name);
        if log.metadata().is_ok_and(|log| log.len() > 0) {
            writeln!(text, "{name}:{}", log_end(&log)).ok();
        }
    }
    json!({ "failures": failures, "text": text })
}

pub fn verdict(lab: &TrialLab, events: &Events) -> Result<Value> {
    let mut health = lab.health()?;
    health.late_event.clone_from(&events.latest);
    let verdict = health.verdict(Samples::default());
    Ok(json!({
        "valid": verdict.reason.is_none(),
        "reason": verdict.reason,
        "added_delay_ms": millis(verdict.added_delay),
    }))
}

pub fn socket(
    lab: &TrialLab,
    host: &str,
    (family, kind, protocol): (u16, u32, u32),
) -> Result<Received<Value>> {
    let (family, kind) = (AddressFamily::from_raw(family), SocketType::from_raw(kind));
    let protocol = NonZero::new(protocol).map(Protocol::from_raw);
    let open = || rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol);
    let socket = lab.enter(find(lab, host)?, open)?;
    Ok((Value::Null, vec![socket.context("cannot make the socket")?]))
}

pub fn entrance(lab: &TrialLab, host: &str) -> Result<Received<Value>> {
    let host = find(lab, host)?;
    Ok((lab.network().name(host).into(), lab.entrance(host)?))
}

fn find(lab: &TrialLab, host: &str) -> Result<HostId, BadInput> {
    let found = Directory::new(lab.network()).host("", host);
    found.map_err(|problem| BadInput(problem.to_string()))
}
