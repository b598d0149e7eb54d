//! `skewlab do` and `skewlab status`.

use serde_json::Value;

use crate::shell::{Outcome, PAIR, Shell};

skewlab_suite::cases![
    links_are_changed_when_do_returns_and_exec_keeps_the_record needs [Program("ping")],
    processes_are_hit_when_do_returns,
    a_mistake_exits_2_and_changes_nothing,
    a_planned_set_keeps_what_a_live_one_has_set,
    floors_and_checks_follow_live_changes,
    a_change_before_the_start_is_made_and_recorded,
    a_restart_that_fails_says_so_and_waits_for_no_paused_process,
    jobs_wait_for_a_background_process_to_undo_its_fault,
    a_restart_at_the_end_of_a_trial_is_recorded_only_if_it_is_acknowledged,
];

const TICKER: &str = r#"
[[process]]
name = "ticker"
host = "b"
background = true
command = ["sh", "-c", "echo >>starts; while :; do echo >>ticks; sleep 0.01; done"]
"#;

/// Runs a script in host `a`, with the record in `out/`.
pub fn inside(shell: &Shell, tables: &str, script: &str) -> Outcome {
    shell.write("test.toml", &format!("{PAIR}\n{tables}"));
    shell.skewlab(&[
        "exec",
        "test.toml",
        "a",
        "--out",
        "out",
        "--",
        "sh",
        "-exc",
        script,
    ])
}

fn status(shell: &Shell, file: &str) -> Value {
    serde_json::from_str(&shell.read(file)).unwrap()
}

fn events(shell: &Shell) -> Vec<String> {
    shell
        .rows("events.csv")
        .iter()
        .map(|row| row.text("event").to_owned())
        .collect()
}

