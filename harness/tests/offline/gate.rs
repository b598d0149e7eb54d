use std::time::Duration;

use skewlab_experiment::Status;
use skewlab_experiment::compare::*;
use skewlab_experiment::results::rows::{TrialId, TrialRow};
use skewlab_experiment::results::{Folder, Manifest, TrialFiles};
use skewlab_papers::views::measures::{
    LATENCY_MEDIAN_MS, LATENCY_P99_MS, REQUESTS, REQUESTS_FAILED, VIEW_MESSAGES,
};
use tempfile::TempDir;

use crate::{REGISTRY, sample};

const BUDGET: Budget = Budget {
    trials: 60,
    time: Duration::MAX,
};

pub fn criteria() -> Criteria {
    Criteria {
        threshold: 0.03,
        ..Criteria::default()
    }
}

/// Five trials of 100 ms and 440 messages, as changed by `change`.
pub fn run(change: impl Fn(&mut TrialRow, &mut TrialFiles)) -> TempDir {
    sample::folder(sample::manifest(&[], 5), |_, row, files| {
        sample::views(row, "scvca", 100.0 + f64::from(row.repeat) / 10.0, 440);
        row.set(&REQUESTS, 1000);
        change(row, files);
    })
}

pub fn compare(base: &TempDir, head: &TempDir) -> Comparison {
    stored(&REGISTRY, base.path(), head.path(), &criteria()).unwrap()
}

#[test]
fn one_more_message_is_a_regression_though_far_below_the_threshold() {
    let base = run(|_, _| {});
    assert_eq!(compare(&base, &base).decision(), Decision::Pass);
    let comparison = compare(&base, &run(|row, _| row.set(&VIEW_MESSAGES, 441)));
    assert_eq!(comparison.headline(), "Regression in view messages.");
    let markdown = comparison.render(Format::Markdown).unwrap();
    assert!(markdown.contains("| view messages | 440 | 441 | +1 | exact | regression |"));
    let csv = comparison.render(Format::Csv).unwrap();
    assert!(
        csv.contains(
            "\n,view_messages,5,440,441,1,1,1,absolute,true,regression,,0,view_messages\n"
        )
    );
}

#[test]
fn noisy_tail_holds_up_a_pass_only_while_it_looks_worse() {
    let base = run(|_, _| {});
    let decision = |tails: [f64; 5]| {
        let head = run(|row, _| row.set(&LATENCY_P99_MS, tails[row.repeat as usize - 1]));
        compare(&base, &head).decision()
    };
    assert_eq!(decision([80.0, 130.0, 95.0, 110.0, 100.0]), Decision::Pass);
    assert_eq!(
        decision([105.0, 160.0, 110.0, 140.0, 120.0]),
        Decision::Undecided
    );
    assert_eq!(
        decision([150.0, 155.0, 145.0, 152.0, 148.0]),
        Decision::Regression
    );
}

#[test]
fn distorted_trial_does_not_count() {
    let head = run(|row, _| {
        if row.repeat == 2 {
            row.valid = false;
            row.set(&LATENCY_MEDIAN_MS, 900.0);
        }
    });
    let comparison = compare(&run(|_, _| {}), &head);
    assert_eq!(comparison.decision(), Decision::Pass);
    let text = comparison.render(Format::Table).unwrap();
    assert!(text.starts_with("4 pairs of trials, and 1 distorted trial left out"));
}

#[test]
fn crash_violation_or_failed_requests_in_the_head_are_regressions() {
    let base = run(|_, _| {});
    for head in [
        run(|row, _| row.failure = (row.repeat == 3).then(|| "cn1 crashed".into())),
        run(|row, _| row.violations = (row.repeat == 3).then(|| "C3".into())),
        run(|row, _| row.set(&REQUESTS_FAILED, 1)),
    ] {
        assert_eq!(compare(&base, &head).decision(), Decision::Regression);
        assert_eq!(compare(&head, &base).decision(), Decision::Pass);
    }
}

