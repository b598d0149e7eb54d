//! Faults, and the checker, on real sockets.

use crate::shell::Shell;

skewlab_suite::cases![
    only_the_published_election_splits_its_brain,
    an_expected_violation_that_does_not_appear_fails_the_run,
    a_random_schedule_of_faults_violates_nothing,
    check_finds_a_violation_in_a_stored_folder,
    a_partition_stops_a_ping_to_an_added_address needs [Program("ip"), Program("ping")],
    a_program_may_bounce_its_own_interface needs [Program("ip"), Program("ping")],
    the_manifest_and_doctor_name_the_limits_on_buffers,
    tcp_starts_slowly_after_idle_except_beside_the_node,
];

fn only_the_published_election_splits_its_brain(shell: &Shell) {
    shell
        .try_run("split-brain", &["views.duration=5s", "event.1.at=4s"])
        .strained()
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
    let settings = [
        "topology.generate={cns=5,routers=8}",
        "views.algorithm=scvca",
        "views.rate=5/s",
        faults,
    ];
    shell.try_run("churn", &settings).strained();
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

fn a_partition_stops_a_ping_to_an_added_address(shell: &Shell) {
    shell.write(
        "added.toml",
        r#"topology = { hosts = ["a", "b"], links = [{ between = ["a", "b"], delay = "1ms" }] }
        event = [{ at = "0s", partition = [["a"], ["b"]] }]
        sweep = { "event.0.at" = ["0s", "3s"] }

        [[process]]
        name = "address"
        host = ["a", "b"]
        command = ["sh", "-c", "ip address add 10.99.0.1{host.index}/24 dev eth0"]

        [[process]]
        name = "ping"
        host = "a"
        at = "1s"
        command = ["ping", "-c", "3", "-i", "0.2", "-W", "1", "10.99.0.11"]
        exit_codes = [0, 1]
        samples = [{ metric = "received", pattern = '(\d+) received' }]"#,
    );
    shell.run("added.toml", &[]);
    let samples = shell.rows_where("metrics.csv", "metric", "received");
    assert_eq!(
        Vec::from_iter(samples.iter().map(|row| row.number("value"))),
        [0.0, 3.0]
    );
}

fn a_program_may_bounce_its_own_interface(shell: &Shell) {
    shell.write(
        "bounce.toml",
        r#"[topology]
        hosts = ["a", "b"]
        routers = ["r"]
        links = [{ between = ["a", "r"], delay = "1ms" }, { between = ["r", "b"], delay = "1ms" }]

        [[process]]
        name = "traffic"
        host = "b"
        background = true
        command = ["ping", "-i", "0.05", "a"]

        [[process]]
        name = "bounce"
        host = "a"
        command = ["sh", "-c", "ip link set eth0 down; sleep 0.5; ip link set eth0 up; sleep 0.5; ping -c 1 -W 5 b"]"#,
    );
    shell.run("bounce.toml", &[]);
    let links = shell.rows("links.csv");
    let total = |column| links.iter().map(|link| link.number(column)).sum::<f64>();
    assert!(
        total("dropped_host") == 0.0 && total("dropped_loss") > 0.0,
        "{links:?}"
    );
}

fn the_manifest_and_doctor_name_the_limits_on_buffers(shell: &Shell) {
    shell.run("figure1", &["views.algorithm=scvca"]);
    let manifest: serde_json::Value =
        serde_json::from_str(&shell.read("out/manifest.json")).unwrap();
    let mut doctor = shell.skewlab(&["doctor"]);
    for name in ["rmem_max", "wmem_max"] {
        let limit = std::fs::read_to_string(format!("/proc/sys/net/core/{name}")).unwrap();
        assert_eq!(manifest["machine"][name].to_string(), limit.trim());
        doctor = doctor.says(name).says(limit.trim());
    }
}

fn tcp_starts_slowly_after_idle_except_beside_the_node(shell: &Shell) {
    for (others, tcp, expected) in [
        ("hosts = ['a', 'b']", "", 1),
        ("hosts = ['a'], cns = ['b']", "", 0),
        (
            "hosts = ['a'], cns = ['b']",
            "slow_start_after_idle = true",
            1,
        ),
    ] {
        let scenario = format!(
            "topology = {{ {others}, links = [{{ between = ['a', 'b'] }}] }}
            tcp = {{ {tcp} }}
            [[process]]
            name = 'setting'
            host = 'a'
            command = ['grep', '-x', '{expected}', '/proc/sys/net/ipv4/tcp_slow_start_after_idle']"
        );
        shell.write("idle.toml", &scenario);
        shell.try_run("idle.toml", &[]);
        assert_eq!(shell.process("setting").text("exit_status"), "0");
        let recorded = format!(r#""tcp_slow_start_after_idle": "{expected}""#);
        assert!(shell.read("out/manifest.json").contains(&recorded));
        shell.sh("rm -r out").exits(0);
    }
}
