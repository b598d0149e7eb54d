//! Trials side by side.

use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::gate::NO_GAPS;
use crate::shell::{Row, Shell, column, rows_of};

skewlab_suite::cases![
    labs_are_all_built_and_then_measure_together_the_trials_of_a_serial_run,
    a_trial_that_other_labs_may_have_disturbed_runs_again_alone_and_keeps_its_retries,
    a_failure_in_an_undisturbed_trial_stands,
    a_crash_stands_even_in_a_start_up,
    what_a_server_does_while_its_lab_waits_does_not_count,
    a_signal_to_one_lab_interrupts_the_run,
    an_interrupted_or_killed_wave_leaves_no_program_and_resumes,
    compare_blames_no_side_for_a_crowd_and_auto_begins_alone,
];

/// With one host there is no path for a busy machine to distort.
const SCENARIO: &str = r#"
trials = 2
retries = 20
topology.hosts = ["a"]
vars = { setup = "true", main = "true", value = "7", label = "" }
process = [
  { name = "setup", host = "a", setup = true, command = ["sh", "-ec", "{vars.setup}"] },
  { name = "main", host = "a", command = ["sh", "-ec", "{vars.main}; echo {vars.value}"], samples = [{ metric = "op_ms", pattern = '(\d+)' }] },
]
sweep."vars.label" = ["x", "y"]
"#;

/// The arguments that run these scripts, before and in each trial.
fn scenario(shell: &Shell, setup: &str, main: &str) -> &'static str {
    shell.write("test.toml", SCENARIO);
    shell.write("setup.sh", setup);
    shell.write("main.sh", main);
    "test.toml --set 'vars.setup=. ./setup.sh' --set 'vars.main=. ./main.sh'"
}

/// The first attempts, in the order of their numbers.
fn trials(shell: &Shell, folder: &str) -> Vec<Row> {
    let mut rows = rows_of(&shell.read(&format!("{folder}/trials.csv")));
    rows.retain(|row| row.text("attempt") == "1");
    rows.sort_by_key(|row| row.number("trial") as u64);
    rows
}

/// Waits until four trials have come this far, which they cannot do one after another.
const MEETING: &str = "echo main >>order
    for _ in $(seq 1200); do test $(grep -c main order) -lt 4 || break; sleep 0.05; done
    test $(grep -c main order) -ge 4";

fn labs_are_all_built_and_then_measure_together_the_trials_of_a_serial_run(shell: &Shell) {
    let slow_once = "if mkdir once; then sleep 0.5; fi; echo setup >>order";
    let test = scenario(shell, slow_once, MEETING);
    shell
        .sh(&format!("skewlab run {test} --parallel 4 --out out"))
        .exits(0);
    let order = "setup\n".repeat(4) + &"main\n".repeat(4);
    assert!(shell.read("order").starts_with(&order));

    shell
        .sh(&format!("skewlab run {test} --out serial"))
        .exits(0);
    let (together, serial) = (trials(shell, "out"), trials(shell, "serial"));
    for name in ["trial", "cell", "repeat", "seed", "vars.label"] {
        assert_eq!(column(&together, name), column(&serial, name));
    }
    assert_eq!(column(&serial, "labs"), ["1"; 4]);
    assert_eq!(shell.values("op_ms").len(), shell.rows("trials.csv").len());
    shell.sh("skewlab check out").exits(0);
    let refused = shell.sh("skewlab run test.toml --set parallel=0");
    refused.exits(2).says("a number from 1 to 128");
}

fn a_trial_that_other_labs_may_have_disturbed_runs_again_alone_and_keeps_its_retries(
    shell: &Shell,
) {
    // Of a wave, one trial gets the lock. In a lab, process 2 is the harness, so its event is late.
    let late_once = "rmdir lock; if mkdir once; then kill -STOP 2; sleep 0.9; kill -CONT 2; fi";
    let test = scenario(shell, "mkdir lock", late_once);
    let event = r#"--set 'event=[{ at = "400ms", heal = true }]'"#;
    let options = "--set parallel=4 --set retries=0 --out out";
    let outcome = shell.sh(&format!("skewlab run {test} {event} {options}"));
    let outcome = outcome.exits(0).says("may have disturbed 4 trials");
    assert_eq!(outcome.err.matches("failed in its start-up").count(), 3);
    let rows = shell.rows("trials.csv");
    assert_eq!(column(&rows, "trial"), ["1", "2", "3", "4"]);
    assert_eq!(column(&rows, "labs"), ["1"; 4]);
    assert_eq!(column(&rows, "failure"), [""; 4]);
    let kept = shell.sh("grep -l lock out/logs/trial-*.disturbed/setup*");
    assert_eq!(kept.out.lines().count(), 3);
}

