//! From a plan to a trial in a fresh lab.

use anyhow::Result;
use skewlab_lab::Shaper;
use skewlab_lab::runner::{LabSpec, Shared, TrialLab, Watch};

use crate::inputs::Inputs;
use crate::plan::Plan;
use crate::results::TrialFiles;
use crate::results::rows::TrialRow;
use crate::trial::{Folders, Recorder, Trial};

/// `row` names the trial and its seed. Without `files`, nothing is recorded or calibrated.
pub fn build_trial<'a>(
    plan: &'a Plan,
    shaper: Shaper,
    row: TrialRow,
    files: Option<&'a mut TrialFiles>,
) -> Result<Trial<'a>> {
    let Inputs {
        scenario,
        network,
        base_dir,
        ..
    } = &plan.inputs;
    let logs = files.as_ref().map(|files| files.logs());
    let disk = plan.disk.as_ref().map(|disk| disk.folder.clone());
    let folders = Folders::new(logs, plan.needs.shares_logs, disk.as_deref())?;

    let mut spec = LabSpec::new(network, shaper);
    (spec.seed, spec.tcp, spec.checksums) = (row.seed, scenario.tcp.clone(), scenario.checksums);
    for (name, path) in &plan.needs.commands {
        let path = path.clone().map_or_else(std::env::current_exe, Ok)?;
        spec.programs.insert(name.clone(), path);
    }
    spec.shared.extend(Shared::if_hidden(base_dir));
    spec.shared.extend(folders.shared());
    spec.later_shapes
        .extend(plan.timeline.later_shapes.iter().map(|it| it.1));
    (spec.watch, spec.endpoints) = (Watch::Passive, plan.needs.endpoints.clone());
    spec.limits = plan.timeline.limits.clone();
    spec.variation = plan.variation.clone();
    if files.is_some() {
        (spec.watch, spec.disk) = (Watch::Calibrated, disk);
        spec.observation = plan.observation;
        for &link in &plan.captures {
            let [a, b] = network.link(link).ends.map(|end| network.name(end));
            let name = network.link_name(link).map(|name| format!("+{name}"));
            let file = format!("{a}+{b}{}.pcapng", name.unwrap_or_default());
            spec.captures.insert(link, folders.logs().join(file));
        }
    }
    Ok(Trial {
        events: plan.timeline.of_trial(row.seed),
        recorder: Recorder::new(&plan.inputs, row, files),
        lab: TrialLab::build(&spec)?,
        folders,
        next_event: None,
        has_events_left: true,
        runs_workloads: true,
    })
}
