//! Long sweeps, stored results and the regression gate, as a user runs them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode, Output, Stdio};
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};
use skewlab::results::Results;
use skewlab::results::rows::MetricRow;
use tempfile::TempDir;

const SKEWLAB: &str = env!("CARGO_BIN_EXE_skewlab");

/// Each trial reports `samples` samples of `value`. It waits as long as a file named `hold` exists.
const SCENARIO: &str = r#"
trials = 3
retries = 20
topology.hosts = ["a", "b"]
topology.links = [{ between = ["a", "b"], delay = "1ms" }]
vars = { value = "10", samples = "200", label = "" }

[[process]]
name = "client"
host = "a"
command = ["sh", "report.sh", "{vars.value}", "{vars.samples}"]
"#;

const SWEEP: &str = "[sweep]\n'vars.label' = ['<script>', '=1+1']\n";

const PROGRAM: &str = r#"
test "$1" != crash || exit 7
for i in $(seq "$2"); do echo "{\"metric\": \"put_ms\", \"value\": $1}"; done >>"$SKEWLAB_METRICS"
if test -e hold && test "$(wc -l <out/trials.csv)" -gt 2; then touch held; sleep 600; fi
"#;

fn workplace() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("one.toml"), SCENARIO).unwrap();
    fs::write(dir.path().join("sweep.toml"), [SCENARIO, SWEEP].concat()).unwrap();
    fs::write(dir.path().join("report.sh"), PROGRAM).unwrap();
    dir
}

/// Runs a shell script in which `skewlab` is the binary under test.
fn shell(dir: &TempDir, script: &str) -> Command {
    let binaries = Path::new(SKEWLAB).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(dir)
        .env("PATH", path);
    command.stdin(Stdio::null());
    command
}

#[track_caller]
fn expect(status: i32, dir: &TempDir, script: &str) -> String {
    let Output {
        status: got,
        stdout,
        stderr,
    } = shell(dir, script).output().unwrap();
    let text = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert_eq!(got.code(), Some(status), "{script}\n{text}");
    text
}

/// The first attempts' numbers, cells, repeats and seeds. On the way it checks that every slot ends
/// in one valid trial, and that every trial has its samples once.
#[track_caller]
fn trials(dir: &TempDir, folder: &str) -> BTreeSet<(u64, u32, u32, u64)> {
    let results = Results::open(&dir.path().join(folder)).unwrap();
    let rows = results.trials().unwrap();
    assert_eq!(rows.iter().filter(|row| row.valid).count(), 6);
    let mut samples = results.by_trial::<MetricRow>().unwrap();
    assert!(
        rows.iter()
            .all(|row| samples.rows(row.trial).unwrap().len() == 200)
    );
    assert_eq!(
        results.rows::<MetricRow>().unwrap().count(),
        200 * rows.len()
    );
    let first = rows.iter().filter(|row| row.attempt == 1);
    first
        .map(|row| (row.trial.0, row.cell, row.repeat, row.seed))
        .collect()
}

fn whole_run(dir: &TempDir) -> BTreeSet<(u64, u32, u32, u64)> {
    expect(0, dir, "skewlab run sweep.toml --out whole");
    trials(dir, "whole")
}

fn shards_run_by_gnu_parallel_merge_into_the_whole_run() {
    let dir = workplace();
    expect(
        0,
        &dir,
        "parallel -j 2 skewlab run sweep.toml --shard {}/2 --out shards/{} ::: 1 2",
    );
    expect(0, &dir, "skewlab merge shards/* --out out");
    assert_eq!(trials(&dir, "out"), whole_run(&dir));
    let partial = expect(0, &dir, "skewlab merge shards/1 --out half");
    assert!(
        partial.contains("holds 3 of the 6 planned trials"),
        "{partial}"
    );
    expect(0, &dir, "skewlab run sweep.toml --out half --resume");
    assert_eq!(trials(&dir, "half"), trials(&dir, "whole"));
}

fn killed_run_resumes_with_no_trial_lost_or_doubled() {
    let dir = workplace();
    let script = "touch hold; exec skewlab run sweep.toml --out out 2>/dev/null";
    let mut run = shell(&dir, script).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while !dir.path().join("held").exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    run.kill().unwrap();
    run.wait().unwrap();
    let kept = fs::read_to_string(dir.path().join("out/trials.csv")).unwrap();
    assert_eq!(kept.lines().count(), 3);
    expect(2, &dir, "rm hold; skewlab run sweep.toml --out out");
    expect(
        2,
        &dir,
        "skewlab run sweep.toml --out out --resume --seed 9",
    );
    expect(0, &dir, "skewlab run sweep.toml --out out --resume");
    assert!(
        fs::read_to_string(dir.path().join("out/trials.csv"))
            .unwrap()
            .starts_with(&kept)
    );
    assert_eq!(trials(&dir, "out"), whole_run(&dir));
}

