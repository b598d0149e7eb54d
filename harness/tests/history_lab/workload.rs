//! `[history]` under `skewlab run`.

use std::fs;

use skewlab::results::Results;
use skewlab::results::history_rows::{HistoryRow, Operation};
use skewlab::results::rows::{EventRow, Outcome, Row, TrialRow};
use skewlab_node::protocol::history::names::Topic;
use tempfile::TempDir;

use crate::{event, skewlab, star, text};

/// A busy machine may distort the times, but excuses nothing that these tests assert.
fn run(folder: &TempDir) -> TrialRow {
    let output = skewlab(folder, &["run", "star.toml", "--out", "out"]);
    let said = text(&output.stdout) + &text(&output.stderr);
    assert!(matches!(output.status.code(), Some(0 | 3)), "{said}");
    let trial = rows::<TrialRow>(folder).remove(0);
    assert_eq!(
        (&trial.failure, &trial.violations),
        (&None, &None),
        "{said}"
    );
    assert_eq!(trial.records_lost, Some(0));
    trial
}

fn rows<R: Row>(folder: &TempDir) -> Vec<R> {
    let results = Results::open(&folder.path().join("out")).unwrap();
    results.rows().unwrap().map(Result::unwrap).collect()
}

#[test]
fn nothing_is_lost_when_the_pcn_and_a_sequencer_die_in_mid_write_and_then_all_cns_restart() {
    let head = (u128::from(Topic::named("workload-1").0) * 6).div_ceil(1 << 64) % 6;
    let sequencer = format!("cn{}", head + 1);
    let mut rest = "[history]\ntopics = 3\nrate = \"200/s\"\nduration = \"6s\"\n\
                    block_size = \"16KiB\"\npublishers = 6\nreaders = 2\nreplays = 0\n"
        .to_owned();
    rest += &(event("1s", "kill", "pcn") + &event("1.1s", "kill", &sequencer));
    rest.extend((1..=6).map(|n| event("5s", "restart", &format!("cn{n}"))));
    let folder = star(6, &rest);
    assert_eq!(run(&folder).records_published, Some(1200));

    let events = rows::<EventRow>(&folder);
    let mut sequencers = events
        .iter()
        .filter(|e| e.event == "sequencer" && e.detail == "workload-1");
    assert_eq!(sequencers.next().unwrap().host, Some(sequencer));
    assert!(sequencers.next().is_some());
    let mut publishes = rows::<HistoryRow>(&folder);
    publishes.retain(|row| row.operation == Operation::Publish);
    assert!(publishes.iter().all(|row| row.outcome != Outcome::Timeout));
    assert_eq!(publishes[0].outcome, Outcome::Ok);
    assert_eq!(publishes[1199].outcome, Outcome::Ok);
}

/// The bytes that are copied when cn2 is killed after a workload, and `also` happens.
fn repair_bytes(also: String) -> Option<u64> {
    let table =
        "[history]\nduration = \"0.5s\"\nrate = \"1000/s\"\nblock_size = \"4KiB\"\nreplays = 0\n";
    // Its only purpose is to keep the trial going.
    let last = event("7s", "restart", "r1");
    let kill = event("2s", "kill", "cn2");
    run(&star(6, &format!("{table}{kill}{also}{last}"))).repair_bytes
}

#[test]
fn an_outage_of_one_cn_copies_nothing() {
    assert_eq!(repair_bytes(event("6s", "restart", "cn2")), Some(0));
}

#[test]
fn the_loss_of_two_cns_is_repaired() {
    assert!(repair_bytes(event("2s", "kill", "cn4")) > Some(0));
}

#[test]
fn a_folder_with_a_record_taken_out_fails_its_check() {
    let folder = star(3, "[history]\nduration = \"0.3s\"\nreplays = 3\n");
    let trial = run(&folder);
    assert_eq!(
        (trial.records_acked, trial.replays_failed),
        (Some(60), Some(0))
    );
    // The way to the sequencer or from it to a second replica, and back.
    assert!(trial.publish_median_ms >= Some(4.0));
    assert!(skewlab(&folder, &["check", "out"]).status.success());

    let path = folder.path().join("out/history.csv");
    let all = fs::read_to_string(&path).unwrap();
    let (kept, last) = all.trim_end().rsplit_once('\n').unwrap();
    assert!(last.contains("audit"));
    fs::write(&path, format!("{kept}\n")).unwrap();
    let output = skewlab(&folder, &["check", "out"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stdout).contains("H1"));
}
