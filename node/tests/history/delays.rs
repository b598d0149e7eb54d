//! Placement and reading go by the delays that the CNs measure. The plan has 40 ms throughout.

use std::time::Duration;

use skewlab_contract::{CnId, Fact, HistorySettings, Peer, Placement};
use skewlab_node::sim::{Fault, Setup};

use crate::scene::{SECOND, Scene};

const PLANNED: Duration = Duration::from_millis(40);

/// From now on `near` are 2 ms from `cn`, and all others as far as planned.
fn bring_near(scene: &mut Scene, cn: CnId, near: &[CnId]) {
    for other in scene.setup().cns().filter(|&other| other != cn) {
        let delay = PLANNED / if near.contains(&other) { 20 } else { 1 };
        scene.apply(Fault::SetDelay(cn, other, delay));
    }
    scene.run_for(SECOND * 4);
}

#[test]
fn a_block_goes_to_the_cns_that_are_near_its_sequencer_now() {
    let scene = || Scene::of(Setup::uniform(7, 7, PLANNED), |it| it.has_workload = true);
    let mut unchanged = scene();
    unchanged.publish(CnId(0), "t", 0..1);
    let (sequencer, block) = (unchanged.sequencer("t"), unchanged.files()[0].0);
    let usual = unchanged.holders(block);
    let is_left_out = |cn: &CnId| *cn != sequencer && !usual.contains(cn);
    let others = Vec::from_iter(unchanged.setup().cns().filter(is_left_out));

    let mut changed = scene();
    bring_near(&mut changed, sequencer, &usual);
    bring_near(&mut changed, sequencer, &others);
    changed.publish(CnId(0), "t", 0..1);
    assert_eq!(
        Vec::from_iter(changed.files().iter().map(|file| file.1)),
        others
    );
}

#[test]
fn a_reader_asks_the_holder_that_is_nearest_now_even_if_its_cn_was_idle() {
    for has_workload in [true, false] {
        let mut scene = Scene::of(Setup::uniform(6, 6, PLANNED), |settings| {
            (settings.placement, settings.has_workload) = (Placement::Static, has_workload);
        });
        scene.publish(CnId(0), "t", 0..100);
        let block = scene.files()[0].0;
        let holders = scene.holders(block);
        let reader = scene.any_but(&holders);
        for holder in holders {
            scene.run_for(SECOND * 20);
            bring_near(&mut scene, reader, &[holder]);
            let since = scene.now();
            scene.assert_reads(reader, "t", 0..100);
            let asked = scene.facts().filter_map(|(_, at, fact)| match fact {
                Fact::Sent { to, kind, .. } if at >= since && kind == "read" => Some(*to),
                _ => None,
            });
            let mut asked = Vec::from_iter(asked);
            asked.dedup();
            assert_eq!(asked, [Peer::Cn(holder)]);
        }
    }
}

#[test]
fn settings_that_do_not_mention_a_workload_are_read_as_having_none() {
    let released = r#"{"placement": "fitness", "required": 2, "keep": 3, "block_size": 1048576,
        "capacity": null, "slowest_rate_bps": null}"#;
    let settings: HistorySettings = serde_json::from_str(released).unwrap();
    assert_eq!(settings, HistorySettings::default());
    assert!(!settings.has_workload);
}
