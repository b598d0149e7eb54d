//! Operations, roles and `skewlab hunt`.

use crate::shell::{PAIR, Shell, column};

skewlab_suite::cases![
    a_violation_shows_its_proof_and_how_to_repeat_its_trial,
    operations_give_series_and_recovery_times,
    a_log_that_is_malformed_fails_and_one_that_proves_nothing_is_undecided,
    a_role_is_asked_when_its_event_is_due_and_its_fault_is_undone_where_it_hit,
    a_process_is_ready_once_its_command_succeeds,
    a_hunt_shrinks_a_failure_to_the_fault_behind_it needs [Program("ping")],
    a_hunt_that_breaks_down_while_it_shrinks_keeps_what_it_found,
    a_hunt_tells_a_sound_scenario_from_a_broken_or_undecided_one,
    the_built_in_hunts_pass_without_faults needs [Program("redis-server"), Program("etcd"), Program("curl"), Program("python3")],
];

/// `call F VALUE [TYPE]` logs a whole call of a shell script.
const CALL: &str = r#"note() { echo "{\"process\":1,\"type\":\"$1\",\"f\":\"$2\",\"value\":$3}" >>$SKEWLAB_OPERATIONS; }
    call() { note invoke $1 $2; sleep 0.01; note ${3:-ok} $1 $2; }"#;

fn client(shell: &Shell, script: &str) -> &'static str {
    shell.write("client.sh", &format!("{CALL}\n{script}"));
    "operations.model = 'register'\nprocess = [{ name = 'client', host = 'a', command = ['sh', 'client.sh'] }]"
}

fn a_violation_shows_its_proof_and_how_to_repeat_its_trial(shell: &Shell) {
    let stale = "call write 1; call read 1; call write 2; skewlab do cut a b
        echo $SKEWLAB_SEED >seed-$SKEWLAB_TRIAL; call read $((SKEWLAB_TRIAL == 4 ? 1 : 2))";
    let tables = client(shell, stale);
    let sweep = "trials = 3\nretries = 0\nsweep.'vars.x' = [1, 2]\nvars.x = 0";
    shell.write("my test.toml", &format!("{PAIR}\n{tables}\n{sweep}"));
    let found = shell
        .sh("skewlab run 'my test.toml' --seed 9 --shaper builtin --out out")
        .exits(1);
    let found = found
        .says("lines 7 to 8: process 1: read returned 1")
        .says("--shaper=builtin")
        .says("ms  cut a - b");
    let witnesses = shell.rows_where("operations.csv", "is_witness", "true");
    assert_eq!(column(&witnesses, "value"), ["1", "2", "1"]);
    assert!(
        shell
            .read("out/figures/violation.svg")
            .contains("read returned 1")
    );
    shell.sh("skewlab check out").exits(1).says("linearizable");
    shell
        .sh("skewlab check out/logs/trial-4/operations.jsonl --model register")
        .exits(1);

    let (_, command) = found.out.split_once("To repeat trial 4:").unwrap();
    let seed = shell.sh("cat seed-4; rm seed-*").out;
    shell.sh(command.lines().next().unwrap()).exits(1);
    assert_eq!(shell.sh("cat seed-*").out, seed);
}

fn operations_give_series_and_recovery_times(shell: &Shell) {
    let script = "call write 1; call read 1; skewlab do cut a b
        call write 2 fail; sleep 0.5; call write 3; call read 3";
    let limit = "expect = [{ measure = 'recovery_ms', above = '500ms' }, { measure = 'metric.operation_ms.longest_gap_ms', above = 400 }]";
    let outcome = shell.try_tables(&format!("{}\n{limit}", client(shell, script)));
    outcome
        .measured()
        .says("Recovery after each fault")
        .says("cut a - b");
    let samples = shell.rows("metrics.csv");
    assert_eq!(
        column(&samples, "labels"),
        ["f=write", "f=read", "f=write", "f=read"]
    );
    assert_eq!(
        shell.rows("summary.csv")[0].number("operations_failed_percent"),
        20.0
    );
    // Nothing has succeeded before this fault.
    let script = "skewlab do cut a b; call write 1 fail; sleep 0.3; call write 2; call read 2";
    let limit = "expect = [{ measure = 'recovery_ms', below = '100ms' }]";
    let outcome = shell.try_tables(&format!("{}\n{limit}", client(shell, script)));
    if outcome.err.contains("distorted it") {
        outcome.begin_again();
    }
    outcome.exits(1).says("To repeat trial 1");
}

fn a_log_that_is_malformed_fails_and_one_that_proves_nothing_is_undecided(shell: &Shell) {
    let run = |script| shell.try_tables(client(shell, script));
    run("call write 1; echo oops >>$SKEWLAB_OPERATIONS")
        .exits(1)
        .says("line 3, oops");
    run("call write 1; call write 1; : >$SKEWLAB_OPERATIONS; sleep 0.2")
        .exits(1)
        .says("overwritten");
    let undecided = run("call write 1").exits(3);
    if undecided.err.contains("distorted") {
        undecided.begin_again();
    }
    undecided.says("prove nothing");
    shell.sh("skewlab check out").exits(3);
}

