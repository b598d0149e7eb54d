//! The checker on real sockets.

use crate::shell::Shell;

crate::cases![
    only_the_published_election_splits_its_brain,
    an_expected_violation_that_does_not_appear_fails_the_run,
    a_random_schedule_of_faults_violates_nothing,
    check_finds_a_violation_in_a_stored_folder,
];

fn only_the_published_election_splits_its_brain(shell: &Shell) {
    shell
        .run("split-brain", &["views.duration=5s", "event.1.at=4s"])
        .says("two PCNs could serve");
    let violations = |rule| {
        shell.rows_where("trials.csv", "node.election", rule)[0]
            .text("violations")
            .to_owned()
    };
    assert!(violations("as-published").contains("C5"));
    assert_eq!(violations("safe"), "");
    shell
        .skewlab(&["check", "out"])
        .exits(0)
        .says("as expected");
}

fn an_expected_violation_that_does_not_appear_fails_the_run(shell: &Shell) {
    shell
        .try_run(
            "figure1",
            &["views.algorithm=scvca", "expect=[{violation='C2'}]"],
        )
        .exits(1)
        .says("NOT SHOWN");
}

fn a_random_schedule_of_faults_violates_nothing(shell: &Shell) {
    let faults = "faults.random={rate='3/s',duration='3s',lasting='1s'}";
    shell.run(
        "churn",
        &[
            "topology.generate={cns=5,routers=8}",
            "views.algorithm=scvca",
            "views.rate=5/s",
            faults,
        ],
    );
    assert_eq!(shell.rows("requests.csv").len(), 5 * 5 * 4);
    assert!(shell.rows_where("events.csv", "event", "down").len() > 5);
    assert!(!shell.rows_where("requests.csv", "outcome", "ok").is_empty());
    shell.skewlab(&["check", "out"]).exits(0);
}

fn check_finds_a_violation_in_a_stored_folder(shell: &Shell) {
    shell.run("figure1", &["views.algorithm=scvca", "views.rounds=2"]);
    shell.skewlab(&["check", "out"]).exits(0);
    // The views show a link as down, which by this record never was.
    shell.write(
        "out/carriers.csv",
        &shell.read("out/carriers.csv").replace(",r4,r5", ",r4,r3"),
    );
    shell
        .skewlab(&["check", "out"])
        .exits(1)
        .says("C6")
        .says("request");
}
