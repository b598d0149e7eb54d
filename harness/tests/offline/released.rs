//! Folders of earlier releases. The first has no `written.csv`, and the second has the samples of processes.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use skewlab_experiment::results::merge;
use skewlab_experiment::{Status, check};
use tempfile::TempDir;

use crate::{REGISTRY, finish, summary};

fn edit(dir: &Path, file: &str, change: impl Fn(&str) -> String) {
    let path = dir.join(file);
    fs::write(&path, change(&fs::read_to_string(&path).unwrap())).unwrap();
}

fn refusal<T>(result: anyhow::Result<T>) -> String {
    let error = result.err().expect("the folder is refused");
    assert_eq!(Status::of(&error), Status::BadInput);
    error.to_string()
}

fn line(text: &str, number: usize) -> &str {
    text.split_inclusive('\n').nth(number).unwrap()
}

fn released() -> TempDir {
    copy_of("results-1")
}

fn copy_of(name: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let sample = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples")).join(name);
    for entry in fs::read_dir(sample).unwrap().flatten() {
        fs::copy(entry.path(), dir.path().join(entry.file_name())).unwrap();
    }
    dir
}

#[test]
fn released_folder_is_held_to_the_counts_of_its_trials() {
    for file in ["trials.csv", "requests.csv", "messages.csv"] {
        let damages: [fn(&str) -> String; 3] = [
            |_| String::new(),
            |text| text.trim_end().rsplit_once('\n').unwrap().0.to_owned(),
            |text| text.to_owned() + line(text, 1),
        ];
        for damage in damages {
            let dir = released();
            edit(dir.path(), file, damage);
            assert!(refusal(REGISTRY.results(dir.path())).contains(file));
        }
    }
    for file in [
        "views.csv",
        "leases.csv",
        "carriers.csv",
        "hosts.csv",
        "links.csv",
        "events.csv",
    ] {
        let dir = released();
        fs::remove_file(dir.path().join(file)).unwrap();
        assert!(refusal(REGISTRY.results(dir.path())).contains(file));
    }
}

#[test]
fn doubled_row_does_not_make_up_for_a_lost_one() {
    let dir = released();
    edit(dir.path(), "requests.csv", |text| {
        text.replacen(line(text, 2), line(text, 1), 1)
    });
    assert!(refusal(REGISTRY.results(dir.path())).contains("doubled row in trial 1: request 1"));
}

#[test]
fn violation_that_the_rows_no_longer_show_is_not_acquitted() {
    let dir = released();
    edit(dir.path(), "trials.csv", |text| {
        text.replacen("true,,,,", "true,,,C2,", 1)
    });
    let checked = check::folder(&REGISTRY, &REGISTRY.results(dir.path()).unwrap());
    assert!(refusal(checked.map(drop)).contains("trial 1 violated C2"));
}

#[test]
fn released_folders_pass_their_checks_and_gain_no_later_workload() {
    for name in ["results-1", "results-1-extended"] {
        let dir = copy_of(name);
        let results = REGISTRY.results(dir.path()).unwrap();
        assert!(check::folder(&REGISTRY, &results).unwrap().holds());
        assert!(!summary(dir.path()).unwrap().contains("Operations"));
    }
}

#[test]
fn released_folder_merges_to_the_same_summary() {
    let dir = released();
    let out = dir.path().join("merged");
    merge(&REGISTRY.layout, &[dir.path().into()], &out).unwrap();
    assert_eq!(summary(&out).unwrap(), summary(dir.path()).unwrap());
}

#[test]
fn measure_that_is_no_number_is_named() {
    let dir = released();
    edit(dir.path(), "trials.csv", |text| {
        text.replacen(",scvca,4,", ",scvca,four,", 1)
    });
    assert!(refusal(summary(dir.path())).contains("\"four\" as its cns"));
}

/// The fields of a file's first row that are not empty.
fn first_row(dir: &Path, file: &str) -> HashMap<String, String> {
    let mut csv = csv::Reader::from_path(dir.join(file)).unwrap();
    let mut row: HashMap<_, String> = csv.deserialize().next().unwrap().unwrap();
    row.retain(|_, field| !field.is_empty());
    row
}

#[test]
fn first_releases_tails_are_known() {
    let dir = released();
    finish(dir.path()).unwrap();
    let [trial, cell] = ["trials.csv", "summary.csv"].map(|it| first_row(dir.path(), it));
    for measure in ["latency_median_ms", "latency_p99_ms", "view_messages"] {
        assert_eq!(cell[measure].parse::<f64>(), trial[measure].parse());
    }
}

#[test]
fn second_releases_folder_keeps_every_figure_and_gains_ranges() {
    let dir = copy_of("results-1-extended");
    let before = first_row(dir.path(), "summary.csv");
    assert!(finish(dir.path()).unwrap().contains("Rejected figures"));
    let after = first_row(dir.path(), "summary.csv");
    assert!(before.len() > 30);
    for (name, field) in &before {
        let mark = if name.contains("load_ms") {
            "[setup]"
        } else {
            ""
        };
        assert_eq!(after.get(&format!("{name}{mark}")), Some(field), "{name}");
    }
    assert_eq!(after["metric.rtt_ms.p99_most"], "60.1");
    let aggregate = REGISTRY.aggregate(dir.path()).unwrap();
    assert_eq!(check::Requirements::of(&aggregate).status(), Status::Done);
}
