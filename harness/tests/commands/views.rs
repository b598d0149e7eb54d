//! Views as a user's own program gets them.

use serde_json::Value;

use crate::shell::Shell;

crate::cases![
    a_listener_on_a_router_is_in_the_protocol_view needs ["command -v iperf3"],
    a_link_that_went_down_is_gone_from_the_device_view,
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
