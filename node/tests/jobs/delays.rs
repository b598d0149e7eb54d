//! Placement and rebalancing go by the delays that the CNs measure. The plan has 100 ms throughout.

use skewlab_contract::{CnId, JobPolicy, Start};
use skewlab_node::sim::Fault;

use crate::scene::{Scene, ms, on};

fn set_delay(scene: &mut Scene, (a, b): (u16, u16), delay_ms: u64) {
    scene
        .sim
        .apply(Fault::SetDelay(CnId(a), CnId(b), ms(delay_ms)));
    scene.run_for(ms(4000));
}

#[test]
fn a_job_goes_to_whichever_idle_scn_is_nearer_now() {
    let mut scene = Scene::uniform(3, 100, |settings| settings.policy = JobPolicy::Feedback);
    for (path, delay_ms, runs) in [
        ((0, 2), 20, [0, 1]),
        ((0, 1), 5, [1, 1]),
        ((0, 1), 50, [1, 2]),
    ] {
        set_delay(&mut scene, path, delay_ms);
        scene.submit(Start::Placed, &[10]);
        scene.finish();
        assert_eq!([1, 2].map(|cn| scene.runs_on(cn)), runs);
    }
}

#[test]
fn a_giver_keeps_more_of_its_jobs_the_longer_the_path_to_its_helper_is_now() {
    let mut scene = Scene::uniform(3, 100, |_| {});
    // Of 200 ms of work, half of what is left after three crossings can move.
    for (delay_ms, moved) in [(1, 9..=10), (30, 5..=6), (80, 0..=0), (1, 9..=10)] {
        set_delay(&mut scene, (1, 2), delay_ms);
        let before = scene.runs_on(2);
        scene.submit(on(1), &[10; 20]);
        scene.finish();
        let helped = scene.runs_on(2) - before;
        assert!(moved.contains(&helped), "{helped} at {delay_ms} ms");
    }
}

#[test]
fn the_static_policy_measures_nothing() {
    let mut scene = Scene::uniform(3, 100, |settings| settings.policy = JobPolicy::Static);
    scene.submit(Start::Placed, &[10; 4]);
    scene.finish();
    assert_eq!(scene.sent("ping"), 0);
}
