//! The error rates, on seeded comparisons.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::cell::CellComparison;
use super::rarity::Strikes;
use super::schedule::Schedule;
use super::subject::Subject;
use super::*;
use crate::aggregate::Judged;
use crate::results::measure::Kind;

type Draw = fn(&mut ChaCha8Rng) -> f64;

/// How often each of pass, undecided and regression ends comparisons of at most so many pairs.
/// `draw` makes a trial, and `read` gives one of its measures.
pub fn simulate<T>(
    [runs, trials]: [u32; 2],
    subjects: &[Subject],
    draw: impl Fn(Side, &mut ChaCha8Rng) -> T,
    read: impl Fn(&T, &str) -> Judged,
) -> [u32; 3] {
    let criteria = Criteria {
        threshold: 0.03,
        ..Criteria::default()
    };
    let time = std::time::Duration::MAX;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let (mut outcomes, mut pairs) = ([0; 3], Vec::new());
    for seed in 0..runs {
        let mut schedule = Schedule::new(Budget { trials, time }, seed.into());
        let mut sides = [Vec::new(), Vec::new()];
        let cell = loop {
            let mut run = |trials: super::Trials| {
                (trials.flat_map(|pair| pair.0))
                    .for_each(|side| sides[side as usize].push(draw(side, &mut random)));
                Ok(true)
            };
            let more = schedule.run_to_next_look(&[1], &mut run).unwrap();
            let read = |measure: &str| {
                let pairs = sides[0].iter().zip(&sides[1]);
                Vec::from_iter(pairs.map(|(base, head)| [base, head].map(|it| read(it, measure))))
            };
            let cell = CellComparison {
                lines: cell::judge(
                    subjects,
                    read,
                    None,
                    &criteria,
                    schedule.share_of_alpha(),
                    1,
                ),
                pairs: sides[0].len(),
                ..CellComparison::default()
            };
            if !more || !cell.is_open() || cell.decision() == Decision::Regression {
                break cell;
            }
        };
        outcomes[cell.decision() as usize] += 1;
        pairs.push(cell.pairs);
    }
    pairs.sort();
    let [half, most] = [5, 9].map(|tenths| pairs[pairs.len() * tenths / 10]);
    println!(
        "pass, undecided, regression: {outcomes:?}; half by {half} pairs, nine in ten by {most}"
    );
    outcomes
}

/// One noisy median gets the whole of alpha, which is the hardest case for the error rates.
fn outcomes(runs: u32, noise: Draw, head_factor: Draw) -> [u32; 3] {
    let draw = |side, random: &mut _| match side {
        Side::Base => 100.0 + noise(random),
        Side::Head => (100.0 + noise(random)) * head_factor(random),
    };
    let subjects = [Subject::new("", "", Kind::Amount)];
    simulate([runs, 60], &subjects, draw, |&value, _| value.into())
}

pub fn normal(random: &mut ChaCha8Rng) -> f64 {
    3.0 * random.sample::<f64, _>(StandardNormal)
}

/// Mostly quiet, with one trial in twenty held up by a tenth.
fn spiky(random: &mut ChaCha8Rng) -> f64 {
    normal(random) / 10.0 + if random.random_bool(0.05) { 10.0 } else { 0.0 }
}

#[test]
fn equal_sides_raise_at_most_one_false_alarm_in_forty() {
    for noise in [normal, spiky] {
        let [_, undecided, alarms] = outcomes(1000, noise, |_| 1.0);
        assert!(alarms <= 25 && undecided <= 100, "{alarms} {undecided}");
    }
}

#[test]
fn slowdown_at_the_threshold_passes_at_most_once_in_forty() {
    for noise in [normal, spiky] {
        let [passes, ..] = outcomes(1000, noise, |_| 1.03);
        assert!(passes <= 25, "{passes}");
    }
}

#[test]
fn slowdown_of_five_percent_is_caught_nineteen_times_in_twenty() {
    for noise in [normal, spiky] {
        let [.., caught] = outcomes(1000, noise, |_| 1.05);
        assert!(caught >= 950, "{caught}");
    }
}

#[test]
fn head_that_is_twice_as_slow_in_one_trial_of_five_passes_at_most_once_in_twenty() {
    let otherwise_equal: Draw = |random| if random.random_bool(0.2) { 2.0 } else { 1.0 };
    let otherwise_faster: Draw = |random| if random.random_bool(0.2) { 2.0 } else { 0.5 };
    for head in [otherwise_equal, otherwise_faster] {
        let [passes, ..] = outcomes(4000, |random| normal(random) / 10.0, head);
        assert!(passes <= 200, "{passes}");
    }
}

#[test]
fn mishaps_that_hit_both_sides_alike_seldom_reach_the_odds_at_any_look() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let reaches = |_: &u32| {
        let struck = [(); 100].map(|()| [(); 2].map(|()| random.random_bool(0.3)));
        let odds = |pairs| Strikes::count(struck.into_iter().take(pairs)).odds_against_head();
        (1..=100).any(|pairs| odds(pairs) >= 40.0)
    };
    let alarms = (0..2000).filter(reaches).count();
    assert!((1..=50).contains(&alarms), "{alarms}");
}

#[test]
fn many_tails_that_jump_between_two_levels_bring_no_more_false_alarms() {
    let tail = |at: usize| Subject::new("", at.to_string(), Kind::Watched);
    let subjects = Vec::from_iter((0..100).map(tail));
    let draw = |_, random: &mut ChaCha8Rng| random.random::<u128>();
    let read = |bits: &u128, measure: &str| {
        let level = |at: u32| [10.0, 100.0][(bits >> at) as usize & 1];
        measure.parse().ok().map(level).into()
    };
    // Five pairs in a row against the head befall one tail in 1,024, and so one run in ten.
    let [.., alarms] = simulate([120, 7], &subjects, draw, read);
    assert!(alarms <= 3, "{alarms}");
}

#[test]
fn ranges_decide_only_what_holds_at_both_of_their_ends() {
    let (pass, undecided, regression) = ([1, 0, 0], [0, 1, 0], [0, 0, 1]);
    // Each side has the least that its value can be, and what was measured.
    for (floor, base, head, outcome) in [
        (0.0, [4.5, 4.5], [29.0, 40.0], regression),
        (0.0, [4.5, 4.5], [4.0, 29.0], undecided),
        (0.0, [4.0, 29.0], [4.0, 29.0], undecided),
        (0.0, [25.0, 29.0], [25.0, 29.0], pass),
        (20.0, [5.0, 5.0], [15.0, 100.0], undecided),
        (20.0, [30.0, 150.0], [30.0, 150.0], pass),
        (20.0, [30.0, 1000.0], [30.0, 1000.0], undecided),
    ] {
        let subject = Subject {
            floor,
            ..Subject::new("", "", Kind::Watched)
        };
        let read = |&[least, most]: &[f64; 2], _: &str| Judged::Uncertain {
            measured: most,
            least,
            most,
        };
        let draw = |side, _: &mut _| [base, head][side as usize];
        assert_eq!(
            simulate([1, 14], &[subject], draw, read),
            outcome,
            "{base:?} {head:?}"
        );
    }
}
