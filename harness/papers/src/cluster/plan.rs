//! The cluster's part in a plan.

use skewlab_experiment::plan::timeline::{Change, Timed};
use skewlab_experiment::plan::{Alias, Plan, Program};
use skewlab_net::Problem;
use skewlab_net::names::Directory;
use skewlab_net::network::Role;

use super::control::{Control, NodeSettings};
use super::keys::NODE;

/// The name that events have for whichever CN is the PCN.
pub const PCN: &str = "pcn";

/// Adds all that events can name: the nodes, the PCN, and the steps of clocks.
pub fn declare(plan: &mut Plan) -> Result<(), Problem> {
    let cns = Vec::from_iter(plan.network.with_role(Role::Cn));
    let routers = plan
        .network
        .with_role(Role::Router)
        .filter(|_| !cns.is_empty());
    let nodes = Vec::from_iter(cns.iter().copied().chain(routers).map(|host| Program {
        host,
        name: None,
        is_usual_target: plan.network.host(host).role == Role::Cn,
        is_foreground: false,
    }));
    plan.add_programs(nodes);
    let directory = Directory::new(&plan.network);
    for (name, clock) in &plan.scenario.get(&NODE).clocks {
        let host = directory.with_role(&format!("node.clocks.\"{name}\""), name, Role::Cn)?;
        plan.timeline.events.extend(clock.step.map(|step| Timed {
            at: step.at.0,
            change: Change::OfWorkload {
                key: "step",
                host,
                detail: format!("{} by {}", plan.network.name(host), step.by),
                is_sent_ahead: false,
            },
        }));
    }
    plan.endpoints.extend(&cns);
    plan.aliases.push(Alias {
        name: PCN,
        title: "PCN",
        hosts: cns,
        why_none: "the topology has no CNs",
    });
    plan.commands.insert("skewlab-node".into(), None);
    plan.parts.insert(NodeSettings::default());
    Ok(())
}

pub fn complete(plan: &mut Plan) -> Result<(), Problem> {
    // Timers must also hold when events have slowed the links, or routes go round a dead one.
    let has_cns = plan.network.with_role(Role::Cn).next().is_some();
    let Some(worst) = has_cns.then(|| plan.timeline.worst(&plan.network, &plan.routes)) else {
        return Ok(());
    };
    // The papers' models charge no slow start to a connection that has been used before.
    plan.scenario.tcp.slow_start_after_idle.get_or_insert(false);
    let control = Control::new(plan, &worst)?;
    if let Some(written) = &plan.scenario.get(&NODE).binary {
        let binary = plan.base_dir.join(written);
        if which::which(&binary).is_err() {
            return Err(Problem::at(
                "node.binary",
                format!("{} is not a program that can be run", binary.display()),
            ));
        }
        plan.binaries
            .insert(written.display().to_string(), binary.clone());
        plan.commands.insert("skewlab-node".into(), Some(binary));
    }
    NodeSettings::of(plan).history.slowest_rate_bps =
        worst.slowest_rate.and_then(|rate| rate.0.try_into().ok());
    let homes = control
        .cluster
        .routers
        .iter()
        .map(|router| control.cns[router.owners[0].index()]);
    plan.domains = control.routers.iter().copied().zip(homes).collect();
    if let left_out @ 1.. = plan.network.with_role(Role::Router).count() - control.routers.len() {
        plan.notes.push(format!(
            "Routers that no CN can reach run no agent and are in no view: {left_out}."
        ));
    }
    plan.parts.insert(control);
    Ok(())
}
