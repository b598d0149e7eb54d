//! Starting one node.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};
use skewlab_node::contract::{AgentConfig, CnConfig, Peer, VERSION};

use super::pipes::Pipes;
use crate::exit::ProcessFailed;
use crate::lab::process::{NotRun, Process, Program};
use crate::lab::sandbox;
use crate::plan::control::Control;
use crate::run::Stage;

/// Returns the process, its pipes and its log.
pub fn launch(stage: &Stage, control: &Control, peer: Peer) -> Result<(Process, Pipes, PathBuf)> {
    let host = control.host(peer);
    let name = stage.plan.network.name(host);
    let (subcommand, config) = match peer {
        Peer::Cn(id) => {
            let config = CnConfig {
                contract: VERSION,
                id,
                cluster: control.cluster.clone(),
                state_dir: stage.folders.scratch(name, None)?,
                seed: stage.seed,
                clock: control.clocks[id.index()],
                election: stage.plan.scenario.node.election,
                timers: control.timers,
                views: stage.plan.views.settings(),
                jobs: stage.plan.jobs.as_ref().map(|jobs| jobs.settings.clone()),
                history: stage.plan.history_settings(),
            };
            ("serve", serde_json::to_vec(&config)?)
        }
        Peer::Router(id) => {
            let router = &control.cluster.routers[id.index()];
            let cns = control.cluster.cns.iter().map(|cn| cn.address).collect();
            let config = AgentConfig {
                contract: VERSION,
                id,
                address: router.address,
                cns,
                home: router.owners[0],
                timers: control.timers,
            };
            ("agent", serde_json::to_vec(&config)?)
        }
    };
    let config_file = stage.folders.private_file(&format!("{name}.json"));
    fs::write(&config_file, config)
        .with_context(|| format!("cannot write {}", config_file.display()))?;
    let log = stage.logs().join(format!("{name}.log"));
    let stderr = File::options()
        .create(true)
        .append(true)
        .open(&log)
        .with_context(|| format!("cannot write {}", log.display()))?;
    let mut command = stage
        .lab
        .draft(host, format!("{}/bin/skewlab-node", sandbox::PRIVATE));
    command.arg(subcommand).arg(config_file);
    let (pipes, [input, output]) = Pipes::open()?;
    let process = stage
        .lab
        .spawn(host, &Program::of(&command), [input, output, stderr.into()])
        .map_err(|error| match error.is::<NotRun>() {
            true => ProcessFailed(format!("cannot start the node of {name}: {error}")).into(),
            false => error,
        })?;
    Ok((process, pipes, log))
}