fn a_failure_in_an_undisturbed_trial_stands(shell: &Shell) {
    let test = scenario(shell, "", "sleep 0.3; ! mkdir once || exit 7");
    let outcome = shell.sh(&format!("skewlab run {test} --parallel 2 --out out"));
    if outcome.err.contains("while it was distorted") {
        outcome.begin_again();
    }
    outcome.exits(1);
    let mut failed = shell.rows("trials.csv");
    failed.retain(|row| !row.text("failure").is_empty());
    assert_eq!(column(&failed, "labs"), ["2"]);
}

fn a_crash_stands_even_in_a_start_up(shell: &Shell) {
    let test = scenario(shell, "ulimit -c 0; ! mkdir once || kill -SEGV $$", "");
    let outcome = shell.sh(&format!("skewlab run {test} --parallel 2 --out out"));
    outcome.exits(1).says("SIGSEGV");
    let mut failed = shell.rows("trials.csv");
    failed.retain(|row| !row.text("failure").is_empty());
    assert_eq!(column(&failed, "labs"), ["2"]);
}

fn what_a_server_does_while_its_lab_waits_does_not_count(shell: &Shell) {
    // One lab is not ready until the other has long been, and has worked, sent and reported.
    let scenario = r#"trials = 2
        duration = "100ms"
        topology = { hosts = ["a", "b"], links = [{ between = ["a", "b"], delay = "50ms" }] }
        [[process]]
        name = "server"
        host = "a"
        background = true
        ready = { log = "ready" }
        samples = [{ metric = "op_ms", pattern = '^(\d+)' }]
        command = ["sh", "-c", """
            if mkdir first; then
                echo ready; sleep 2; ping -qc 3 -i 0.2 b >pinged
                (ulimit -t 1; while :; do :; done); echo 99; touch said
            else until test -e said; do sleep 0.2; done; sleep 0.3; echo ready; fi
            sleep 600"""]"#;
    shell.write("test.toml", scenario);
    let outcome = shell.sh("skewlab run test.toml --parallel 2 --out out");
    if outcome.err.contains("may have disturbed") {
        outcome.begin_again();
    }
    assert_eq!(column(&shell.rows("metrics.csv"), "phase"), ["warmup"]);
    assert!(shell.read("pinged").contains("3 received"));
    assert_eq!(column(&shell.rows("links.csv"), "packets"), ["0"; 4]);
    let trials = shell.rows("trials.csv");
    assert!(trials.iter().all(|row| row.number("cpu_ms") < 900.0));
}

fn a_signal_to_one_lab_interrupts_the_run(shell: &Shell) {
    let test = scenario(shell, "", "kill 2; sleep 600");
    shell
        .sh(&format!("skewlab run {test} --out out"))
        .exits(130);
}

fn an_interrupted_or_killed_wave_leaves_no_program_and_resumes(shell: &Shell) {
    // Once the folder has a trial, the programs hold a shared lock for good.
    let hold = "if test -e hold && test $(wc -l <out/trials.csv) -gt 1; then
        flock --shared lock sh -c 'touch held; sleep 600'; fi";
    let run = format!(
        "skewlab run {} --out out --resume",
        scenario(shell, "", hold)
    );
    for (signal, status) in [(Signal::SIGKILL, None), (Signal::SIGINT, Some(130))] {
        shell.sh("rm -rf out held; touch hold").exits(0);
        let mut command = shell.command("sh");
        command.args(["-c", &format!("exec {run} --parallel 2")]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let deadline = Instant::now() + Duration::from_secs(120);
        while !shell.path("held").exists() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), status);
        shell.sh("rm hold; flock --wait 60 lock true").exits(0);

        let kept = shell.read("out/trials.csv");
        shell.sh(&format!("{run} --parallel 3")).exits(0);
        assert!(kept.lines().count() > 1 && shell.read("out/trials.csv").starts_with(&kept));
        assert_eq!(column(&trials(shell, "out"), "trial"), ["1", "2", "3", "4"]);
        assert_eq!(shell.values("op_ms").len(), shell.rows("trials.csv").len());
    }
}

fn compare_blames_no_side_for_a_crowd_and_auto_begins_alone(shell: &Shell) {
    let test = scenario(shell, "mkdir lock", "rmdir lock");
    let compare = format!("skewlab compare {test} {NO_GAPS} --set vars.label=x --trials 5");
    let same = shell.sh(&format!(
        "{compare} --head vars.value=7 --parallel 5 --out s"
    ));
    same.exits(0).says("failed in its start-up");
    // One side of a pair got the lock, and ran again only for its partner's sake.
    for side in ["s/base", "s/head"] {
        assert_eq!(column(&trials(shell, side), "labs"), ["1"; 5]);
    }

    shell.write("setup.sh", "");
    shell.write("main.sh", "");
    let slower = shell.sh(&format!(
        "{compare} --head vars.value=70 --parallel auto --out c"
    ));
    slower.exits(1).says("Regression in median op_ms");
    let [base, head] = ["c/base", "c/head"].map(|side| trials(shell, side));
    assert_eq!(column(&base, "labs"), column(&head, "labs"));
    assert_eq!(base[0].text("labs"), "1");
}
