//! Users' own programs.

use crate::shell::{Shell, assert_takes, column};

skewlab_suite::cases![
    processes_start_in_order_and_report_samples,
    arguments_never_pass_through_a_shell,
    a_process_that_fails_ends_the_run_with_its_log,
    faults_act_on_processes,
    a_flood_of_output_stalls_nothing_and_is_cut_short,
    a_process_that_ignores_sigterm_is_killed,
    peak_memory_is_the_programs_own,
    a_capture_has_the_packets_that_links_csv_counts needs [Program("tshark"), Program("iperf3")],
    etcd_waits_for_its_nearest_follower_and_recovers needs [Program("etcd"), Program("curl"), ExactClock],
];

fn processes_start_in_order_and_report_samples(shell: &Shell) {
    let tables = r#"[[process]]
        name = "server"
        host = ["a", "b"]
        background = true
        ready = { log = "serving (at last)" }
        command = ["sh", "-c", "sleep 0.2; echo {host.index} >{host.name}.up; echo 'serving (at last)'; sleep 60"]
        [[process]]
        name = "first"
        host = "a"
        command = ["sh", "-c", "sleep 0.2; echo took $(cat a.up)s and $(cat b.up)s; touch done"]
        samples = [{ metric = "took_ms", pattern = '(\d+)s', scale = 1000 }]
        [[process]]
        name = "second"
        host = "b"
        after = "first"
        env = { VALUE = 7 }
        command = ["sh", "-c", '''rm done && printf 'oops\n{"metric": "x", "value": %s}\n' $VALUE >>"$SKEWLAB_METRICS"''']"#;
    shell.try_tables(tables).measured().says("got oops");
    assert_eq!(
        (shell.values("took_ms"), shell.values("x")),
        (vec![0.0, 1000.0], vec![7.0])
    );
    assert_eq!(
        column(&shell.rows("processes.csv"), "ending"),
        ["exited", "exited", "stopped", "stopped"]
    );
}

fn arguments_never_pass_through_a_shell(shell: &Shell) {
    let tables = r#"vars.word = "$(touch hit); * 'x'"
        process = [{ name = "say", host = "a", command = ["printf", "%s", "{vars.word}"] }]"#;
    shell.try_tables(tables).measured();
    assert_eq!(
        shell.read("out/logs/trial-1/say@a.log"),
        "$(touch hit); * 'x'"
    );
}

fn a_process_that_fails_ends_the_run_with_its_log(shell: &Shell) {
    let cases = [
        (
            r#"command = ["no-such-program"]"#,
            "no-such-program was not found",
            "p@a",
        ),
        (
            r#"command = ["sh", "-c", "echo last words; exit 4"]"#,
            "exit status: 4",
            "| last words",
        ),
        (
            r#"command = ["sh", "-c", "kill -SEGV $$"], background = true"#,
            "SIGSEGV",
            "p@a",
        ),
        (
            r#"command = ["sh", "-c", "echo stuck; sleep 60"], timeout = "1s""#,
            "timeout of 1s",
            "| stuck",
        ),
        (
            r#"command = ["sleep", "60"], background = true, ready = { port = 80, timeout = "300ms" }"#,
            "not ready",
            "port 80",
        ),
    ];
    for (keys, reason, detail) in cases {
        shell
            .try_tables(&format!(
                "duration = '30s'\nprocess = [{{ name = 'p', host = 'a', {keys} }}]"
            ))
            .exits(1)
            .says(reason)
            .says(detail);
        assert!(shell.rows("trials.csv")[0].text("failure").contains(reason));
    }
}

fn faults_act_on_processes(shell: &Shell) {
    let tables = r#"event = [
          { at = "300ms", kill = "server@b" }, { at = "600ms", restart = "server" },
          { at = "100ms", pause = "client" }, { at = "2s", resume = "client" },
        ]
        [[process]]
        name = "server"
        host = ["a", "b"]
        background = true
        command = ["sleep", "60"]
        [[process]]
        name = "client"
        host = "a"
        command = ["sleep", "1"]"#;
    shell.try_tables(tables).measured();
    let servers = shell.rows_where("processes.csv", "process", "server");
    assert_eq!(
        column(&servers, "ending"),
        ["killed", "killed", "stopped", "stopped"]
    );
    assert_eq!(column(&servers, "start"), ["1", "1", "2", "2"]);
    let client = &shell.rows_where("processes.csv", "process", "client")[0];
    assert!(client.number("started_ms") + client.number("duration_ms") >= 2000.0);
}

fn a_flood_of_output_stalls_nothing_and_is_cut_short(shell: &Shell) {
    let tables = r#"process = [
          { name = "flood", host = "b", command = ["yes"], background = true, log_limit = "1KiB" },
          { name = "burst", host = "a", command = ["sh", "-c", "seq 300000; echo the end"], log_limit = "1KiB" },
        ]"#;
    shell.try_tables(tables).measured();
    let log = shell.read("out/logs/trial-1/burst@a.log");
    assert!(
        log.len() < 8192
            && log.starts_with("1\n2\n")
            && log.contains("left out")
            && log.ends_with("the end\n")
    );
    assert!(shell.read("out/logs/trial-1/flood@b.log").len() < 8192);
}

fn a_process_that_ignores_sigterm_is_killed(shell: &Shell) {
    let tables = r#"[[process]]
        name = "deaf"
        host = "a"
        background = true
        grace = "200ms"
        ready = { log = "deaf" }
        command = ["sh", "-c", "trap '' TERM; echo deaf; sleep 600"]"#;
    shell.try_tables(tables).measured();
    assert_eq!(column(&shell.rows("processes.csv"), "signal"), ["9"]);
}

fn peak_memory_is_the_programs_own(shell: &Shell) {
    let tables = r#"process = [
          { name = "small", host = "a", command = ["sleep", "0.3"] },
          { name = "large", host = "a", command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"] },
        ]"#;
    shell.try_tables(tables).measured();
    let mib = |name| shell.process(name).number("peak_memory_bytes") / 1048576.0;
    assert!(
        mib("small") < 8.0 && mib("large") >= 200.0,
        "{} and {}",
        mib("small"),
        mib("large")
    );
}

fn a_capture_has_the_packets_that_links_csv_counts(shell: &Shell) {
    shell.run(
        "iperf3",
        &[
            "vars.loss=1%",
            "vars.seconds=1",
            "topology.links.0.rate=10mbit",
            "capture=[['b','a']]",
        ],
    );
    let counted: f64 = shell
        .rows("links.csv")
        .iter()
        .map(|link| link.number("packets"))
        .sum();
    let listed = shell
        .sh("tshark -n -r out/logs/trial-1/a+b.pcapng")
        .exits(0)
        .out
        .lines()
        .count();
    assert!(listed > 50);
    assert_eq!(listed as f64, counted);
    assert!(shell.values("goodput_mbit")[0] <= 10.0);
}

fn etcd_waits_for_its_nearest_follower_and_recovers(shell: &Shell) {
    // A busy machine must not let the cut fall into the reads.
    shell.run("etcd", &[]);
    let cut = shell.rows_where("events.csv", "event", "partition");
    assert_eq!(cut[0].text("detail"), "london | all others");
    for metric in ["put_ms", "read_ms"] {
        let times = shell.values(metric);
        assert_eq!(times.len(), 20);
        times
            .into_iter()
            .for_each(|time| assert_takes(time, 76.0, 10.0));
    }
    // No follower stands before its election timeout, less the heartbeat that it last heard.
    assert!(shell.values("recovery_ms")[0] > 1500.0);
}
