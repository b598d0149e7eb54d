//! A table of claims, each judged by the paired difference between a value and its control.

use super::standing::{Scale, Standing, TIE_SHARE};
use super::stats::Estimate;
use super::table::{Column, Table};
use super::wording::decimals;

const RULE: &str = "Trials are paired by seed, and the difference is ± its 95% interval. Values \
    within 5% tie, and times within 2 ms too. Otherwise a claim of less has held or failed only if \
    the interval excludes zero. A claim of equality holds if all of the interval is within 5% of \
    the control, and fails if none is.";

/// What is claimed of a value, against its control.
#[derive(Clone, Copy)]
pub enum Claim {
    Less(Scale),
    Equal,
}

pub struct Claims(Table);

impl Claims {
    pub fn new(title: &str) -> Self {
        let words = ["claim", "where"].map(Column::text);
        let numbers = ["pairs", "value", "control", "difference"].map(Column::numeric);
        let columns = [&words[..], &numbers, &[Column::text("verdict")]].concat();
        Self(Table::new(title, columns))
    }

    /// Each pair is a value and its control.
    pub fn add(&mut self, words: &str, place: &str, claim: Claim, pairs: &[(f64, f64)]) {
        let mut row = vec![words.into(), place.into(), pairs.len().to_string()];
        let controls = Vec::from_iter(pairs.iter().map(|pair| pair.1));
        match Estimate::of(&controls).zip(Estimate::of_differences(pairs)) {
            Some((Estimate { mean: control, .. }, difference)) => {
                let (change, decimals) = (difference.mean, decimals(control));
                let margin = difference.margin.map(|it| format!(" ±{it:.decimals$}"));
                row.extend([
                    format!("{:.decimals$}", control + change),
                    format!("{control:.decimals$}"),
                    format!("{change:+.decimals$}{}", margin.unwrap_or_default()),
                    match claim {
                        Claim::Less(scale) => Standing::of(pairs, scale),
                        Claim::Equal => equality(difference, control),
                    }
                    .word(["held", "failed"])
                    .into(),
                ]);
            }
            None => row.extend(["", "", "", "not measured"].map(String::from)),
        }
        self.0.rows.push(row);
    }

    /// `note` says what the values and the controls are.
    pub fn finish(mut self, note: &str) -> Table {
        self.0.notes = vec![note.into(), RULE.into()];
        self.0.drop_empty_columns();
        self.0
    }
}

fn equality(difference: Estimate, control: f64) -> Standing {
    let tie = TIE_SHARE * control.abs();
    match difference.interval() {
        None => Standing::Single,
        Some((low, high)) if -tie <= low && high <= tie => Standing::Won,
        Some((low, high)) if high < -tie || low > tie => Standing::Lost,
        Some(_) => Standing::Unclear,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_follows_the_interval_of_the_pairs_and_not_the_spread_of_the_seeds() {
        let verdicts = |differences: &[f64]| {
            let controls = [50.0, 100.0, 150.0].into_iter().zip(differences);
            let pairs = Vec::from_iter(controls.map(|(control, more)| (control + more, control)));
            let mut claims = Claims::new("");
            claims.add("", "", Claim::Less(Scale::Amount), &pairs);
            claims.add("", "", Claim::Equal, &pairs);
            Vec::from_iter(claims.0.rows.iter().map(|row| row[6].clone()))
        };
        assert_eq!(verdicts(&[-19.0, -20.0, -21.0]), ["held", "failed"]);
        assert_eq!(verdicts(&[19.0, 20.0, 21.0]), ["failed", "failed"]);
        assert_eq!(verdicts(&[-1.0, -1.1, -1.2]), ["tie", "held"]);
        assert_eq!(verdicts(&[-1.0, -20.0, -39.0]), ["unclear"; 2]);
        assert_eq!(verdicts(&[-20.0]), ["too few trials"; 2]);
        assert_eq!(verdicts(&[]), ["not measured"; 2]);
    }
}
