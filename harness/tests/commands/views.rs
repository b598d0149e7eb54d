//! Views as a user's own program gets them.

use serde_json::Value;

use crate::shell::Shell;

skewlab_suite::cases![
    a_listener_on_a_router_is_in_the_protocol_view needs [Program("iperf3")],
    a_link_that_went_down_is_gone_from_the_device_view,
    on_thin_links_no_algorithm_has_a_better_encoding_and_the_floor_counts_the_rate,
    a_flood_of_requests_is_shed_with_a_reason_and_leaves_the_pcn_in_place,
    a_report_is_not_sent_into_the_link_whose_failure_it_tells_of,
];

fn a_listener_on_a_router_is_in_the_protocol_view(shell: &Shell) {
    let script = "skewlab-node view --granularity protocol >before.json
        skewlab on r3 -- iperf3 --server --daemon --port 47123
        for try in $(seq 20); do
          sleep 0.5
          skewlab-node view --granularity protocol | grep -qw 47123 && exit 42
        done";
    shell
        .skewlab(&["exec", "figure1", "cn2", "--", "sh", "-c", script])
        .exits(42);
    assert!(!shell.read("before.json").contains(" 47123"));
}

fn a_link_that_went_down_is_gone_from_the_device_view(shell: &Shell) {
    let links = |settings: &str| {
        let ask = [
            "exec",
            "figure1",
            "cn1",
            "--set",
            settings,
            "--",
            "sh",
            "-c",
            "sleep 1; skewlab-node view",
        ];
        let view: Value = serde_json::from_str(&shell.skewlab(&ask).exits(0).out).unwrap();
        let joins_r4_and_r5 = |link: &&Value| {
            ["\"r4\"", "\"r5\""]
                .iter()
                .all(|end| link.to_string().contains(end))
        };
        view["links"]
            .as_array()
            .unwrap()
            .iter()
            .filter(joins_r4_and_r5)
            .count()
    };
    assert_eq!((links("event.2.at=1h"), links("event.2.at=0s")), (1, 0));
}

fn on_thin_links_no_algorithm_has_a_better_encoding_and_the_floor_counts_the_rate(shell: &Shell) {
    let network = "sweep.vars=[{cns=3,routers=12,rate='256kbit',of='protocol',ask='10%',rounds=1}]";
    shell.run("thin-links", &[network, "views.requesters=['cn3']"]);
    assert!(
        shell
            .rows_where("messages.csv", "class", "history")
            .is_empty()
    );
    let bytes =
        |algorithm| shell.rows_where("trials.csv", "algorithm", algorithm)[0].number("view_bytes");
    assert!((bytes("scm") / bytes("scm-raw") - 1.0).abs() < 0.02);
    for request in shell.rows("requests.csv") {
        let messages = shell.rows_where("messages.csv", "trial", request.text("trial"));
        let to_requester = messages
            .iter()
            .filter(|it| it.text("class") == "view" && it.text("to") == "cn3");
        let sending_ms = to_requester
            .map(|it| it.number("bytes") * 8.0 / 256.0)
            .sum::<f64>();
        let floor = request.number("floor_ms");
        assert!(sending_ms > 30.0 && floor > sending_ms, "{request:?}");
        assert!(request.number("latency_ms") >= floor, "{request:?}");
    }

    // 18 links between routers, and one to each CN. A router's own need no next hop, but have a route too.
    let ask = [
        "exec",
        "thin-links",
        "r1",
        "--set",
        network,
        "--",
        "cat",
        "/proc/net/route",
    ];
    assert!(shell.skewlab(&ask).exits(0).out.lines().skip(1).count() >= 21);
}

fn a_flood_of_requests_is_shed_with_a_reason_and_leaves_the_pcn_in_place(shell: &Shell) {
    shell.write(
        "flood.toml",
        r#"topology = { cns = ["a", "b"], links = [{ between = ["a", "b"], delay = "200ms" }] }
        node.timers.t2 = "10s"
        views = { requesters = ["b"], rate = "1000000/s", duration = "6ms" }
        event = [{ at = "3s", request = "b" }]"#,
    );
    shell.run("flood.toml", &[]);
    let requests = shell.rows("requests.csv");
    let shed = requests
        .iter()
        .filter(|it| it.text("reason").starts_with("overloaded"))
        .count();
    let served = requests
        .iter()
        .filter(|it| it.text("outcome") == "ok")
        .count();
    assert!(
        shed > 0 && served > 2048 && shed + served == 6001,
        "{shed} {served}"
    );
    assert_eq!(requests[6000].text("outcome"), "ok");
    assert_eq!(shell.rows("leases.csv").len(), 1);
}

fn a_report_is_not_sent_into_the_link_whose_failure_it_tells_of(shell: &Shell) {
    shell.write(
        "own.toml",
        r#"event = [{ at = "300ms", down = ["r1", "r2"] }, { at = "900ms", request = "cn" }]
        node.timers.t2 = "10s" # no heartbeat is on the link when it fails
        [topology]
        cns = ["cn"]
        routers = ["r1", "r2", "r3"]
        links = [{ between = ["cn", "r1"], delay = "1ms" }, { between = ["r*", "r*"], delay = "5ms" }]"#,
    );
    shell.run("own.toml", &[]);
    let flows = shell.rows_where("flows.csv", "from", "r2");
    let total = |column| flows.iter().map(|flow| flow.number(column)).sum::<f64>();
    let reports = shell.rows_where("messages.csv", "from", "r2");
    let down = shell.rows_where("events.csv", "event", "down")[0].number("planned_ms");
    assert!(reports[0].number("sent_ms") >= down + 20.0, "{reports:?}");
    assert!(
        total("payload_bytes") > 0.0 && total("retransmitted_bytes") == 0.0,
        "{flows:?}"
    );
    assert_eq!(shell.rows("requests.csv")[0].number("staleness_ms"), 0.0);
}