#[test]
fn direction_of_a_users_metric_can_be_declared() {
    let [fast, slow] =
        [900.0, 800.0].map(|rate| run(|_, files| sample::metric(files, "rate", rate)));
    let fallen = compare(&fast, &slow);
    assert_eq!(fallen.decision(), Decision::Undecided);
    assert!(
        fallen
            .headline()
            .contains("rate fell, and skewlab does not know")
    );
    assert_eq!(compare(&slow, &fast).decision(), Decision::Regression);
    let declared = |name: &str| Criteria {
        higher_is_better: vec![name.into()],
        ..criteria()
    };
    let comparison = stored(&REGISTRY, fast.path(), slow.path(), &declared("rate")).unwrap();
    assert_eq!(comparison.decision(), Decision::Regression);
    assert!(stored(&REGISTRY, fast.path(), slow.path(), &declared("rat")).is_err());
}

#[test]
fn missing_evidence_is_never_a_pass() {
    let reporting = run(|_, files| sample::metric(files, "put_ms", 1.0));
    assert_eq!(
        compare(&reporting, &run(|_, _| {})).decision(),
        Decision::Regression
    );
    let silent = sample::folder(sample::manifest(&[], 5), |_, _, _| {});
    assert_eq!(compare(&silent, &silent).decision(), Decision::Undecided);
    let single = sample::folder(sample::manifest(&[], 1), |_, row, _| {
        sample::views(row, "scm", 1.0, 2)
    });
    assert_eq!(compare(&single, &single).decision(), Decision::Undecided);
}

#[test]
fn stored_results_of_another_shaper_topology_or_sweep_are_refused() {
    let base = run(|_, _| {});
    let refusal = |change: fn(&mut Manifest)| {
        let mut manifest = sample::manifest(&[], 0);
        change(&mut manifest);
        let head = sample::folder(manifest, |_, _, _| {});
        let error = stored(&REGISTRY, base.path(), head.path(), &criteria()).unwrap_err();
        assert_eq!(Status::of(&error), Status::BadInput);
        error.to_string()
    };
    assert!(refusal(|m| m.shaper = "netem".into()).contains("builtin against netem"));
    assert!(refusal(|m| m.cells[0].topology = "other".into()).contains("topology"));
    assert!(refusal(|m| *m = sample::manifest(&[("x", &["1"])], 0)).contains("swept"));
}

/// A measured comparison of at most so many pairs, whose trials `fill` completes.
pub fn measure(
    manifest: Manifest,
    mut fill: impl FnMut(Side, &mut TrialRow, &mut TrialFiles),
) -> Comparison {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut folders = dirs
        .each_ref()
        .map(|dir| Folder::create(&REGISTRY.layout, dir.path(), manifest.clone()).unwrap());
    let mut trial = |side, cell: u32, repeat: u32| {
        let mut row = TrialRow {
            trial: TrialId((cell * 1000 + repeat).into()),
            cell,
            repeat,
            valid: true,
            ..TrialRow::default()
        };
        let folder = &mut folders[side as usize];
        let mut files = folder.begin(row.trial)?;
        fill(side, &mut row, &mut files);
        folder.commit(files, &row)
    };
    let budget = Budget {
        trials: manifest.trials,
        ..BUDGET
    };
    sequential(
        &REGISTRY,
        dirs.each_ref().map(TempDir::path),
        &criteria(),
        budget,
        |trials| {
            for (sides, cell, repeat) in trials {
                sides
                    .into_iter()
                    .try_for_each(|side| trial(side, cell, repeat))?;
            }
            Ok(true)
        },
    )
    .unwrap()
}

#[test]
fn only_undecided_cells_get_more_trials_and_the_order_varies() {
    let mut order = Vec::new();
    let manifest = sample::manifest(&[("x", &["quiet", "noisy"])], 20);
    let comparison = measure(manifest, |side, row, _| {
        order.push((side, row.cell));
        let noisy = row.cell == 2 && row.repeat % 2 == side as u32;
        sample::views(row, "scm", if noisy { 150.0 } else { 100.0 }, 4);
    });
    assert_eq!(comparison.decision(), Decision::Undecided);
    let trials_of = |cell| order.iter().filter(|trial| trial.1 == cell).count();
    assert_eq!([trials_of(1), trials_of(2)], [2 * 14, 2 * 20]);
    for first in [Side::Base, Side::Head] {
        assert!(order.chunks(2).any(|pair| pair[0].0 == first));
    }
}
