use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use tempfile::TempDir;

use super::change::{Verdict, judge};
use super::metric::{Kind, Metric};
use super::schedule::Schedule;
use super::*;
use crate::exit::Status;
use crate::report::sample;
use crate::results::rows::{TrialId, TrialRow};
use crate::results::{Folder, Manifest, TrialFiles};

const BUDGET: Budget = Budget {
    trials: 60,
    time: Duration::MAX,
};

fn criteria() -> Criteria {
    Criteria {
        threshold: 0.03,
        higher_is_better: Vec::new(),
    }
}

/// How often each of pass, undecided and regression ends 1,000 comparisons of one noisy metric.
/// It gets the whole of alpha, which is the hardest case for the error rates.
fn outcomes(slowdown: f64, noise: fn(&mut ChaCha8Rng) -> f64) -> [u32; 3] {
    let metric = Metric {
        title: String::new(),
        measure: String::new(),
        kind: Kind::Amount,
        higher_is_better: false,
    };
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut outcomes = [0; 3];
    for seed in 0..1000 {
        let mut schedule = Schedule::new(BUDGET, seed);
        let (mut base, mut head) = (Vec::new(), Vec::new());
        let decision = loop {
            let mut run = |side, _, _| {
                let value = 100.0 + noise(&mut random);
                match side {
                    Side::Base => base.push(value),
                    Side::Head => head.push(value * (1.0 + slowdown)),
                }
                Ok(true)
            };
            let more = schedule.run_to_next_look(&[1], &mut run).unwrap();
            let pairs: Vec<_> = base.iter().copied().zip(head.iter().copied()).collect();
            let alpha = ALPHA * schedule.share_of_alpha();
            match judge(&pairs, &metric, alpha, 0.03).unwrap().1 {
                Verdict::Worse => break Decision::Regression,
                Verdict::Undecided if more => {}
                Verdict::Undecided => break Decision::Undecided,
                _ => break Decision::Pass,
            }
        };
        outcomes[decision as usize] += 1;
    }
    outcomes
}

fn normal(random: &mut ChaCha8Rng) -> f64 {
    3.0 * random.sample::<f64, _>(StandardNormal)
}

/// Mostly quiet, with one trial in twenty held up by a tenth.
fn spiky(random: &mut ChaCha8Rng) -> f64 {
    normal(random) / 10.0 + if random.random_bool(0.05) { 10.0 } else { 0.0 }
}

#[test]
fn equal_sides_raise_at_most_one_false_alarm_in_forty() {
    for noise in [normal, spiky] {
        let [_, undecided, alarms] = outcomes(0.0, noise);
        assert!(alarms <= 25 && undecided <= 100, "{alarms} {undecided}");
    }
}

#[test]
fn slowdown_at_the_threshold_passes_at_most_once_in_forty() {
    for noise in [normal, spiky] {
        let [passes, ..] = outcomes(0.03, noise);
        assert!(passes <= 25, "{passes}");
    }
}

#[test]
fn slowdown_of_five_percent_is_caught_nineteen_times_in_twenty() {
    for noise in [normal, spiky] {
        let [.., caught] = outcomes(0.05, noise);
        assert!(caught >= 950, "{caught}");
    }
}

/// Five trials of 100 ms and 440 messages, as changed by `change`.
fn run(change: impl Fn(&mut TrialRow, &mut TrialFiles)) -> TempDir {
    sample::folder(sample::manifest(&[], 5), |_, row, files| {
        sample::views(row, "scvca", 100.0 + f64::from(row.repeat) / 10.0, 440);
        change(row, files);
    })
}

fn compare(base: &TempDir, head: &TempDir) -> Comparison {
    stored(base.path(), head.path(), &criteria()).unwrap()
}

