//! The example that adds a workload from outside.

#[path = "../../examples/handshake.rs"]
pub mod handshake;

use crate::shell::{Shell, assert_takes, project_file};

/// Makes the test program the example, in place of running the tests.
pub const PLAY: &str = "SKEWLAB_TEST_EXAMPLE";

skewlab_suite::cases![an_added_workload_has_its_key_measure_figure_and_gate needs [ExactClock]];

fn an_added_workload_has_its_key_measure_figure_and_gate(shell: &Shell) {
    let program = std::env::current_exe().unwrap();
    let example = |words| shell.sh(&format!("{PLAY}=1 '{}' {words}", program.display()));
    shell.write("it.toml", &project_file("harness/examples/handshake.toml"));
    example("plan it.toml --set handshake.to=bb")
        .exits(2)
        .says("did you mean \"b\"");
    example("plan it.toml --set handshak.to=b")
        .exits(2)
        .says("did you mean \"handshake\"");
    assert!(
        example("schema")
            .exits(0)
            .out
            .contains("Connects from one host")
    );

    let summary = example("run it.toml --set retries=20 --out out")
        .exits(0)
        .out;
    assert!(summary.contains("Handshakes"), "{summary}");
    let trials = shell.rows_where("trials.csv", "valid", "true");
    assert_eq!(trials.len(), 3);
    for trial in trials {
        let delay: f64 = trial
            .text("vars.delay")
            .trim_end_matches("ms")
            .parse()
            .unwrap();
        assert_takes(trial.number("handshake_ms"), 2.0 * delay, 2.0);
    }
    assert!(
        shell
            .read("out/figures/handshake.svg")
            .contains("median handshake (ms)")
    );
    // One pair decides nothing.
    assert!(
        example("compare out out")
            .exits(3)
            .out
            .contains("median handshake (ms)")
    );
    shell
        .skewlab(&["check", "out"])
        .exits(2)
        .says("\"handshake\"");
}
