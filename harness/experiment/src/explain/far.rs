//! Checks a breakdown against trials whose delays are far from the planned ones.
//!
//! Probes show only what small steps do, and "other work" is whatever their shares leave over. That
//! is wrong where paths tie, where a timer absorbs the steps, or where a rate takes over. A right
//! breakdown also predicts the latency with almost no delay, and with much more.

use std::collections::BTreeMap;

use skewlab_net::change::DelayChange;
use skewlab_net::shape::Shape;
use skewlab_net::units::millis;

use crate::breakdown::ms;

/// What the delays may be multiplied by. On each side of 1, the farthest comes first. A program that
/// does not work at one factor is tried at the next.
pub const FACTORS: [f64; 7] = [0.02, 0.5, 16.0, 8.0, 4.0, 2.0, 1.5];

/// One pair of trials can confirm a breakdown. It takes two of three to refute it.
pub const MOST_PAIRS: u32 = 3;

/// A prediction may be off by this many ms or by this part of the latency, besides the noise.
const LEAST_TOLERANCE_MS: f64 = 2.0;
const TOLERANCE: f64 = 0.03;

/// The trials of a cell in which the delays of all probed links are multiplied by one factor.
#[derive(Default)]
pub struct Far {
    pub factor: f64,
    /// Its cell in the folder of probes.
    pub number: u32,
    /// How many repeats have been run.
    pub repeats: u32,
    /// Whether no more are to be run.
    pub is_spent: bool,
    /// By measure: how many ms longer it took in each pair than with the planned delays.
    pub rises: BTreeMap<String, Vec<f64>>,
}

/// A link, one direction of it or a sync, with its crossings and their margin.
pub type Term = (Shape, (f64, f64));

/// What the probes say of one measure.
pub struct Forecast<'a> {
    pub measure: &'a str,
    pub total_ms: f64,
    pub terms: Vec<Term>,
    /// By how many ms the two trials of a pair may differ by chance.
    pub noise: f64,
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    Agrees,
    /// With what was seen.
    Disagrees(String),
    /// A further pair is needed, with the factor at this position.
    Wants(usize),
    /// The measure had no value at any factor of this side. The sentence says so.
    Unchecked(String),
}

