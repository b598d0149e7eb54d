//! The manual's examples, run as a reader would run them.

use crate::shell::{Outcome, Shell, column, project_file, rows_of};

skewlab_suite::cases![
    the_tutorial_leads_to_an_explained_latency needs [Program("ping"), Program("python3"), IdleCores],
    the_guide_measures_etcd_and_loads_the_samples
        needs [Program("etcd"), Program("curl"), Succeeds("/usr/bin/python3 -c 'import pandas'")],
    the_guide_times_a_failover needs [Program("etcd"), Program("curl"), IdleCores],
    the_guide_catches_a_lost_keep_alive needs [Program("python3"), Program("curl")],
    a_pytest_suite_makes_its_own_faults needs [Program("pytest"), Program("curl")],
    the_guide_imports_a_matrix_a_graph_and_a_trace needs [Program("ping")],
    the_guide_hunts_a_lost_write needs [Program("redis-server"), Program("python3"), Succeeds("test -w /dev/fuse")],
    every_scenario_in_the_docs_is_valid,
];

/// The language and the text of each fenced block.
fn fenced(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.map(|block| block.split_once('\n').unwrap())
}

/// The fenced blocks of a page that are in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let chosen = fenced(page).filter(|block| block.0 == language);
    chosen.map(|block| block.1.to_owned()).collect()
}

/// Saves each block that starts with a file's name, and runs every other `sh` block. Gives their output.
fn follow(shell: &Shell, page: &str) -> Vec<String> {
    let (page, mut outputs) = (project_file(&format!("docs/guide/{page}.md")), Vec::new());
    for (language, text) in fenced(&page) {
        let name = text.lines().next().and_then(|it| it.strip_prefix("# "));
        match (name, language) {
            (Some(name), _) => shell.write(name, text),
            (None, "sh") => outputs.push(step(shell, text).out),
            // The library's own tests run the example in Rust.
            (None, _) => assert!(["text", "rust"].contains(&language), "{text}"),
        }
    }
    outputs
}

fn step(shell: &Shell, script: &str) -> Outcome {
    // The system's Python has the packages that `scripts/test` installs.
    let outcome = shell.sh(&script.replace("python3 analyse", "/usr/bin/python3 analyse"));
    if script.contains("skewlab explain") && outcome.status == 3 {
        // Its steps are small, so a busy machine can leave it unclear.
        return outcome;
    }
    outcome.measured_and_exits(script.ends_with("# exits 1\n").into())
}

fn numbers_after(text: &str, word: &str) -> Vec<f64> {
    let tails = text.split(word).skip(1);
    let number = |tail: &str| tail.split_whitespace().next().unwrap().parse().unwrap();
    tails.map(number).collect()
}

fn the_tutorial_leads_to_an_explained_latency(shell: &Shell) {
    follow(shell, "tutorial");
    let explained = rows_of(&shell.read("fetch-why/explain.csv"));
    assert_eq!(column(&explained, "a"), ["client", ""]);
    let trials = rows_of(&shell.read("fetch-results/trials.csv"));
    let samples = rows_of(&shell.read("fetch-results/metrics.csv"));
    assert_eq!(samples.len(), 5 * trials.len());
    for sample in samples {
        let trial = trials
            .iter()
            .find(|trial| trial.text("trial") == sample.text("trial"))
            .unwrap();
        let one_way: f64 = trial
            .text("vars.delay")
            .trim_end_matches("ms")
            .parse()
            .unwrap();
        assert!(sample.number("value") >= 4.0 * one_way, "{sample:?}");
    }
}

fn the_guide_measures_etcd_and_loads_the_samples(shell: &Shell) {
    let medians = follow(shell, "measure").pop().unwrap();
    for (delay, least) in [(" 5ms", 8.0), (" 20ms", 38.0)] {
        assert!(numbers_after(&medians, delay)[0] >= least, "{medians}");
    }
}

fn the_guide_times_a_failover(shell: &Shell) {
    follow(shell, "failover");
    let events = rows_of(&shell.read("cluster-results/events.csv"));
    assert!(column(&events, "event").ends_with(&["kill", "restart", "partition"]));
    let summary = rows_of(&shell.read("cluster-results/summary.csv"));
    assert!(summary[0].number("metric.errors.total") >= 3.0);
}

fn the_guide_catches_a_lost_keep_alive(shell: &Shell) {
    let outputs = follow(shell, "pull-requests");
    assert!(
        outputs[0].contains("Regression in median get_ms"),
        "{outputs:?}"
    );
    let [met, missed] = ["  met\n", "  MISSED\n"].map(|word| outputs[1].find(word));
    assert!(met.is_some() && met < missed, "{outputs:?}");
}

fn a_pytest_suite_makes_its_own_faults(shell: &Shell) {
    shell.install_python_package();
    shell.sh("rm -r python/tests").exits(0);
    assert!(follow(shell, "tests")[0].contains("2 passed"));
    let events = rows_of(&shell.read("record/events.csv"));
    assert_eq!(column(&events, "event"), ["pause", "resume"]);
}

fn the_guide_imports_a_matrix_a_graph_and_a_trace(shell: &Shell) {
    let outputs = follow(shell, "real-networks");
    let samples = rows_of(&shell.read("results/sites-1/metrics.csv"));
    assert!(samples.len() >= 3 && samples.iter().all(|it| it.number("value") >= 186.0));
    let [backbone, train] = [3, 5].map(|step| numbers_after(&outputs[step], "time="));
    assert!(backbone[0] >= 32.0, "{backbone:?}");
    assert!(train.iter().all(|&ms| ms >= 30.0), "{train:?}");
    assert!(train.iter().any(|&ms| ms >= 120.0), "{train:?}");
}

fn the_guide_hunts_a_lost_write(shell: &Shell) {
    assert!(follow(shell, "hunt")[0].contains("crash db, for"));
    let reproducer = shell.read("found/reproducer.toml");
    shell.write(
        "mended.toml",
        &reproducer.replace(r#""yes""#, r#""yes", "--appendfsync", "always""#),
    );
    let check = "skewlab run mended.toml --set retries=0 --out out
        skewlab check out/logs/trial-1/operations.jsonl --model set";
    shell.sh(check).exits(0);
}

fn every_scenario_in_the_docs_is_valid(shell: &Shell) {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let pages = shell.sh(&format!("cd '{root}'; cat README.md docs/*/*.md"));
    let mut scenarios = blocks(&pages.exits(0).out, "toml");
    // The guide's tests run those that need files, and the reference names files that are not here.
    let needs_files = |it: &str| it.contains("file = ") || it.contains("trace = ");
    scenarios.retain(|it| it.contains("[topology]") && !needs_files(it));
    assert!(scenarios.len() >= 12);
    for scenario in scenarios {
        shell.write("example.toml", &scenario);
        shell.skewlab(&["plan", "example.toml"]).exits(0);
    }
}
