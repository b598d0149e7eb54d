//! A table of claims, each judged by the paired difference between a value and its control.

use super::stats::Estimate;
use super::table::{Column, Table};
use super::wording::decimals;

/// As much as the machine may add to a valid trial.
const TIE_SHARE: f64 = 0.05;

const RULE: &str = "Trials are paired by seed, and the difference is ± its 95% interval. If all of \
    that is within 5% of the control, the two tie. Otherwise a claim of less has held or failed only \
    if the interval excludes zero. A claim of equality holds by a tie, and fails if none of the \
    interval is within those 5%.";

/// What is claimed of a value, against its control.
#[derive(Clone, Copy)]
pub enum Claim {
    Less,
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
                    verdict(claim, difference, control).into(),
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

fn verdict(claim: Claim, difference: Estimate, control: f64) -> &'static str {
    let Some((low, high)) = difference.interval() else {
        return "too few trials";
    };
    let tie = TIE_SHARE * control.abs();
    let is_tie = -tie <= low && high <= tie;
    match claim {
        Claim::Less if is_tie => "tie",
        Claim::Less if high < 0.0 => "held",
        Claim::Less if low > 0.0 => "failed",
        Claim::Equal if is_tie => "held",
        Claim::Equal if high < -tie || low > tie => "failed",
        Claim::Less | Claim::Equal => "unclear",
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
            claims.add("", "", Claim::Less, &pairs);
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
