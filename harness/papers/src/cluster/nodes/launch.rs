//! Starting one node.

use std::fs;

use anyhow::{Context, Result};
use skewlab_contract::{AgentConfig, ClockSkew, CnConfig, Peer, VERSION};
use skewlab_experiment::trial::Trial;
use skewlab_lab::Command;
use skewlab_lab::runner::{Barrier, Launch, SANDBOX_FOLDER, Supervised};

use super::pipes::Pipes;
use crate::cluster::control::Control;

/// It does not wait until the node runs.
pub fn launch(
    trial: &Trial,
    control: &Control,
    peer: Peer,
    barrier: &Barrier,
) -> Result<(Supervised, Pipes)> {
    let name = control.name(peer);
    let (subcommand, config) = match peer {
        Peer::Cn(id) => {
            let (settings, clock) = (&control.settings, control.clocks[id.index()]);
            let config = CnConfig {
                contract: VERSION,
                id,
                cluster: control.cluster.clone(),
                state_dir: trial.scratch(control.host(peer), name, None)?,
                seed: trial.seed(),
                clock: ClockSkew {
                    offset_ns: clock.offset.0,
                    drift_ppm: clock.drift.0,
                },
                election: control.election,
                timers: control.timers,
                views: settings.views,
                jobs: settings.jobs.clone(),
                history: settings.history,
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
    let config_file = trial.folders.private_file(&format!("{name}.json"));
    fs::write(&config_file, config)
        .with_context(|| format!("cannot write {}", config_file.display()))?;
    let mut command = Command::new(format!("{SANDBOX_FOLDER}/bin/skewlab-node"));
    command.arg(subcommand).arg(config_file);
    let (pipes, [input, output]) = Pipes::open()?;
    let mut launch = Launch::new([input, output, trial.folders.open_log(name)?.into()]);
    (launch.resolves, launch.barrier) = (false, Some(barrier));
    let process = trial.lab.launch(control.host(peer), &command, launch)?;
    Ok((process, pipes))
}
