//! Faults and measurements reach all that a process starts.

use crate::shell::{Shell, column};

skewlab_suite::cases![
    a_child_that_detaches_itself_is_paused_killed_and_counted,
    a_timeout_and_the_trials_end_reach_what_detached_itself,
    a_background_daemon_runs_on_and_fails_if_it_crashes,
    what_a_foreground_process_leaves_stays_its_own,
    cpu_time_counts_children_that_nobody_waits_for needs [Succeeds("test -x /usr/bin/python3")],
    memory_is_the_peak_of_the_sum_with_shared_pages_once needs [Succeeds("test -x /usr/bin/python3")],
    an_event_that_cannot_be_carried_out_fails_the_trial,
    a_fault_on_what_is_absent_or_gone_is_no_error,
    a_wrapper_round_the_node_cannot_shield_it,
    parents_that_watch_their_children_survive_pauses needs [Program("bash"), Program("script")],
    a_name_that_the_kernel_cuts_in_two_is_no_trouble,
];

/// A shell command that gives a sample of the metric `$1`.
const REPORT: &str = r#"echo "{\"metric\": \"$1\", \"value\": 1}" >>"$SKEWLAB_METRICS""#;

/// Writes `tick.sh`, which gives a sample of the metric `$1` ten times a second.
fn write_ticker(shell: &Shell) {
    shell.write("tick.sh", &format!("while :; do {REPORT}; sleep 0.1; done"));
}

fn event_times(shell: &Shell, event: &str) -> Vec<f64> {
    let rows = shell.rows_where("events.csv", "event", event);
    rows.iter().map(|row| row.number("at_ms")).collect()
}

fn a_child_that_detaches_itself_is_paused_killed_and_counted(shell: &Shell) {
    write_ticker(shell);
    let tables = r#"duration = "4s"
        event = [{ at = "1s", pause = "server" }, { at = "2s", resume = "server" }, { at = "3s", kill = "server" }]
        [[process]]
        name = "server"
        host = "a"
        background = true
        command = ["sh", "-c", "(setsid sh tick.sh tick &); exec sleep 60"]"#;
    shell.try_tables(tables).measured();
    let [paused, resumed, killed] = ["pause", "resume", "kill"].map(|it| event_times(shell, it)[0]);
    let ticks = shell.samples("tick", "at_ms");
    let between =
        |from: f64, until: f64| ticks.iter().filter(|&&at| from < at && at < until).count();
    // A sample's time is when it was read, so one from before an event may bear a later time.
    assert!(
        between(paused, resumed) <= 1 && between(killed, 1e9) <= 1,
        "{ticks:?}"
    );
    assert!(
        between(-1e9, paused) > 2 && between(resumed, killed) > 2,
        "{ticks:?}"
    );
    // Each tick starts a program, which `sleep 60` alone would not.
    assert!(shell.process("server").number("cpu_ms") > 0.2 * ticks.len() as f64);
}

fn a_timeout_and_the_trials_end_reach_what_detached_itself(shell: &Shell) {
    shell.write(
        "polite.sh",
        "trap 'touch told; exit' TERM; echo ready; sleep 60 & wait",
    );
    shell.write("deaf.sh", "trap '' TERM; while :; do sleep 0.1; done");
    let tables = r#"[[process]]
        name = "server"
        host = "a"
        background = true
        grace = "1s"
        ready = { log = "ready" }
        command = ["sh", "-c", "(setsid sh deaf.sh &); (setsid sh polite.sh &); exec sleep 60"]
        [[process]]
        name = "stuck"
        host = "b"
        timeout = "500ms"
        command = ["sh", "-c", "(setsid sh -c 'trap \"touch spared\" TERM; sleep 60 & wait' &); sleep 60"]"#;
    shell.try_tables(tables).exits(1).says("timeout of 500ms");
    assert!(shell.path("told").exists() && !shell.path("spared").exists());
    // A row is written only once nothing of the run is left.
    let endings = ["stuck", "server"].map(|name| shell.process(name).text("ending").to_owned());
    assert_eq!(endings, ["timeout", "stopped"]);
}