#[test]
fn one_more_message_is_a_regression_though_far_below_the_threshold() {
    let base = run(|_, _| {});
    assert_eq!(compare(&base, &base).decision(), Decision::Pass);
    let comparison = compare(&base, &run(|row, _| row.view_messages = Some(441)));
    assert_eq!(comparison.headline(), "Regression in view messages.");
    let markdown = comparison.render(Format::Markdown).unwrap();
    assert!(markdown.contains("| view messages | 440 | 441 | +1 | exact | regression |"));
    let csv = comparison.render(Format::Csv).unwrap();
    assert!(csv.contains("\n,view_messages,5,440,441,1,1,1,absolute,true,regression,\n"));
}

#[test]
fn noisy_tail_holds_up_a_pass_only_while_it_looks_worse() {
    let base = run(|_, _| {});
    let decision = |tails: [f64; 5]| {
        let head = run(|row, _| row.latency_p99_ms = Some(tails[row.repeat as usize - 1]));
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
            (row.valid, row.latency_median_ms) = (false, Some(900.0));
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
        run(|row, _| (row.requests, row.requests_failed) = (Some(1000), Some(1))),
    ] {
        assert_eq!(compare(&base, &head).decision(), Decision::Regression);
        assert_eq!(compare(&head, &base).decision(), Decision::Pass);
    }
}

#[test]
fn direction_of_a_users_metric_can_be_declared() {
    let [fast, slow] =
        [900.0, 800.0].map(|rate| run(|_, files| sample::metric(files, "rate", rate)));
    assert_eq!(compare(&fast, &slow).decision(), Decision::Pass);
    let declared = |name: &str| Criteria {
        higher_is_better: vec![name.into()],
        ..criteria()
    };
    let comparison = stored(fast.path(), slow.path(), &declared("rate")).unwrap();
    assert_eq!(comparison.decision(), Decision::Regression);
    assert!(stored(fast.path(), slow.path(), &declared("rat")).is_err());
}

#[test]
fn missing_evidence_is_never_a_pass() {
    let reporting = run(|_, files| sample::metric(files, "put_ms", 1.0));
    assert_eq!(
        compare(&reporting, &run(|_, _| {})).decision(),
        Decision::Undecided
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
        let error = stored(base.path(), head.path(), &criteria()).unwrap_err();
        assert_eq!(Status::of(&error), Status::BadInput);
        error.to_string()
    };
    assert!(refusal(|m| m.shaper = "netem".into()).contains("builtin against netem"));
    assert!(refusal(|m| m.cells[0].topology = "other".into()).contains("topology"));
    assert!(refusal(|m| *m = sample::manifest(&[("x", &["1"])], 0)).contains("swept"));
}

#[test]
fn only_undecided_cells_get_more_trials_and_the_order_varies() {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let manifest = sample::manifest(&[("x", &["quiet", "noisy"])], 12);
    let mut folders = dirs
        .each_ref()
        .map(|dir| Folder::create(dir.path(), manifest.clone()).unwrap());
    let mut order = Vec::new();
    let trial = |side, cell: u32, repeat: u32| {
        order.push((side, cell));
        let trial = TrialId((cell * 100 + repeat).into());
        let mut row = TrialRow {
            trial,
            cell,
            repeat,
            valid: true,
            ..TrialRow::default()
        };
        let noisy = cell == 2 && repeat % 2 == side as u32;
        sample::views(&mut row, "scm", if noisy { 150.0 } else { 100.0 }, 4);
        let folder = &mut folders[side as usize];
        folder.commit(folder.begin(trial)?, &row)?;
        Ok(true)
    };
    let budget = Budget {
        trials: 12,
        ..BUDGET
    };
    let comparison = sequential(
        dirs.each_ref().map(TempDir::path),
        &criteria(),
        budget,
        trial,
    );
    assert_eq!(comparison.unwrap().decision(), Decision::Undecided);
    let trials_of = |cell| order.iter().filter(|trial| trial.1 == cell).count();
    assert_eq!([trials_of(1), trials_of(2)], [2 * 5, 2 * 12]);
    for first in [Side::Base, Side::Head] {
        assert!(order.chunks(2).any(|pair| pair[0].0 == first));
    }
}
