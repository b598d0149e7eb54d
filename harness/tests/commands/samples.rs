//! Phases, and samples that bring labels and times.

use crate::shell::{Shell, column};

skewlab_suite::cases![
    a_setup_ends_before_the_clock_starts_and_before_later_processes,
    samples_keep_their_labels_and_times_and_early_ones_are_marked,
];

fn a_setup_ends_before_the_clock_starts_and_before_later_processes(shell: &Shell) {
    let tables = r#"process = [
      { name = "use", host = "a", command = ["test", "-e", "served"] },
      { name = "load", host = "a", setup = true, timed = "load_ms", command = ["sh", "-c", "sleep 0.2; touch loaded"] },
      { name = "serve", host = "b", background = true, ready.log = "up", command = ["sh", "-ec", "mv loaded served; echo up; sleep 9"] },
    ]"#;
    shell.try_tables(tables).measured();
    let load = shell.process("load");
    assert!(load.number("started_ms") + load.number("duration_ms") < 0.0);
    assert_eq!(column(&shell.rows("metrics.csv"), "phase"), ["setup"]);
    shell
        .try_tables(&tables.replace("touch loaded", "exit 4"))
        .exits(1)
        .says("load@a failed");
}

fn samples_keep_their_labels_and_times_and_early_ones_are_marked(shell: &Shell) {
    shell.write(
        "report.sh",
        r#"then=$(date +%s.%N); sleep 0.6
        cat >>"$SKEWLAB_METRICS" <<END
{"metric": "op_ms", "value": 1, "op": "read", "time": $then}
{"metric": "op_ms", "value": 2, "op": "=cmd|<b>", "n": 4, "at_ms": 550}
{"metric": "op_ms", "value": 3, "time": "noon"}
END"#,
    );
    let tables = r#"warmup = "500ms"
        process = [{ name = "p", host = "a", command = ["sh", "report.sh"] }]"#;
    shell
        .try_tables(tables)
        .measured()
        .says("noon of a sample is no time in this trial");
    let samples = shell.rows("metrics.csv");
    assert_eq!(
        column(&samples, "labels"),
        ["op=read", "n=4 op=\"=cmd|<b>\"", ""]
    );
    assert_eq!(column(&samples, "phase")[1..], ["", ""]);
    let times = shell.samples("op_ms", "at_ms");
    assert!(
        times[0] + 600.0 <= times[2] && times[1] == 550.0,
        "{times:?}"
    );
    assert_eq!(samples[0].text("phase") == "warmup", times[0] < 500.0);
}
