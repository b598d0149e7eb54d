//! A path that the checker found, in words.

use std::fmt::Write;

use stateright::Path;

use super::claims::{one_lease, one_pcn};
use super::cluster::Step;
use super::memo::Input;
use super::world::World;

/// A line for each step of a CN: what it took, and where all stand afterwards. A message that no
/// line takes was lost.
pub fn tell(path: Path<World, Step>) -> String {
    let mut story = String::new();
    for (before, step) in path.into_vec() {
        let Some(Step {
            cause: Some((cn, input)),
            after,
        }) = step
        else {
            continue;
        };
        let mut deed = match input {
            Input::Wake => "wakes".to_owned(),
            Input::Restart => "restarts".to_owned(),
            Input::Take(it) => format!("takes {} from cn{}", it.message.kind(), it.from.0 + 1),
        };
        if input != Input::Restart && after.restarted && !before.restarted {
            deed += ", restarts";
        }
        let hosts = after.hosts.map(|host| {
            let leased = host.holds_lease(after.now);
            let lease = if leased { "lease" } else { "" };
            format!("epoch {} {lease:5}", host.stored.epoch.0)
        });
        let (now, name, hosts) = (after.now, cn.0 + 1, hosts.join(" | "));
        writeln!(story, "tick {now:2}  cn{name} {deed:34} | {hosts} |").unwrap();
        // The checker's path may go on past the first violation.
        if !one_pcn(&after) || !one_lease(&after) {
            break;
        }
    }
    story
}
