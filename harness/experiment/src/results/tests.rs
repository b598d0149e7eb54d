use std::fs;
use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use serde_json::json;

use super::rows::{EventRow, MetricRow, Row, TrialId, TrialRow};
use super::*;
use crate::Status;

pub(super) fn manifest() -> Manifest {
    Manifest {
        seed: 7,
        trials: 4,
        shaper: "builtin".into(),
        swept: vec!["vars.label".into(), "seed".into()],
        cells: vec![Cell {
            values: vec![json!("=1+1"), json!(3)],
            ..Cell::default()
        }],
        scenario: json!({"views": {"rounds": 10}}),
        ..Manifest::new("sample")
    }
}

pub(super) fn trial_row(number: u64) -> TrialRow {
    TrialRow {
        trial: TrialId(number),
        cell: 1,
        repeat: number as u32,
        attempt: 1,
        valid: true,
        ..TrialRow::default()
    }
}

pub(super) fn event(number: u64) -> EventRow {
    EventRow {
        planned_ms: None,
        missed: None,
        trial: TrialId(number),
        at_ms: -1.234_567,
        host: None,
        event: "kill".into(),
        detail: "=1+1".into(),
    }
}

pub(super) fn add_trial(folder: &mut Folder, number: u64) {
    let mut files = folder.begin(TrialId(number)).unwrap();
    files.write_all(&[event(number), event(number)]).unwrap();
    fs::write(files.logs().join("cn1.log"), "hello").unwrap();
    folder.commit(files, &trial_row(number)).unwrap();
}

pub(super) fn text(dir: &Path, file: &str) -> String {
    fs::read_to_string(dir.join(file)).unwrap()
}

pub(super) fn refusal<T: std::fmt::Debug>(result: anyhow::Result<T>) -> String {
    let error = result.unwrap_err();
    assert_eq!(Status::of(&error), Status::BadInput);
    error.to_string()
}

#[test]
fn formula_is_stored_as_text_and_negative_time_as_a_number() {
    let dir = tempfile::tempdir().unwrap();
    add_trial(
        &mut Folder::create(&Layout::default(), dir.path(), manifest()).unwrap(),
        1,
    );
    let events = text(dir.path(), "events.csv");
    assert_eq!(events.lines().nth(1), Some("1,-1.235,,kill,'=1+1,,"));
    let trials = text(dir.path(), "trials.csv");
    assert!(trials.contains(",vars.label,sweep.seed\n") && trials.ends_with(",'=1+1,3\n"));
    let results = Results::open(&Layout::default(), dir.path()).unwrap();
    assert_eq!(results.trials().unwrap(), [trial_row(1)]);
    let read = results.rows::<EventRow>().unwrap().next().unwrap().unwrap();
    assert_eq!(read.detail, "=1+1");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_reads_back_whole_and_never_starts_a_formula(label in "[-+=@' 1a\t]{0,5}") {
        let stored = as_text(&label);
        prop_assert_eq!(fields::original(&stored), &label);
        let risky = stored.trim_start().starts_with(['=', '+', '-', '@']);
        prop_assert!(!risky || stored.parse::<f64>().is_ok());
    }
}

#[test]
fn base_files_have_headers_before_any_trial() {
    let dir = tempfile::tempdir().unwrap();
    Folder::create(&Layout::default(), dir.path(), manifest()).unwrap();
    for file in ["trials", "links", "events"] {
        let content = text(dir.path(), &format!("{file}.csv"));
        assert!(content.starts_with("trial,") && content.lines().count() == 1);
    }
}

#[test]
fn results_and_strangers_files_are_never_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    add_trial(
        &mut Folder::create(&Layout::default(), dir.path(), manifest()).unwrap(),
        1,
    );
    assert!(
        refusal(Folder::create(&Layout::default(), dir.path(), manifest())).contains("--resume")
    );
    let other = tempfile::tempdir().unwrap();
    fs::write(other.path().join("hosts.csv"), "mine").unwrap();
    assert!(
        refusal(Folder::create(&Layout::default(), other.path(), manifest())).contains("hosts.csv")
    );
    assert_eq!(fs::read_dir(other.path()).unwrap().count(), 1);
}

#[test]
fn second_writer_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let _first = Folder::create(&Layout::default(), dir.path(), manifest()).unwrap();
    assert!(
        refusal(Folder::resume(&Layout::default(), dir.path(), &manifest()))
            .contains("another skewlab")
    );
}

#[test]
fn resume_names_what_differs() {
    let dir = tempfile::tempdir().unwrap();
    Folder::create(&Layout::default(), dir.path(), manifest()).unwrap();
    let refused = |change: fn(&mut Manifest)| {
        let mut changed = manifest();
        change(&mut changed);
        refusal(Folder::resume(&Layout::default(), dir.path(), &changed))
    };
    assert!(refused(|m| m.seed = 8).contains("seed differs (7 against 8)"));
    assert!(refused(|m| m.shaper = "netem".into()).contains("shaper"));
    assert!(refused(|m| m.scenario["views"]["rounds"] = json!(9)).contains("`views.rounds`"));
    assert!(refused(|m| m.binaries = [("node".into(), "0".into())].into()).contains("`node`"));
    assert!(refused(|m| m.shard = "1/2".parse().ok()).contains("shard"));
}