impl Forecast<'_> {
    /// The findings with less delay and with more.
    pub fn check(&self, fars: &[Far]) -> [Finding; 2] {
        let delays = self.terms.iter().map(|(shape, _)| millis(shape.delay));
        let longest = delays.fold(0.0, f64::max);
        if longest == 0.0 {
            return [Finding::Agrees, Finding::Agrees];
        }
        // A timer can hide as much delay as the other work lasts, so at least that much is added.
        let parts = self.rise(2.0).0;
        let enough = 1.0 + ((self.total_ms - parts) / parts.max(2.0 * longest)).max(1.0);
        [
            self.check_side(fars, "less", |factor| factor < 1.0),
            self.check_side(fars, "more", |factor| factor > 1.0 && factor < 2.0 * enough),
        ]
    }

    fn check_side(&self, fars: &[Far], side: &str, suits: impl Fn(f64) -> bool) -> Finding {
        for (at, far) in fars.iter().enumerate().filter(|(_, far)| suits(far.factor)) {
            let (rise, margin) = self.rise(far.factor);
            let longer = self.total_ms + rise.max(0.0);
            let allowed = margin + self.noise + LEAST_TOLERANCE_MS.max(TOLERANCE * longer);
            let seen = far.rises.get(self.measure).into_iter().flatten();
            let (near, off): (Vec<f64>, Vec<f64>) =
                seen.partition(|&&seen| (seen - rise).abs() <= allowed);
            if near.len() > off.len() {
                return Finding::Agrees;
            }
            if off.len() > 1 || far.is_spent && !off.is_empty() {
                return Finding::Disagrees(format!(
                    "with the delays multiplied by {} it took {}, but the parts predict {}",
                    far.factor,
                    ms(self.total_ms + off.iter().sum::<f64>() / off.len() as f64),
                    ms(self.total_ms + rise)
                ));
            }
            if !far.is_spent {
                return Finding::Wants(at);
            }
        }
        Finding::Unchecked(format!("no trial with {side} delay gave a value"))
    }

    /// How much longer the measure should take at that factor, and the margin of that.
    fn rise(&self, factor: f64) -> (f64, f64) {
        let add = |all: (f64, f64), (shape, (crossings, margin)): &Term| {
            let more = millis(DelayChange::Times(factor).of(shape)) - millis(shape.delay);
            (all.0 + crossings * more, all.1 + margin * more.abs())
        };
        self.terms.iter().fold((0.0, 0.0), add)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Finding::{Agrees, Disagrees, Unchecked};
    use super::*;

    /// For one link of 20 ms. `latency` is given its delay.
    fn check(
        crossings: (f64, f64),
        mut latency: impl FnMut(f64) -> Option<f64>,
    ) -> ([Finding; 2], Vec<f64>) {
        let shape = Shape::with_delay(Duration::from_millis(20));
        check_terms(vec![(shape, crossings)], |factor| latency(20.0 * factor))
    }

    /// Runs the trials that are wanted. Returns the findings, and the factor of each trial.
    fn check_terms(
        terms: Vec<Term>,
        mut latency: impl FnMut(f64) -> Option<f64>,
    ) -> ([Finding; 2], Vec<f64>) {
        let forecast = Forecast {
            measure: "m",
            total_ms: latency(1.0).unwrap(),
            terms,
            noise: 0.3,
        };
        let mut fars = FACTORS.map(|factor| Far {
            factor,
            ..Far::default()
        });
        let mut run = Vec::new();
        loop {
            let far = match forecast.check(&fars) {
                [Finding::Wants(at), _] | [_, Finding::Wants(at)] => &mut fars[at],
                findings => return (findings, run),
            };
            let rise = latency(far.factor).map(|it| it - forecast.total_ms);
            far.rises.entry("m".into()).or_default().extend(rise);
            far.repeats += 1;
            far.is_spent = rise.is_none() || far.repeats == MOST_PAIRS;
            run.push(far.factor);
        }
    }

    #[test]
    fn a_right_breakdown_costs_two_trials_and_survives_an_outlier() {
        let right = |delay| Some(4.0 * delay + 3.0);
        assert_eq!(
            check((4.0, 0.0), right),
            ([Agrees, Agrees], vec![0.02, 2.0])
        );
        let mut outliers = [0.0, 30.0].into_iter();
        let disturbed = |delay| Some(right(delay)? + outliers.next().unwrap_or(0.0));
        assert_eq!(check((4.0, 0.0), disturbed).0, [Agrees, Agrees]);
    }

    #[test]
    fn a_timer_that_absorbs_the_steps_is_found_even_if_it_lasts_many_round_trips() {
        for tick in [50.0, 90.0, 200.0, 600.0] {
            let ticking = |delay: f64| Some((2.0 * delay / tick).ceil() * tick);
            let (findings, _) = check((0.0, 0.0), ticking);
            assert!(matches!(findings, [Agrees, Disagrees(_)]), "{tick}");
            assert_eq!(check((0.0, 0.0), |_| Some(tick)).0, [Agrees, Agrees]);
        }
    }

    #[test]
    fn ties_that_cancel_are_found() {
        // Both of two shards, which steps count twice, and then the first of two replicas, which
        // steps miss. All links together show two round trips, as the sum of the parts does.
        let [shard, replica] = [5, 30].map(|ms| Shape::with_delay(Duration::from_millis(ms)));
        let terms = [(shard, (2.0, 0.0)), (replica, (0.0, 0.0))].repeat(2);
        let (findings, _) = check_terms(terms, |factor| Some(70.0 * factor + 0.9));
        assert!(matches!(findings, [Disagrees(_), Disagrees(_)]));
    }

    #[test]
    fn a_rate_that_takes_over_is_found() {
        let bulk = |delay: f64| Some((437.5 + 9.7 * delay).max(506.0));
        let seen =
            "with the delays multiplied by 0.02 it took 506.0 ms, but the parts predict 441.4 ms";
        assert_eq!(check((9.7, 0.3), bulk).0[0], Disagrees(seen.into()));
    }

    #[test]
    fn a_program_that_fails_far_away_is_tried_nearer_and_never_passes_unseen() {
        let works_below = |limit| move |delay: f64| (delay < limit).then_some(2.0 * delay);
        assert_eq!(
            check((2.0, 0.0), works_below(35.0)),
            ([Agrees, Agrees], vec![0.02, 2.0, 1.5])
        );
        let (findings, _) = check((2.0, 0.0), works_below(25.0));
        assert!(matches!(findings, [Agrees, Unchecked(_)]));
    }
}