fn a_background_daemon_runs_on_and_fails_if_it_crashes(shell: &Shell) {
    let daemon = |script: &str| {
        shell.try_tables(&format!(
            r#"duration = "1s"
            [[process]]
            name = "daemon"
            host = "a"
            background = true
            ready = {{ log = "up" }}
            command = ["sh", "-c", "(setsid sh -c '{script}' &)"]"#
        ))
    };
    // It takes its time to get ready, long after its first process has ended.
    daemon("sleep 1.5; echo up; sleep 60").measured();
    let row = shell.process("daemon");
    assert_eq!(row.text("ending"), "stopped");
    assert!(row.number("duration_ms") >= 2500.0, "{row:?}");
    daemon("echo up; sleep 0.3; exit 7")
        .exits(1)
        .says("its daemon ended with exit status: 7");
    daemon("echo up; sleep 0.3; kill $$").measured();
    // Neither a child that it never waited for nor one that outlives it speaks for it.
    daemon("echo up; false & exec sleep 0.3").measured();
    daemon("echo up; sleep 60 & sleep 0.3; kill -SEGV $$")
        .exits(1)
        .says("SIGSEGV");
    daemon("sleep 0.3")
        .exits(1)
        .says("ended before it was ready");
}

fn what_a_foreground_process_leaves_stays_its_own(shell: &Shell) {
    write_ticker(shell);
    let tables = r#"duration = "2s"
        event = [{ at = "1s", kill = "starter" }]
        process = [
          { name = "starter", host = "a", command = ["sh", "-c", "(setsid sh tick.sh first &)"] },
          { name = "next", host = "a", after = "starter", command = ["sh", "-c", "(setsid sh tick.sh second &)"] },
        ]"#;
    shell.try_tables(tables).measured();
    let killed = event_times(shell, "kill")[0];
    let after_kill = |metric| {
        shell
            .samples(metric, "at_ms")
            .into_iter()
            .filter(|&at| at > killed)
            .count()
    };
    assert!(shell.values("first").len() > 2 && after_kill("first") <= 1);
    assert!(after_kill("second") > 2);
    let rows = shell.rows("processes.csv");
    assert_eq!(column(&rows, "ending"), ["exited", "exited"]);
    assert!(shell.process("next").number("started_ms") < killed);
}

fn python(name: &str, keys: &str, script: &str) -> String {
    format!(
        "[[process]]\nname = '{name}'\nhost = 'a'\n{keys}\ncommand = ['/usr/bin/python3', '-c', '''\n{script}''']\n"
    )
}

fn cpu_time_counts_children_that_nobody_waits_for(shell: &Shell) {
    // The child works for 300 ms, and stays long enough to be sampled where that is the only way.
    let work = "done, held = os.pipe()
if os.fork() == 0:
    while time.process_time() < 0.3: pass
    time.sleep(0.6)
    os._exit(0)
os.close(held)
os.read(done, 1)";
    let tables = [
        python("zombie", "", &format!("import os, time\n{work}")),
        python(
            "ignored",
            "",
            &format!(
                "import os, signal, time\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n{work}"
            ),
        ),
        python(
            "orphan",
            "background = true\nready.log = 'worked'",
            "import os, time
if os.fork() == 0:
    os.setsid()
    while time.process_time() < 0.3: pass
    print('worked')
    time.sleep(60)",
        ),
    ];
    shell.try_tables(&tables.concat()).measured();
    for name in ["zombie", "ignored", "orphan"] {
        let cpu = shell.process(name).number("cpu_ms");
        assert!((300.0..600.0).contains(&cpu), "{name}: {cpu} ms");
    }
}

fn memory_is_the_peak_of_the_sum_with_shared_pages_once(shell: &Shell) {
    // Four workers share 60 MiB, and each has 20 MiB of its own. No process holds more than 90 MiB.
    let script = "import os, time
shared = b'x' * (60 << 20)
for _ in range(4):
    if os.fork() == 0:
        own = b'y' * (20 << 20)
        time.sleep(2)
        os._exit(0)
for _ in range(4): os.wait()";
    shell.try_tables(&python("pool", "", script)).measured();
    let mib = shell.process("pool").number("peak_memory_bytes") / 1048576.0;
    assert!((140.0..170.0).contains(&mib), "{mib} MiB");
}

