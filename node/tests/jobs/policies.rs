//! What each policy and each repair does without faults.

use skewlab_contract::{Class, CnId, Fact, Granularity, JobPolicy, MoveRule, Start};

use crate::scene::{Scene, ms, on};

fn makespan(mut scene: Scene, batches: &[(Start, &[u64])]) -> u64 {
    for (start, costs) in batches {
        scene.submit(*start, costs);
    }
    let makespan = scene.finish();
    assert_eq!(scene.reruns(), 0);
    makespan
}

/// The makespans under the paper's rule and the repaired one.
fn both_rules(speeds: &[f64], batches: &[(Start, &[u64])]) -> [u64; 2] {
    [MoveRule::Paper, MoveRule::Repaired].map(|rule| {
        let scene = Scene::uniform(speeds.len(), 1, |settings| {
            (settings.rule, settings.speeds) = (rule, speeds.to_vec())
        });
        makespan(scene, batches)
    })
}

#[test]
fn static_deals_in_turn_and_feedback_goes_by_speed() {
    let with = |policy| {
        let scene = Scene::uniform(3, 5, |settings| {
            (settings.policy, settings.speeds[2]) = (policy, 4.0)
        });
        makespan(scene, &[(Start::Placed, &[10; 100])])
    };
    assert_eq!(
        [JobPolicy::Static, JobPolicy::Feedback].map(with),
        [505, 205]
    );
}

#[test]
fn placement_counts_the_jobs_that_start_on_an_scn() {
    let scene = Scene::uniform(3, 5, |settings| settings.policy = JobPolicy::Feedback);
    assert_eq!(
        makespan(scene, &[(on(1), &[10; 50]), (Start::Placed, &[10; 50])]),
        505
    );
}

#[test]
fn placement_goes_by_the_estimate_and_never_by_the_cost() {
    let mut scene = Scene::uniform(3, 5, |settings| settings.policy = JobPolicy::Feedback);
    scene.submit_estimated(
        Start::Placed,
        [100, 1]
            .repeat(10)
            .into_iter()
            .map(|cost| (ms(cost), ms(10))),
    );
    assert_eq!(scene.finish(), 1005);
}

#[test]
fn jobs_that_arrive_within_one_round_trip_are_spread() {
    let mut scene = Scene::uniform(5, 60, |settings| settings.policy = JobPolicy::Feedback);
    for _ in 0..100 {
        scene.submit(Start::Placed, &[50]);
        scene.run_for(ms(1));
    }
    scene.finish();
    assert_eq!(
        [0, 1, 2, 3, 4].map(|cn| scene.runs_on(cn)),
        [0, 25, 25, 25, 25]
    );
}

#[test]
fn the_papers_rule_gives_its_formula() {
    let scene = Scene::uniform(3, 20, |settings| settings.rule = MoveRule::Paper);
    let (t, delta, t_p) = (500, 40, 1000);
    assert!(makespan(scene, &[(on(1), &[10; 100])]).abs_diff(t + delta + (t_p - t) / 2) <= 10);
}

#[test]
fn halving_by_count_fails_on_uneven_jobs() {
    let [paper, repaired] = both_rules(&[1.0; 3], &[(on(1), &[10; 9]), (on(1), &[500; 2])]);
    assert!(paper > 1000 && repaired < 560, "{paper} {repaired}");
}

#[test]
fn halving_for_a_slow_helper_makes_things_worse() {
    let [paper, repaired] = both_rules(&[1.0, 1.0, 0.2], &[(on(1), &[10; 40])]);
    assert!(paper > 600 && repaired <= 353, "{paper} {repaired}");
}

#[test]
fn one_checkpoint_misses_a_helper_that_is_idle_just_after_it() {
    let [paper, repaired] = both_rules(&[1.0; 3], &[(on(1), &[10; 100]), (on(2), &[10; 54])]);
    assert!(paper == 1000 && repaired <= 780, "{paper} {repaired}");
}