fn links_are_changed_when_do_returns_and_exec_keeps_the_record(shell: &Shell) {
    let script = r#"
        answers() { ping -c 1 -W 1 b >ping; }
        skewlab do mark '=load, "begins"'
        skewlab do set a b delay=30ms reverse.delay=10ms mtu=1400
        answers; cp ping slow
        for fault in 'cut a b' 'down b a'; do
            skewlab do $fault; answers && exit 1
            skewlab do restore a b; answers
        done
        skewlab do partition b a --one-way; answers && exit 1
        skewlab status --json >status; skewlab status >words
        skewlab do heal; answers
        exit 7"#;
    inside(shell, "", script).exits(7);
    let slow = shell.read("slow");
    let time = slow
        .split("time=")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    assert!(time.parse::<f64>().unwrap() >= 40.0, "{slow}");

    let status = status(shell, "status");
    let links = &status["links"];
    assert_eq!([&links[0]["delay_ms"], &links[1]["delay_ms"]], [30.0, 10.0]);
    assert!(
        links[0]["packets"].as_u64() >= Some(4) && links[0]["dropped_loss"].as_u64() >= Some(1)
    );
    assert_eq!(
        (&links[1]["mtu"], &status["partitions"][0]),
        (&1400.into(), &"b > a".into())
    );
    assert!(shell.read("words").contains("Partition: b > a"));

    assert_eq!(
        events(shell).join(" "),
        "mark set cut restore down restore partition heal"
    );
    let rows = shell.rows("events.csv");
    assert_eq!(rows[0].text("detail"), r#"'=load, "begins""#);
    assert!(rows.is_sorted_by_key(|row| row.number("at_ms")));
    assert!(rows.iter().all(|row| row.text("planned_ms").is_empty()));
    shell.skewlab(&["report", "out"]).exits(0);
}

fn processes_are_hit_when_do_returns(shell: &Shell) {
    let script = r#"
        ticks() { : >ticks; for _ in $(seq $1); do sleep 0.05; [ -s ticks ] && return; done; }
        ticks 100
        skewlab do pause ticker; ticks 4 && exit 1; skewlab status --json >paused
        skewlab do resume ticker@b; ticks 100
        skewlab do kill b; ticks 4 && exit 1; skewlab status --json >killed
        skewlab do pause ticker || [ $? = 2 ]
        skewlab do restart ticker; skewlab status --json >restarted; ticks 100"#;
    inside(shell, TICKER, script)
        .exits(0)
        .says("ticker@b is not running");
    let states = ["paused", "killed", "restarted"]
        .map(|file| status(shell, file)["processes"][0]["state"].clone());
    assert_eq!(states, ["paused", "ended", "running"]);
    assert_eq!(shell.read("starts").len(), 2);
    assert_eq!(events(shell), ["pause", "resume", "kill", "restart"]);
}

fn a_mistake_exits_2_and_changes_nothing(shell: &Shell) {
    let mistakes = [
        ("set a bb delay=5ms", "did you mean \"b\""),
        ("set a b loss=50% delay=5", "needs a unit"),
        ("set a b loss=50% dleay=5ms", "did you mean \"delay\""),
        ("set a b loss=50% jitter=2ms", "above the delay"),
        ("set a b between=1", "cannot be given as a setting"),
        ("cut a a", "no link joins"),
        ("partition a b,a", "twice"),
        ("partition , b", "each with a host"),
        ("kill tickr", "did you mean \"ticker\""),
        ("kill pcn", "no node or process named \"pcn\""),
    ];
    let tries = mistakes.map(|(words, _)| format!("skewlab do {words} && exit 1 || [ $? = 2 ]\n"));
    let script = format!(
        "skewlab status --json >before\n{}skewlab status --json >after",
        tries.concat()
    );
    let outcome = inside(shell, TICKER, &script).exits(0);
    for (_, remedy) in mistakes {
        assert!(outcome.err.contains(remedy), "{remedy}: {}", outcome.err);
    }
    assert_eq!(status(shell, "before"), status(shell, "after"));
    assert!(events(shell).is_empty());
    for outside in [&["do", "heal"][..], &["status"]] {
        shell.skewlab(outside).exits(2).says("no lab");
    }
}

fn a_planned_set_keeps_what_a_live_one_has_set(shell: &Shell) {
    let event = "[[event]]\nat = '2s'\nset = { between = ['a', 'b'], delay = '2ms' }";
    let script = "skewlab do set b a delay=9ms jitter=8ms || [ $? = 2 ]
        skewlab do set b a duplicate=3%; sleep 2.2; skewlab status --json >status";
    inside(shell, event, script)
        .exits(0)
        .says("after the scenario's `set` at 2s");
    let link = &status(shell, "status")["links"][0];
    assert_eq!([&link["delay_ms"], &link["duplicate_percent"]], [2.0, 3.0]);
}

fn floors_and_checks_follow_live_changes(shell: &Shell) {
    let scenario = r#"
        views = { algorithm = "scm", requesters = ["cn1"], rate = "10/s", duration = "3s", arrivals = "even" }
        [topology]
        cns = ["cn1", "cn2"]
        routers = ["r1", "r2", "r3"]
        defaults = { delay = "1ms" }
        links = [{ between = ["cn1", "r1"] }, { between = ["cn2", "r2"] }, { between = ["r1", "r2"] },
                 { between = ["r1", "r3"] }, { between = ["r2", "r3"] }]
        [[process]]
        name = "faults"
        host = "cn1"
        at = "1s"
        command = ["sh", "-ec", "skewlab do set r1 r2 delay=11ms; skewlab do down r2 r3; skewlab do cut r2 r3"]"#;
    shell.write("test.toml", scenario);
    shell.run("test.toml", &[]);
    let floors = Vec::from_iter(
        shell
            .rows("requests.csv")
            .iter()
            .map(|it| it.number("floor_ms")),
    );
    assert_eq!([floors[0], floors[floors.len() - 1]], [6.0, 26.0]);
    // The views show the link as down, which is a violation unless the harness knows of it.
    assert!(
        shell
            .rows("views.csv")
            .iter()
            .any(|part| part.text("down") == "r3")
    );
    shell.skewlab(&["check", "out"]).exits(0);
    assert_eq!(
        shell.rows("trials.csv")[0].text("predicted_view_messages"),
        ""
    );
}

fn a_change_before_the_start_is_made_and_recorded(shell: &Shell) {
    let setup = r#"
        [[process]]
        name = "setup"
        host = "b"
        background = true
        ready = { log = "done" }
        command = ["sh", "-c", "skewlab do cut a b && echo done && sleep 60"]"#;
    inside(shell, setup, "skewlab status --json >status").exits(0);
    assert_eq!(status(shell, "status")["links"][0]["state"], "cut");
    assert!(shell.rows("events.csv")[0].number("at_ms") < 0.0);
}

fn a_restart_that_fails_says_so_and_waits_for_no_paused_process(shell: &Shell) {
    let tables = r#"
        [[process]]
        name = "db"
        host = "b"
        background = true
        ready = { log = "up" }
        command = ["sh", "-c", "[ -e started ] || echo up; touch started; sleep 60"]
        [[process]]
        name = "web"
        host = "b"
        background = true
        command = ["./web", "60"]"#;
    shell.sh("ln -s /bin/sleep web").exits(0);
    let script = "mv web gone; skewlab do restart web && exit 1 || [ $? = 1 ]
        mv gone web; skewlab do restart web
        skewlab do restart db; skewlab do pause db; timeout 20 skewlab do restart web
        skewlab status --json >status";
    inside(shell, tables, script)
        .exits(0)
        .says("web@b did not start again");
    assert_eq!(status(shell, "status")["processes"][1]["state"], "running");
    assert!(
        shell.rows("trials.csv")[0]
            .text("failure")
            .contains("web@b cannot start")
    );
    shell
        .skewlab(&["run", "test.toml", "--out", "out", "--resume"])
        .exits(2)
        .says("exec against run");
}

fn jobs_wait_for_a_background_process_to_undo_its_fault(shell: &Shell) {
    let scenario = r#"
        topology.generate = { cns = 2, routers = 2 }
        jobs = { count = 20, cost = "50ms", at = "1s", timeout = "1s" }
        node.timers.t2 = "10s"
        [[process]]
        name = "faults"
        host = "cn1"
        background = true
        command = ["sh", "-c", "for fault in pause resume; do for cn in cn1 cn2; do skewlab do $fault $cn; done; sleep 3; done; sleep 60"]"#;
    shell.write("test.toml", scenario);
    shell.run("test.toml", &[]);
    assert_eq!(shell.rows("trials.csv")[0].text("jobs_completed"), "20");
}

fn a_restart_at_the_end_of_a_trial_is_recorded_only_if_it_is_acknowledged(shell: &Shell) {
    // With two callers, one of them is nearly always waiting for its restart.
    let tables = r#"duration = "100ms"
        [[process]]
        name = "idle"
        host = ["a", "b"]
        background = true
        command = ["sleep", "100"]
        [[process]]
        name = "loop"
        host = ["a", "b"]
        background = true
        grace = "30s"
        command = ["sh", "-c", 'trap "" TERM; while skewlab do restart idle@$SKEWLAB_HOST; do echo made; done']"#;
    for _ in 0..3 {
        shell.try_tables(tables).measured();
        let logs = shell.sh("cat out/logs/trial-1/loop@*").out;
        let restarts = shell.rows_where("events.csv", "event", "restart").len();
        assert_eq!(logs.matches("made\n").count(), restarts, "{logs}");
        assert_eq!(logs.matches("its trial is over").count(), 2, "{logs}");
        assert_eq!(
            shell.rows_where("processes.csv", "process", "idle").len(),
            2 + restarts
        );
    }
}
