//! The cluster's part in a plan.

use skewlab_experiment::inputs::Inputs;
use skewlab_experiment::timeline::{Declarations, Program, Timed, Timeline, Worst};
use skewlab_experiment::workload::Needs;
use skewlab_net::Problem;
use skewlab_net::change::Change;
use skewlab_net::network::Role;

use super::cns::Cns;
use super::control::{Control, NodeSettings};
use super::keys::{NODE, PCN};

/// The key of the event at which a CN's wall clock jumps.
pub const STEP: &str = "step";

/// Adds all that events can name: the nodes, the PCN, and the steps of clocks.
pub fn declare(inputs: &Inputs, cns: &Cns, declared: &mut Declarations) -> Result<(), Problem> {
    for (name, clock) in &inputs.scenario.get(&NODE).clocks {
        let host = cns.host(&format!("node.clocks.\"{name}\""), name)?;
        declared.events.extend(clock.step.map(|step| Timed {
            at: step.at.0,
            change: Change::Note {
                key: STEP,
                host: Some(host),
                detail: format!("{} by {}", inputs.network.name(host), step.by),
                is_sent_ahead: false,
            },
        }));
    }
    if cns.hosts.is_empty() {
        return Ok(());
    }
    let hosts = cns
        .hosts
        .iter()
        .copied()
        .chain(inputs.network.with_role(Role::Router));
    declared.programs.extend(hosts.map(|host| Program {
        host,
        name: None,
        is_usual_target: inputs.network.host(host).role == Role::Host,
        is_foreground: false,
    }));
    declared.add_alias(PCN, "PCN", |it| {
        it.name.is_none() && cns.hosts.contains(&it.host)
    });
    Ok(())
}

/// Gives none where there are no CNs.
pub fn plan(
    inputs: &Inputs,
    cns: &Cns,
    timeline: &Timeline,
    settings: NodeSettings,
    needs: &mut Needs,
) -> Result<Option<Control>, Problem> {
    let domains = cns.domains(inputs)?;
    needs.commands.insert("skewlab-node".into(), None);
    if cns.hosts.is_empty() {
        return Ok(None);
    }
    needs.endpoints.extend(&cns.hosts);
    // The papers' models charge no slow start to a connection that has been used before.
    needs.slow_start_after_idle = Some(false);
    // Timers must also hold when events have slowed the links, or routes go round a dead one.
    let worst = Worst::new(inputs, timeline);
    let mut control = Control::new(inputs, (cns, &domains), &worst, settings)?;
    let nodes = timeline
        .declared
        .each_program()
        .filter(|it| it.1.name.is_none());
    control.programs = nodes.map(|(id, it)| (id, control.peer(it.host))).collect();
    if let Some(written) = &inputs.scenario.get(&NODE).binary {
        let binary = inputs.base_dir.join(written);
        if which::which(&binary).is_err() {
            return Err(Problem::at(
                "node.binary",
                format!("{} is not a program that can be run", binary.display()),
            ));
        }
        needs
            .binaries
            .insert(written.display().to_string(), binary.clone());
        needs.commands.insert("skewlab-node".into(), Some(binary));
    }
    if let left_out @ 1.. = inputs.network.with_role(Role::Router).count() - control.routers.len() {
        needs.notes.push(format!(
            "Routers that no CN can reach run no agent and are in no view: {left_out}."
        ));
    }
    Ok(Some(control))
}
