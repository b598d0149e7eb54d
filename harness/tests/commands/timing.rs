//! The scenarios whose times matter. They run under each shaper.

use crate::shell::{SKEWLAB, Shell, assert_takes, chosen_shaper, has_exact_clock};

skewlab_suite::cases![
    figure1_shows_a_later_and_older_view_only_under_scm needs [ExactClock, EachShaper, Patience],
    figure1_violates_nothing_for_an_ordinary_user needs [Program("setpriv"), EachShaper, EachSystem],
    a_scenario_that_netem_cannot_shape_gets_builtin_or_is_refused needs [EachShaper],
    messages_equal_the_formulas_and_latency_keeps_to_the_floor needs [ExactClock, EachShaper, Patience],
    latency_counts_from_the_planned_instant_through_a_pause needs [ExactClock],
    whole_views_resume_after_each_death_of_the_pcn needs [ExactClock],
    a_set_event_changes_the_delay_and_the_floor needs [ExactClock, EachShaper, Patience],
];

/// An unoptimised node needs about this long for a view.
const SLACK_MS: f64 = 6.0;

fn figure1_shows_a_later_and_older_view_only_under_scm(shell: &Shell) {
    shell.run("figure1", &["trials=2"]);
    let scm = shell.rows_where("requests.csv", "algorithm", "scm");
    assert_eq!(scm.len(), 4);
    for (request, floor) in scm.iter().zip([160.0, 200.0, 160.0, 200.0]) {
        assert_eq!(request.number("floor_ms"), floor);
        assert_takes(request.number("latency_ms"), floor, SLACK_MS);
    }
    for trial in shell.rows("trials.csv") {
        match trial.text("algorithm") {
            "scvca" => assert_eq!(trial.number("inversions"), 0.0),
            // The link must fall between two answers that are 50 ms apart.
            _ => assert!(
                !has_exact_clock() || trial.number("inversions") == 1.0,
                "{trial:?}"
            ),
        }
    }
}

fn figure1_violates_nothing_for_an_ordinary_user(shell: &Shell) {
    // A copy, because that user may not be able to reach the build folder.
    let shaper = chosen_shaper().unwrap_or("auto".into());
    let script = format!(
        "cp '{SKEWLAB}' .; chmod 777 .
        [ $(id -u) != 0 ] || as='setpriv --reuid=65534 --regid=65534 --clear-groups'
        $as ./skewlab run figure1 --out out --shaper {shaper} --set trials=1 --set retries=0"
    );
    shell.sh(&script).measured();
    let trials = shell.rows("trials.csv");
    assert_eq!(
        Vec::from_iter(trials.iter().map(|trial| trial.text("violations"))),
        [""; 2]
    );
}

fn a_scenario_that_netem_cannot_shape_gets_builtin_or_is_refused(shell: &Shell) {
    shell.write(
        "copies.toml",
        r#"topology = { hosts = ["a", "b"], links = [{ between = ["a", "b"], duplicate = "1%" }] }
        event = [{ at = "0s", set = { between = ["a", "b"], loss = "1%" } }]
        process = [{ name = "p", host = "a", command = ["true"] }]"#,
    );
    let under =
        |shaper| shell.skewlab(&["exec", "copies.toml", "a", "--shaper", shaper, "--", "true"]);
    under("netem").exits(3).says("both duplicate and lose");
    let fallen_back = under("auto").exits(0).says("shaped by builtin");
    if chosen_shaper().as_deref() == Some("netem") {
        fallen_back.says("both duplicate and lose");
    }
    shell
        .skewlab(&["run", "copies.toml", "--shaper", "netem"])
        .exits(3)
        .says("both duplicate and lose");
}

