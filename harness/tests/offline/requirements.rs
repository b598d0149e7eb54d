//! Labels, phases, gaps and requirements, in stored results.

use skewlab_experiment::Status;
use skewlab_experiment::aggregate::Aggregate;
use skewlab_experiment::check::Requirements;
use skewlab_experiment::results::rows::{Ending, EventRow, MetricRow, Phase, ProcessRow};
use skewlab_experiment::results::{Folder, Requirement, TrialFiles};

use crate::{REGISTRY, sample};

/// A run from 100 ms to 900 ms, and its samples of `m`: their times, values, labels and phases.
fn client(files: &mut TrialFiles, ending: Ending, samples: &[(f64, f64, &str, Option<Phase>)]) {
    let (trial, host, process) = (files.trial(), String::from("a"), String::from("client"));
    for &(at_ms, value, labels, phase) in samples {
        let (host, process, labels) = (host.clone(), process.clone(), Some(labels.into()));
        let metric = "m".into();
        files
            .write(&MetricRow {
                trial,
                host,
                process,
                metric,
                value,
                at_ms,
                labels,
                phase,
                ..MetricRow::default()
            })
            .unwrap();
    }
    let run = ProcessRow {
        trial,
        host,
        process,
        ending,
        start: 1,
        started_ms: 100.0,
        duration_ms: 800.0,
        exit_status: None,
        signal: None,
        cpu_ms: 0.0,
        peak_memory_bytes: None,
    };
    files.write(&run).unwrap();
}

fn aggregate(ending: Ending, samples: &[(f64, f64, &str, Option<Phase>)]) -> Aggregate {
    let dir = sample::folder(sample::manifest(&[], 1), |_, row, files| {
        row.duration_ms = 2_000.0;
        client(files, ending, samples);
    });
    REGISTRY.aggregate(dir.path()).unwrap()
}

#[test]
fn labels_split_the_statistics_and_early_samples_are_left_out() {
    let samples = [
        (-5.0, 500.0, "op=write v=1", Some(Phase::Setup)),
        (150.0, 900.0, "op=read v=1", Some(Phase::Warmup)),
        (200.0, 1.0, "op=read v=1", None),
        (300.0, 3.0, "op=read v=1", None),
        (700.0, 20.0, "op=write v=1", None),
    ];
    let aggregate = aggregate(Ending::Exited, &samples);
    let of = |measure| aggregate.cells[0].mean(&format!("metric.m.{measure}"));
    let measures = ["mean", "median[op=read]", "samples[op=write]"];
    assert_eq!(measures.map(of), [Some(8.0), Some(2.0), Some(1.0)]);
    let shown = Vec::from_iter(aggregate.shown().map(ToString::to_string));
    assert_eq!(shown, ["m", "m[op=read]", "m[op=write]"]);
    assert_eq!(
        ["longest_gap_ms", "longest_gap_ms[op=read]"].map(of),
        [Some(400.0), Some(600.0)]
    );
}

#[test]
fn a_label_with_a_value_for_each_sample_splits_nothing_and_the_summary_says_so() {
    let labels = Vec::from_iter((0..50).map(|id| format!("id={id}")));
    let aggregate = aggregate(
        Ending::Exited,
        &Vec::from_iter(labels.iter().map(|id| (200.0, 1.0, id.as_str(), None))),
    );
    assert_eq!(aggregate.shown().count(), 1);
    assert!(aggregate.remarks.first().unwrap().contains("label id"));
}

#[test]
fn a_process_that_is_killed_for_good_owes_samples_until_the_trial_ends() {
    let gap = |ending| {
        aggregate(ending, &[(200.0, 1.0, "", None)]).cells[0].mean("metric.m.longest_gap_ms")
    };
    assert_eq!(
        [Ending::Exited, Ending::Killed].map(gap),
        [Some(700.0), Some(1_800.0)]
    );
}

#[test]
fn an_outage_that_outlasts_the_trial_meets_no_limit() {
    let judge = |event: &str, last_ms: f64, below: f64| {
        let mut manifest = sample::manifest(&[], 1);
        manifest.cells[0].requirements.push(Requirement {
            measure: "metric.m.longest_gap_ms".into(),
            below: Some(below),
            ..Requirement::default()
        });
        let dir = sample::folder(manifest, |_, row, files| {
            row.duration_ms = 900.0;
            let samples = [200.0, 300.0, last_ms].map(|at_ms| (at_ms, 1.0, "", None));
            client(files, Ending::Exited, &samples);
            let row = EventRow {
                trial: files.trial(),
                at_ms: 350.0,
                host: None,
                event: event.into(),
                detail: String::new(),
                planned_ms: None,
                missed: None,
            };
            files.write(&row).unwrap();
        });
        let aggregate = REGISTRY.aggregate(dir.path()).unwrap();
        let is_told = aggregate
            .remarks
            .iter()
            .any(|it| it.contains("never resumed"));
        (Requirements::of(&aggregate).status(), is_told)
    };
    assert_eq!(judge("cut", 360.0, 1e3), (Status::Inconclusive, true));
    assert_eq!(judge("cut", 360.0, 500.0), (Status::Failed, true));
    assert_eq!(judge("cut", 850.0, 1e3), (Status::Done, false));
    assert_eq!(judge("mark", 360.0, 1e3), (Status::Done, false));
}

#[test]
fn the_warm_up_after_a_restart_hides_no_outage() {
    let early = Some(Phase::Warmup);
    let samples = [(150.0, early), (200.0, None), (800.0, early), (850.0, None)];
    let aggregate = aggregate(
        Ending::Exited,
        &samples.map(|(at_ms, phase)| (at_ms, 1.0, "", phase)),
    );
    assert_eq!(
        aggregate.cells[0].mean("metric.m.longest_gap_ms"),
        Some(600.0)
    );
}

#[test]
fn a_folder_that_lacks_trials_does_not_pass() {
    let mut manifest = sample::manifest(&[], 2);
    manifest.cells[0].requirements.push(Requirement {
        measure: "cpu_ms".into(),
        below: Some(1.0),
        ..Requirement::default()
    });
    let dir = tempfile::tempdir().unwrap();
    Folder::create(&REGISTRY.layout, dir.path(), manifest).unwrap();
    let aggregate = REGISTRY.aggregate(dir.path()).unwrap();
    assert_eq!(Requirements::of(&aggregate).status(), Status::Inconclusive);
}

#[test]
fn a_requirement_is_met_only_by_a_value_that_every_trial_has() {
    let status = |statistic: &str, (above, below), values: [Option<f64>; 2]| {
        let mut manifest = sample::manifest(&[], 2);
        let measure = format!("metric.m.{statistic}");
        manifest.cells[0].requirements.push(Requirement {
            measure,
            below,
            above,
            every_trial: false,
        });
        let dir = sample::folder(manifest, |_, row, files| {
            row.tail_valid = Some(false);
            values[row.repeat as usize - 1]
                .into_iter()
                .for_each(|value| sample::metric(files, "m", value));
        });
        Requirements::of(&REGISTRY.aggregate(dir.path()).unwrap()).status()
    };
    let both = [Some(4.0), Some(6.0)];
    assert_eq!(status("median", (Some(4.9), Some(5.1)), both), Status::Done);
    assert_eq!(status("median", (None, Some(5.0)), both), Status::Failed);
    assert_eq!(status("median", (Some(5.0), None), both), Status::Failed);
    assert_eq!(
        status("median", (None, Some(9.0)), [Some(4.0), None]),
        Status::Failed
    );
    assert_eq!(status("p99", (None, Some(9.0)), both), Status::Inconclusive);
}