fn run_that_filled_the_disk_resumes_with_no_trial_lost_or_doubled() {
    let dir = workplace();
    let script = "mkdir disk; mount -t tmpfs -o size=72k disk disk
        if skewlab run sweep.toml --out disk/out; then exit 1; fi
        mount -o remount,size=16m disk
        skewlab run sweep.toml --out disk/out --resume; cp -R disk/out out";
    let text = expect(
        0,
        &dir,
        &format!("unshare --map-root-user --mount sh -ec '{script}'"),
    );
    assert!(text.contains("No space left"), "{text}");
    assert_eq!(trials(&dir, "out"), whole_run(&dir));
}

fn pandas_loads_every_csv_with_no_options() {
    let dir = workplace();
    let python = "import glob, pandas
frames = {name: pandas.read_csv(name) for name in glob.glob('out/*.csv')}
trials = frames['out/trials.csv']
assert len(frames) >= 6 and trials.valid.dtype == bool and trials.valid.sum() == 6
assert list(frames['out/summary.csv']['metric.put_ms.median']) == [10, 10]
print(sorted(set(trials['vars.label'])))";
    fs::write(dir.path().join("load.py"), python).unwrap();
    let text = expect(
        0,
        &dir,
        "skewlab run sweep.toml --out out; /usr/bin/python3 load.py",
    );
    assert!(text.contains(r#"["'=1+1", '<script>']"#), "{text}");
}

fn compare_exits_by_its_decision_and_stored_results_agree() {
    let dir = workplace();
    let compare = |status, more: &str| expect(status, &dir, &format!("skewlab compare {more}"));
    assert!(compare(0, "one.toml --head vars.value=10.1").contains("No regression of 3% or more."));
    let slower = compare(
        1,
        "one.toml --base vars.value=10 --head vars.value=11 --out slower",
    );
    assert!(slower.contains("Regression in put_ms"), "{slower}");
    assert!(
        compare(1, "slower/base slower/head --format csv").contains(",10,11,10,10,10,percent,")
    );
    compare(0, "slower/base slower/head --higher-is-better put_ms");
    compare(0, "slower/base slower/head --threshold 20%");
    assert!(compare(1, "one.toml --head vars.value=crash").contains("in the head's trial"));
    assert!(
        compare(3, "one.toml --head vars.samples=0 --trials 2").contains("the head has no value")
    );
    compare(2, "sweep.toml --head vars.label=x");
    compare(2, "one.toml");
    expect(
        0,
        &dir,
        "skewlab run one.toml --trials 1 --set topology.links.0.delay=2ms --out far",
    );
    assert!(compare(2, "slower/base far").contains("the topology differs"));
}

fn kept_folder_of_format_1_is_still_checked_and_reported() {
    let dir = workplace();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/results-1");
    let text = expect(
        0,
        &dir,
        &format!("cp -R '{sample}' out; skewlab check out; skewlab report out"),
    );
    assert!(
        text.contains("2 valid trials under the builtin shaper"),
        "{text}"
    );
    let diagram = fs::read_to_string(dir.path().join("out/figures/space-time.svg")).unwrap();
    let diagram = roxmltree::Document::parse(&diagram).unwrap();
    let texts: Vec<_> = diagram
        .descendants()
        .filter_map(|node| Some(node.text()?.trim()))
        .collect();
    for label in ["cn4", "assign", "inversion", "down r4"] {
        assert!(texts.contains(&label), "{label}: {texts:?}");
    }
}

fn bash_completes_commands() {
    let dir = workplace();
    let script = "source <(skewlab completions bash); COMP_WORDS=(skewlab mer); COMP_CWORD=1
        _skewlab skewlab mer skewlab; echo ${COMPREPLY[*]}";
    assert_eq!(expect(0, &dir, &format!("bash -c '{script}'")), "merge\n");
}

/// A test, and a command that must work for it to run.
macro_rules! needing {
    ($tool:literal, $test:ident) => {{
        let mut probe = Command::new("sh");
        let works = probe
            .args(["-c", $tool])
            .output()
            .is_ok_and(|o| o.status.success());
        let test = || {
            $test();
            Ok(())
        };
        Trial::test(stringify!($test), test).with_ignored_flag(!works)
    }};
}

fn main() -> ExitCode {
    let tests = vec![
        needing!(
            "parallel --version | grep GNU",
            shards_run_by_gnu_parallel_merge_into_the_whole_run
        ),
        needing!("true", killed_run_resumes_with_no_trial_lost_or_doubled),
        needing!(
            "unshare --map-root-user --mount true",
            run_that_filled_the_disk_resumes_with_no_trial_lost_or_doubled
        ),
        needing!(
            "/usr/bin/python3 -c 'import pandas'",
            pandas_loads_every_csv_with_no_options
        ),
        needing!(
            "true",
            compare_exits_by_its_decision_and_stored_results_agree
        ),
        needing!(
            "true",
            kept_folder_of_format_1_is_still_checked_and_reported
        ),
        needing!("bash -c true", bash_completes_commands),
    ];
    libtest_mimic::run(&Arguments::from_args(), tests).exit_code()
}
