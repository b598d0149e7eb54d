//! The limits and disks that hosts must be built with, so that the timeline can be carried out.

use std::collections::BTreeSet;

use skewlab_net::Problem;
use skewlab_net::change::Change;
use skewlab_net::host_limits::{self, Limits};
use skewlab_net::names::Directory;
use skewlab_net::network::HostId;

use super::{Declarations, Timed};
use crate::inputs::Inputs;

/// A host that may crash needs a disk that can lose data, if any program has a scratch folder there.
pub fn plan(
    inputs: &Inputs,
    declared: &Declarations,
    events: &[Timed],
    crashing: &BTreeSet<HostId>,
) -> Result<Limits, Problem> {
    let mut limits = host_limits::read(&inputs.scenario.limit, &Directory::new(&inputs.network))?;
    for timed in events {
        if let Change::Limit(hosts, later) = &timed.change {
            hosts
                .iter()
                .for_each(|&it| limits.entry(it).or_default().allow_for(later));
        }
    }
    for host in (declared.programs.iter().map(|it| it.host)).filter(|it| crashing.contains(it)) {
        let storage = &mut limits.entry(host).or_default().storage;
        // The user has asked for syncs that take time, and must say how much.
        if storage.is_none() && !inputs.scenario.disk.as_os_str().is_empty() {
            let why = "may crash, which a folder on a real disk cannot follow";
            let line = r#"storage = { sync = "5ms" }"#;
            let problem = host_limits::unprepared(why, inputs.network.name(host), line);
            return Err(problem.map_key(|_| "disk".into()));
        }
        storage.get_or_insert_default();
    }
    Ok(limits)
}
