//! Whether one algorithm beat another where everything else was equal. The rule is the same both ways.

use skewlab_experiment::study::stats::Estimate;
use skewlab_experiment::study::{CellStudy, Study};

use super::factors::ALGORITHM;
use crate::views::measures;
use crate::views::measures::{
    LATENCY_MEDIAN_MS, NEEDED_MESSAGES, REQUESTS_FAILED_PERCENT, VIEW_MESSAGES,
};

pub const BASELINES: [&str; 2] = ["scm", "scm-raw"];

pub const RULE: &str = "Trials are paired by seed. Latencies within 5% or 2 ms tie, and message \
    counts only if equal. A difference is unclear if its 95% interval includes zero, or if the \
    side ahead failed more requests. One pair of trials has no interval, and gives no verdict. \
    All messages are the view messages, the routers' reports and, except under a baseline, the polls and elections.";

// As much as the machine may add to a valid trial.
const TIE_SHARE: f64 = 0.05;
const TIE_MS: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Won,
    Tied,
    Unclear,
    Lost,
    /// Only one pair of trials counts.
    Single,
    /// None does.
    Unmeasured,
}

impl Standing {
    /// With `words` for winning and losing.
    pub fn word(self, words: [&str; 2]) -> &str {
        match self {
            Self::Won => words[0],
            Self::Tied => "tie",
            Self::Unclear => "unclear",
            Self::Lost => words[1],
            Self::Single => "too few trials",
            Self::Unmeasured => "not measured",
        }
    }
}

/// What a contest is about. Less is better.
#[derive(Clone, Copy)]
pub enum Criterion {
    Latency,
    ViewMessages,
    AllMessages,
}

impl Criterion {
    pub const ALL: [Self; 3] = [Self::Latency, Self::ViewMessages, Self::AllMessages];

    fn measure(self) -> &'static str {
        match self {
            Self::Latency => &LATENCY_MEDIAN_MS,
            Self::ViewMessages => &VIEW_MESSAGES,
            Self::AllMessages => &NEEDED_MESSAGES,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Contest<'a> {
    pub challenger: &'a CellStudy,
    pub baseline: &'a CellStudy,
}

impl<'a> Contest<'a> {
    /// One contest for each setting, among `cells`, in which both algorithms ran.
    pub fn all(study: &Study, cells: &[&'a CellStudy], names: [&str; 2]) -> Vec<Self> {
        let settings = study.groups(cells.iter().copied(), &[study.factor(ALGORITHM)]);
        let contest = |setting: Vec<&'a CellStudy>| {
            let [challenger, baseline] = names.map(|name| {
                let mut cells = setting.iter().copied();
                cells.find(|cell| cell.label(&measures::ALGORITHM).as_deref() == Some(name))
            });
            Some(Self {
                challenger: challenger?,
                baseline: baseline?,
            })
        };
        settings.into_iter().filter_map(contest).collect()
    }

    /// The challenger's value less the baseline's.
    pub fn difference(self, criterion: Criterion) -> Option<Estimate> {
        let pairs = self.challenger.pairs(self.baseline, criterion.measure());
        Estimate::of(&Vec::from_iter(
            pairs.iter().map(|(ours, theirs)| ours - theirs),
        ))
    }

    pub fn standing(self, criterion: Criterion) -> Standing {
        let pairs = self.challenger.pairs(self.baseline, criterion.measure());
        let difference = match self.difference(criterion) {
            None => return Standing::Unmeasured,
            Some(Estimate { margin: None, .. }) => return Standing::Single,
            Some(difference) => difference,
        };
        let larger = pairs.iter().map(|(a, b)| a.max(*b)).sum::<f64>() / pairs.len() as f64;
        let tie = match criterion {
            Criterion::Latency => TIE_MS.max(TIE_SHARE * larger),
            Criterion::ViewMessages | Criterion::AllMessages => 0.0,
        };
        let (standing, ahead, behind) = if difference.mean < 0.0 {
            (Standing::Won, self.challenger, self.baseline)
        } else {
            (Standing::Lost, self.baseline, self.challenger)
        };
        if pairs
            .iter()
            .all(|(ours, theirs)| (ours - theirs).abs() <= tie)
        {
            Standing::Tied
        } else if difference.margin >= Some(difference.mean.abs())
            // A request that fails has no latency, and may have cost no message.
            || ahead.mean(&REQUESTS_FAILED_PERCENT) > behind.mean(&REQUESTS_FAILED_PERCENT)
        {
            Standing::Unclear
        } else if difference.mean.abs() <= tie {
            Standing::Tied
        } else {
            standing
        }
    }
}

/// Such as `held at 50%, 100%; failed at 10%`, with `words` for winning and losing.
pub fn in_words(standings: &[(String, Standing)], words: [&str; 2]) -> String {
    let mut sorted = standings.to_vec();
    sorted.sort_by_key(|&(_, standing)| standing);
    let clauses = sorted.chunk_by(|a, b| a.1 == b.1).map(|alike| {
        let places: Vec<_> = alike.iter().map(|(place, _)| place.as_str()).collect();
        match places.join(", ").as_str() {
            "" => alike[0].1.word(words).to_owned(),
            places => format!("{} at {places}", alike[0].1.word(words)),
        }
    });
    clauses.collect::<Vec<_>>().join("; ")
}