fn a_role_is_asked_when_its_event_is_due_and_its_fault_is_undone_where_it_hit(shell: &Shell) {
    shell.write("answers", "b\nnobody\n10.0.0.1\n");
    let tables = "roles.leader = { host = 'a', timeout = '60s', command = ['sh', '-c', 'sleep 0.2; head -n 1 answers; sed -i 1d answers'] }
        process = [{ name = 'p', host = '*', background = true, command = ['sleep', '600'] }]
        event = [
          { at = '100ms', kill = 'leader' }, { at = '1s', restart = 'leader' },
          { at = '1100ms', pause = 'leader' }, { at = '2s', resume = 'leader' },
          { at = '2100ms', partition = [['leader']] },
        ]";
    shell
        .try_tables(tables)
        .measured()
        .says("`nobody`, which is no host");
    let events = shell.rows("events.csv");
    assert_eq!(column(&events, "host"), ["b", "b", "", "", "a"]);
    assert_eq!(column(&events, "missed"), ["", "", "true", "true", ""]);
    assert!(events[0].number("at_ms") >= 300.0);

    shell.write("answers", "a\n");
    let live = "skewlab exec test.toml a --set event=[] -- sh -ec 'skewlab do pause leader; skewlab status'";
    let status = shell.sh(live).exits(0).out;
    assert!(
        status
            .lines()
            .any(|it| it.split_whitespace().eq(["p", "a", "paused", "leader"])),
        "{status}"
    );
}

fn a_process_is_ready_once_its_command_succeeds(shell: &Shell) {
    let tables = |check: &str| {
        format!(
            "[[process]]\nname = 'server'\nhost = 'b'\nbackground = true\nready = {{ {check} }}
            command = ['sh', '-c', 'sleep 0.4; touch formed-b; sleep 600']
            [[process]]\nname = 'client'\nhost = 'a'\ncommand = ['rm', 'formed-b']"
        )
    };
    shell
        .try_tables(&tables("command = ['test', '-e', 'formed-{host.name}']"))
        .measured();
    let never = shell.try_tables(&tables("command = ['false'], timeout = '200ms'"));
    never.exits(1).says("`ready.command` did not succeed");
    shell
        .try_tables(&tables("command = ['missing']"))
        .exits(1)
        .says("cannot run missing");
}

fn a_hunt_shrinks_a_failure_to_the_fault_behind_it(shell: &Shell) {
    // Only a second start of one server does harm.
    shell.sh("mkdir app").exits(0);
    shell.write(
        "app/server.sh",
        "mkdir $SKEWLAB_SCRATCH/once || test $SKEWLAB_HOST = a || exit 7; sleep 600",
    );
    let tables = "parallel = 4\nduration = '600ms'
        process = [{ name = 'server', host = '*', background = true, command = ['sh', 'server.sh'] }]
        faults.random = { rate = '40/s', duration = '400ms', lasting = '30ms', kinds = ['kill', 'pause', 'cut'] }";
    shell.write("app/test.toml", &format!("{PAIR}\n{tables}"));
    let found = shell.sh("skewlab hunt app/test.toml --out found").exits(1);
    let found = found
        .says(" to 1:")
        .says("kill server@b, for")
        .says("10 of 10 runs");
    assert!(!found.out.contains("from 1 fault"), "{}", found.out);
    assert_eq!(shell.sh("ls found").out, "reproducer.toml\ntrial\n");
    assert_eq!(
        shell
            .read("found/reproducer.toml")
            .matches("[[event]]")
            .count(),
        2
    );
    shell
        .sh("cd found; skewlab run reproducer.toml")
        .exits(1)
        .says("exit status: 7");
}

fn a_hunt_that_breaks_down_while_it_shrinks_keeps_what_it_found(shell: &Shell) {
    let server = "[ ! -e found/reproducer.toml ] || rm -r found/trial-*
        mkdir $SKEWLAB_SCRATCH/once || exit 7; sleep 600";
    shell.write("server.sh", server);
    let tables = "duration = '600ms'
        process = [{ name = 'server', host = 'a', background = true, command = ['sh', 'server.sh'] }]
        faults.random = { rate = '10/s', duration = '200ms', lasting = '20ms', kinds = ['kill'] }";
    shell.write("test.toml", &format!("{PAIR}\n{tables}"));
    let found = shell.sh("skewlab hunt test.toml --out found").exits(1);
    found.says("the hunt ended early").says("kill server@a");
    assert_eq!(shell.sh("ls found").out, "reproducer.toml\ntrial\n");
}

fn a_hunt_tells_a_sound_scenario_from_a_broken_or_undecided_one(shell: &Shell) {
    let hunt = |script: &str| {
        shell.write("test.toml", &format!("{PAIR}\n{}", client(shell, script)));
        shell.sh("skewlab hunt test.toml --trials 4 --parallel 4")
    };
    hunt("call write 1; call read 1")
        .exits(0)
        .says("Tried 4 schedules, and could decide 4");
    hunt("call write 1; call read 2")
        .exits(1)
        .says("fails even without faults");
    let once = "call write 1; ! mkdir once || call read 1";
    hunt(once).exits(3).says("fewer than half");
    let astray = "duration = '300ms'\nroles.leader = { host = 'a', command = ['true'] }
        process = [{ name = 'p', host = '*', background = true, command = ['sleep', '600'] }]
        event = [{ at = '10ms', cut = ['a', 'b'] }]
        faults.random = { rate = '20/s', duration = '200ms', lasting = '20ms', kinds = ['pause'], targets = ['leader'] }";
    shell.write("test.toml", &format!("{PAIR}\n{astray}"));
    let astray = shell.sh("skewlab hunt test.toml --trials 2");
    astray.exits(3).says("its faults hit nothing");
}

fn the_built_in_hunts_pass_without_faults(shell: &Shell) {
    let runs = "for it in redis-crash redis-sentinel etcd-reads; do
        skewlab run $it --set retries=0 --set vars.serializable=false --out $it >/dev/null & done; wait";
    shell.sh(runs).exits(0);
    for (name, model) in [
        ("redis-crash", "set"),
        ("redis-sentinel", "set"),
        ("etcd-reads", "register"),
    ] {
        let check = format!("skewlab check {name}/logs/trial-1/operations.jsonl --model {model}");
        shell.sh(&check).exits(0);
    }
}