#[test]
fn dropped_trial_leaves_only_its_logs_until_it_is_run_again() {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::create(&Layout::default(), dir.path(), manifest()).unwrap();
    let mut files = folder.begin(TrialId(1)).unwrap();
    files.write(&event(1)).unwrap();
    fs::write(files.logs().join("cn1.log"), "hello").unwrap();
    drop(files);
    assert_eq!(text(dir.path(), "events.csv").lines().count(), 1);
    assert_eq!(text(dir.path(), "logs/trial-1/cn1.log"), "hello");
    drop(folder.begin(TrialId(1)).unwrap());
    assert_eq!(fs::read_dir(dir.path().join(LOGS)).unwrap().count(), 0);
}

#[test]
fn append_torn_by_a_kill_is_hidden_from_readers_and_undone_by_resume() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    add_trial(
        &mut Folder::create(&Layout::default(), dir, manifest()).unwrap(),
        1,
    );
    let before = text(dir, "events.csv");
    let touched = [EventRow::FILE, MetricRow::FILE, TrialRow::FILE];
    journal::begin(dir, touched.into_iter()).unwrap();
    for file in touched {
        let mut options = fs::File::options();
        let mut file = options.append(true).create(true).open(dir.join(file));
        file.as_mut().unwrap().write_all(b"2,0.5").unwrap();
    }
    let results = Results::open(&Layout::default(), dir).unwrap();
    assert_eq!(results.trials().unwrap().len(), 1);
    assert_eq!(results.rows::<EventRow>().unwrap().count(), 2);

    let (mut folder, done) = Folder::resume(&Layout::default(), dir, &manifest()).unwrap();
    assert_eq!(done, [trial_row(1)]);
    assert_eq!(text(dir, "events.csv"), before);
    assert!(!dir.join(MetricRow::FILE).exists());
    assert!(folder.begin(TrialId(1)).is_err());
    add_trial(&mut folder, 2);
    assert_eq!(results.trials().unwrap(), [trial_row(1), trial_row(2)]);
}

#[test]
fn rows_are_fetched_by_trial_in_any_order() {
    let dir = tempfile::tempdir().unwrap();
    let mut folder = Folder::create(&Layout::default(), dir.path(), manifest()).unwrap();
    for number in [3, 1, 2] {
        add_trial(&mut folder, number);
    }
    let results = Results::open(&Layout::default(), dir.path()).unwrap();
    let mut events = results.by_trial::<EventRow>().unwrap();
    for trial in [2, 3, 1, 3].map(TrialId) {
        let rows = events.rows(trial).unwrap();
        assert_eq!(rows.iter().map(Row::trial).collect::<Vec<_>>(), [trial; 2]);
    }
    assert!(events.rows(TrialId(4)).unwrap().is_empty());
}

#[test]
fn every_slot_is_in_exactly_one_shard() {
    let shards = ["1/3", "2/3", "3/3"].map(|text| text.parse::<Shard>().unwrap());
    for slot in 1..20 {
        assert_eq!(shards.iter().filter(|shard| shard.holds(slot)).count(), 1);
    }
    for bad in ["0/3", "4/3", "1/0", "3", "a/b"] {
        assert!(bad.parse::<Shard>().is_err());
    }
}

/// A folder with one shard of the sample's four trials, or with all of them.
fn run_shard(parent: &Path, shard: Option<&str>) -> std::path::PathBuf {
    let dir = parent.join(shard.unwrap_or("whole").replace('/', "-"));
    let shard: Option<Shard> = shard.map(|text| text.parse().unwrap());
    let mut folder = Folder::create(
        &Layout::default(),
        &dir,
        Manifest {
            shard,
            ..manifest()
        },
    )
    .unwrap();
    for slot in (1..=4).filter(|&slot| shard.is_none_or(|shard| shard.holds(slot))) {
        add_trial(&mut folder, slot);
    }
    dir
}

#[test]
fn merged_shards_equal_a_whole_run() {
    let parent = tempfile::tempdir().unwrap();
    let [whole, shards @ ..] =
        [None, Some("2/2"), Some("1/2")].map(|s| run_shard(parent.path(), s));
    let merged = parent.path().join("merged");
    merge(&Layout::default(), &shards, &merged).unwrap();
    for file in [
        "trials.csv",
        "events.csv",
        "links.csv",
        "logs/trial-3/cn1.log",
    ] {
        assert_eq!(text(&merged, file), text(&whole, file));
    }
    assert_eq!(
        Results::open(&Layout::default(), &merged)
            .unwrap()
            .manifest
            .shard,
        None
    );
}

#[test]
fn merge_refuses_overlapping_and_foreign_shards_before_it_writes() {
    let parent = tempfile::tempdir().unwrap();
    let [half, third] = ["1/2", "1/3"].map(|shard| run_shard(parent.path(), Some(shard)));
    let (foreign, out) = (parent.path().join("foreign"), parent.path().join("out"));
    Folder::create(
        &Layout::default(),
        &foreign,
        Manifest {
            seed: 8,
            ..manifest()
        },
    )
    .unwrap();
    assert!(
        refusal(merge(&Layout::default(), &[half.clone(), third], &out))
            .contains("both hold trial 1")
    );
    assert!(refusal(merge(&Layout::default(), &[half, foreign], &out)).contains("seed differs"));
    assert!(!out.exists());
}

#[test]
fn folder_of_a_later_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join(MANIFEST), r#"{"format": 3}"#).unwrap();
    assert!(refusal(Results::open(&Layout::default(), dir.path())).contains("format 3"));
}
