//! The docs, where a machine can follow them.

use crate::shell::{Shell, column, project_file, rows_of};

skewlab_suite::cases![
    the_tutorial_leads_to_an_explained_latency_and_a_requirement
        needs [Program("ping"), Program("python3"), IdleCores],
    a_pytest_suite_makes_its_own_faults needs [Program("pytest")],
    the_published_schema_is_current,
    every_scenario_in_the_docs_is_valid,
];

/// The fenced blocks of a page that are in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(str::to_owned)
        .collect()
}

fn the_tutorial_leads_to_an_explained_latency_and_a_requirement(shell: &Shell) {
    let steps = blocks(&project_file("docs/tutorial.md"), "sh");
    assert!(steps.len() >= 4);
    for step in steps {
        let outcome = shell.sh(&step);
        if step.contains("skewlab explain") {
            // Its steps are small, so a busy machine can leave it unclear.
            assert!([0, 3].contains(&outcome.status), "{outcome:?}");
        } else if step.contains("--set vars.delay=80ms") {
            outcome.measured_and_exits(1);
        } else {
            outcome.measured();
        }
    }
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

fn a_pytest_suite_makes_its_own_faults(shell: &Shell) {
    let page = project_file("docs/live.md");
    shell.write("app.toml", &blocks(&page, "toml")[0]);
    shell.write("test_app.py", &blocks(&page, "python")[0]);
    assert!(
        shell
            .sh(&blocks(&page, "sh")[0])
            .exits(0)
            .out
            .contains("2 passed")
    );
    let events = rows_of(&shell.read("record/events.csv"));
    assert_eq!(column(&events, "event"), ["set", "set", "pause", "resume"]);
}

fn the_published_schema_is_current(shell: &Shell) {
    let is_current =
        shell.skewlab(&["schema"]).exits(0).out == project_file("docs/scenario.schema.json");
    assert!(is_current, "run: skewlab schema >docs/scenario.schema.json");
}

fn every_scenario_in_the_docs_is_valid(shell: &Shell) {
    for page in [
        "README.md",
        "docs/scenarios.md",
        "docs/programs.md",
        "docs/faults.md",
        "docs/history.md",
        "docs/addresses.md",
        "docs/wire.md",
    ] {
        let scenarios = blocks(&project_file(page), "toml");
        assert!(!scenarios.is_empty(), "{page}");
        for scenario in scenarios
            .iter()
            .filter(|block| block.contains("[topology]"))
        {
            shell.write("example.toml", scenario);
            shell.skewlab(&["plan", "example.toml"]).exits(0);
        }
    }
}