fn messages_equal_the_formulas_and_latency_keeps_to_the_floor(shell: &Shell) {
    shell.run(
        "paper",
        &[
            "topology.generate={cns=4,routers=7}",
            "views.requesters=75%",
            "views.rounds=2",
        ],
    );
    let trials = shell.rows("trials.csv");
    assert_eq!(trials.len(), 5);
    for trial in trials {
        let requests = shell.rows_where("requests.csv", "trial", trial.text("trial"));
        assert_eq!(requests.len(), 6);
        let remote = requests
            .iter()
            .filter(|request| request.text("requester") != request.text("pcn"))
            .count();
        let mut rounds: Vec<_> = requests
            .iter()
            .map(|request| request.text("round"))
            .collect();
        rounds.sort_unstable();
        rounds.dedup();
        let formula = match trial.text("algorithm") {
            "scm" | "scm-raw" => 2 * requests.len() * 3,
            "scvca" | "direct" => 2 * remote + 2 * rounds.len() * 3,
            _ => 2 * remote,
        };
        let messages = shell.rows_where("messages.csv", "trial", trial.text("trial"));
        let counted = messages
            .iter()
            .filter(|message| message.text("class") == "view")
            .count();
        assert_eq!(counted, formula, "{trial:?}");
        assert_eq!(
            [
                trial.number("view_messages"),
                trial.number("predicted_view_messages")
            ],
            [formula as f64; 2]
        );
        for request in &requests {
            assert!(
                request.number("latency_ms") >= request.number("floor_ms"),
                "{request:?}"
            );
        }
        assert_takes(trial.number("above_floor_median_ms"), 0.0, SLACK_MS);
    }
}

fn latency_counts_from_the_planned_instant_through_a_pause(shell: &Shell) {
    shell.write(
        "pause.toml",
        r#"topology = { cns = ["cn1", "cn2"], links = [{ between = ["cn1", "cn2"], delay = "5ms" }] }
        node.timers.t2 = "5s" # so that the pause is no failover too
        views = { algorithm = "scm", requesters = ["cn2"], rate = "100/s", duration = "10s", arrivals = "even" }
        event = [{ at = "4s", pause = "cn2" }, { at = "6s", resume = "cn2" }]"#,
    );
    shell.run("pause.toml", &[]);
    assert_eq!(
        shell.rows_where("requests.csv", "outcome", "ok").len(),
        1000
    );
    let events = shell.rows("events.csv");
    let at = |key| {
        events
            .iter()
            .find(|event| event.text("event") == key)
            .unwrap()
            .number("at_ms")
    };
    // Ten requests are slower than the 99th percentile, and they came in the pause's first 110 ms.
    let paused = at("resume") - at("pause");
    assert_takes(
        shell.rows("trials.csv")[0].number("latency_p99_ms"),
        paused - 150.0,
        400.0,
    );
}

fn whole_views_resume_after_each_death_of_the_pcn(shell: &Shell) {
    shell.run(
        "failover",
        &[
            "views.algorithm=scvca",
            "views.rate=4/s",
            "views.duration=9s",
            "event.1.at=5s",
        ],
    );
    let kills = shell.rows_where("events.csv", "event", "kill");
    assert!(
        kills.len() == 2 && kills[0].text("host") != kills[1].text("host"),
        "{kills:?}"
    );
    let whole = shell.rows_where("requests.csv", "whole", "true");
    for kill in kills {
        let died = kill.number("at_ms");
        let served_anew = whole
            .iter()
            .filter(|view| view.number("accepted_ms") > died);
        let resumed = served_anew
            .map(|view| view.number("issued_ms") + view.number("latency_ms"))
            .reduce(f64::min);
        assert_takes(resumed.expect("views resume") - died, 0.0, 3000.0);
    }
    let dead = shell.rows_where("requests.csv", "outcome", "failed");
    assert!(
        !dead.is_empty()
            && dead
                .iter()
                .all(|request| request.text("latency_ms").is_empty())
    );
}

fn a_set_event_changes_the_delay_and_the_floor(shell: &Shell) {
    shell.write(
        "set.toml",
        r#"topology = { cns = ["a", "b"], links = [{ between = ["a", "b"], delay = "10ms" }] }
        views.algorithm = "scm"
        event = [
          { at = "0s", request = "a" },
          { at = "500ms", set = { between = ["b", "a"], reverse = { delay = "30ms" } } },
          { at = "1500ms", request = "a" },
        ]"#,
    );
    shell.run("set.toml", &[]);
    let requests = shell.rows("requests.csv");
    assert_eq!(
        requests
            .iter()
            .map(|request| request.number("floor_ms"))
            .collect::<Vec<_>>(),
        [20.0, 40.0]
    );
    assert_takes(requests[1].number("latency_ms"), 40.0, SLACK_MS);
}