#[test]
fn jobs_behind_one_that_overruns_its_estimate_are_moved() {
    let mut scene = Scene::uniform(3, 1, |_| {});
    scene.submit_estimated(on(1), [(ms(1000), ms(5)), (ms(5), ms(5)), (ms(5), ms(5))]);
    assert_eq!(scene.finish(), 1000);
}

#[test]
fn a_helper_takes_from_one_giver_at_a_time() {
    let mut scene = Scene::uniform(4, 5, |settings| settings.rule = MoveRule::Paper);
    scene.submit(on(1), &[10; 100]);
    scene.submit(on(2), &[10; 100]);
    scene.finish();
    assert_eq!((scene.sent("transfer"), scene.runs_on(0)), (1, 0));
}

#[test]
fn a_batch_on_one_cn_ends_near_the_ideal() {
    for cns in [3, 5, 9] {
        let ideal = 8_000 / (cns as u64 - 1);
        assert!(
            makespan(Scene::uniform(cns, 1, |_| {}), &[(on(1), &[20; 400])]) < ideal * 106 / 100
        );
    }
}

#[test]
fn a_balanced_batch_is_never_moved() {
    for (cns, count, delay) in [(3, 100, 1), (4, 200, 1), (4, 101, 20), (7, 64, 5)] {
        let mut scene = Scene::uniform(cns, delay, |_| {});
        scene.submit(Start::Placed, &vec![10; count]);
        scene.finish();
        assert_eq!(scene.moves(), 0);
    }
}

#[test]
fn no_job_moves_more_often_than_the_limit() {
    let most = |max_moves| {
        let mut scene = Scene::uniform(6, 1, |settings| settings.max_moves = max_moves);
        scene.submit_estimated(on(1), (0..200).map(|job| (ms(1 + job / 5), ms(10))));
        scene.finish();
        scene.runs.values().map(|run| run.moves).max().unwrap()
    };
    assert!(most(8) > 1 && most(1) == 1);
}

#[test]
fn the_pcn_hands_its_own_jobs_on_unless_it_is_alone() {
    for (cns, on_the_pcn) in [(3, 0), (1, 10)] {
        let mut scene = Scene::uniform(cns, 5, |settings| settings.policy = JobPolicy::Static);
        scene.submit(on(0), &[10; 10]);
        scene.finish();
        assert_eq!(scene.runs_on(0), on_the_pcn);
    }
}

#[test]
fn the_cn_with_the_most_measured_load_is_passed_over_as_rscn() {
    let rscn = |loaded: bool| {
        let mut scene = Scene::uniform(3, 5, |settings| settings.policy = JobPolicy::Static);
        if loaded {
            // By count and by estimate, CN 1 has less to do. Only the measured λ shows otherwise.
            scene.submit_estimated(on(1), [(ms(100), ms(10)); 100]);
            scene.submit(on(2), &[10; 500]);
        }
        scene.run_for(ms(2_000));
        let ticket = scene.sim.request(CnId(1), Granularity::Device, false);
        scene.sim.await_outcome(ticket);
        scene.sim.facts().find_map(|(.., fact)| match fact {
            Fact::RoundStarted { rscn, .. } => Some(rscn.0),
            _ => None,
        })
    };
    assert_eq!([false, true].map(rscn), [Some(1), Some(2)]);
}

#[test]
fn a_cluster_without_open_jobs_sends_nothing_about_them() {
    let mut scene = Scene::uniform(4, 5, |_| {});
    scene.submit(on(1), &[10; 100]);
    scene.finish();
    scene.run_for(ms(1_000));
    let quiet_from = scene.sim.now();
    scene.run_for(ms(5_000));
    let is_about_jobs = |fact: &Fact| matches!(fact, Fact::Sent { class: Class::Jobs, kind, .. } if kind != "ping" && kind != "pong");
    assert!(
        !scene
            .sim
            .facts()
            .any(|(_, at, fact)| at > quiet_from && is_about_jobs(fact))
    );
}