fn an_event_that_cannot_be_carried_out_fails_the_trial(shell: &Shell) {
    // With its keeper stopped and then killed, the order to pause is never confirmed.
    let tables = r#"event = [{ at = "1s", pause = "rogue" }]
        [[process]]
        name = "rogue"
        host = "a"
        background = true
        ready = { log = "held" }
        command = ["sh", "-c", "sleep 0.5; kill -STOP $PPID; echo held; sleep 3; kill -KILL $PPID; sleep 60"]"#;
    shell
        .try_tables(tables)
        .exits(1)
        .says("the event `pause rogue");
    let failure = shell.rows("trials.csv")[0].text("failure").to_owned();
    assert!(failure.contains("could not be carried out"), "{failure}");
}

fn a_fault_on_what_is_absent_or_gone_is_no_error(shell: &Shell) {
    let tables = r#"event = [
          { at = "0s", kill = "late" }, { at = "0s", pause = "late" },
          { at = "500ms", pause = "brief" }, { at = "500ms", resume = "brief" }, { at = "500ms", kill = "brief" },
        ]
        process = [
          { name = "brief", host = "a", command = ["true"] },
          { name = "late", host = "a", at = "700ms", command = ["true"] },
        ]"#;
    shell.try_tables(tables).measured();
    assert_eq!(shell.rows("events.csv").len(), 5);
    assert_eq!(shell.process("late").text("ending"), "exited");
}

fn a_wrapper_round_the_node_cannot_shield_it(shell: &Shell) {
    let wrapper = r#"#!/bin/bash
        exec setsid --wait bash -c 'exec -a skewlab-node skewlab "$@"' node "$@""#;
    shell.write("text", wrapper);
    shell.sh("install text wrapper").exits(0);
    let scenario = r#"topology.generate = { cns = 3, routers = 3 }
        node.binary = "./wrapper"
        event = [{ at = "0s", pause = "cn3" }]"#;
    shell.write("test.toml", scenario);
    let states = r#"for it in /proc/[0-9]*; do
        grep -qa '^skewlab-node.serve' $it/cmdline && cut -d' ' -f3 $it/stat; done; true"#;
    let outcome = shell
        .skewlab(&["exec", "test.toml", "cn1", "--", "sh", "-c", states])
        .exits(0);
    let stopped = outcome.out.lines().filter(|state| *state == "T").count();
    assert_eq!(
        (outcome.out.lines().count(), stopped),
        (3, 1),
        "{outcome:?}"
    );
}

fn parents_that_watch_their_children_survive_pauses(shell: &Shell) {
    let event = |step: u32| {
        format!(
            "{{ at = '{}ms', {} = 'a' }}",
            300 + 30 * step,
            ["pause", "resume"][step as usize % 2]
        )
    };
    let events = Vec::from_iter((0..40).map(event)).join(", ");
    let tables = format!(
        r#"event = [{events}]
        process = [
          {{ name = "jobs", host = "a", command = ["bash", "-c", "set -m; sleep 2; echo $?"] }},
          {{ name = "script", host = "a", timeout = "20s", env.SHELL = "/bin/sh", command = ["script", "-qec", "sleep 2", "/dev/null"] }},
        ]"#
    );
    shell.try_tables(&tables).strained();
    assert_eq!(shell.read("out/logs/trial-1/jobs@a.log"), "0\n");
}

fn a_name_that_the_kernel_cuts_in_two_is_no_trouble(shell: &Shell) {
    shell.sh("cp /bin/sleep хранилище").exits(0);
    let tables = r#"event = [{ at = "100ms", pause = "p" }, { at = "200ms", resume = "p" }]
        process = [{ name = "p", host = "a", command = ["./хранилище", "0.5"] }]"#;
    shell.try_tables(tables).measured();
    assert!(shell.process("p").number("peak_memory_bytes") > 0.0);
}
