//! Every metric of every cell, and the decision that follows from them.

use anyhow::{Result, bail};

use super::Criteria;
use super::change::{Change, Verdict, judge};
use super::metric::{self, Kind, Metric};
use crate::exit::{BadInput, Status};
use crate::report::study::{CellStudy, Study};
use crate::report::wording::clip;
use crate::results::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Pass,
    Undecided,
    Regression,
}

impl Decision {
    pub fn status(self) -> Status {
        match self {
            Self::Pass => Status::Done,
            Self::Undecided => Status::Inconclusive,
            Self::Regression => Status::Failed,
        }
    }
}

#[derive(Debug)]
pub struct Comparison {
    pub(super) cells: Vec<CellComparison>,
    pub(super) threshold: f64,
    pub(super) notes: Vec<String>,
}

#[derive(Debug)]
pub(super) struct CellComparison {
    number: u32,
    /// The swept values in words.
    pub setting: String,
    pub lines: Vec<Line>,
    pub distorted: usize,
}

#[derive(Debug)]
pub(super) struct Line {
    pub metric: Metric,
    pub pairs: usize,
    /// The means of the base and the head.
    pub means: [Option<f64>; 2],
    pub change: Option<Change>,
    pub verdict: Verdict,
    pub remark: Option<String>,
}

impl Comparison {
    /// `alpha` is shared among the metrics and cells.
    pub(super) fn of(base: &Study, head: &Study, criteria: &Criteria, alpha: f64) -> Result<Self> {
        let mut metrics = metric::all(base, head, criteria)?;
        metrics.retain(|m| [base, head].iter().any(|s| s.measures.contains(&m.measure)));
        let cells = base.manifest().cells.len();
        let tests = metrics.iter().filter(|m| m.kind != Kind::Context).count();
        let alpha = alpha / (tests.max(1) * cells) as f64;
        let absent = CellStudy::default();
        let compare = |number: u32| {
            let [ours, theirs] = [base, head].map(|study| {
                let at = study
                    .cells
                    .binary_search_by_key(&number, |cell| cell.number);
                at.map_or(&absent, |at| &study.cells[at])
            });
            let planned = &head.manifest().cells[number as usize - 1];
            let mut lines: Vec<_> = broken_trials(ours, theirs, planned).into_iter().collect();
            let line = |metric| Line::of(metric, ours, theirs, alpha, criteria.threshold);
            lines.extend(metrics.iter().filter_map(line));
            let (study, named) = if ours.levels.is_empty() {
                (head, theirs)
            } else {
                (base, ours)
            };
            CellComparison {
                number,
                setting: match named.levels.len() == study.factors.len() {
                    true => study.describe(named, &[]),
                    false => format!("cell {number}"),
                },
                lines,
                distorted: ours.distorted.len() + theirs.distorted.len(),
            }
        };
        Ok(Self {
            cells: (1..=cells as u32).map(compare).collect(),
            threshold: criteria.threshold,
            notes: Vec::new(),
        })
    }

    pub fn decision(&self) -> Decision {
        let decisions = self.cells.iter().map(CellComparison::decision);
        decisions.max().unwrap_or(Decision::Undecided)
    }

    /// The cells that more trials could decide.
    pub(super) fn open_cells(&self) -> Vec<u32> {
        let open = |cell: &&CellComparison| cell.decision() == Decision::Undecided;
        self.cells.iter().filter(open).map(|c| c.number).collect()
    }

    /// A cell that has passed gets no more trials, so it keeps the intervals of the look that passed it.
    pub(super) fn keep_passed(&mut self, earlier: Self) {
        for (cell, before) in self.cells.iter_mut().zip(earlier.cells) {
            if before.decision() == Decision::Pass {
                *cell = before;
            }
        }
    }
}

impl CellComparison {
    pub fn decision(&self) -> Decision {
        let decisions = self.lines.iter().filter_map(|line| match line.verdict {
            Verdict::Worse => Some(Decision::Regression),
            Verdict::Undecided => Some(Decision::Undecided),
            Verdict::Fine | Verdict::Better => Some(Decision::Pass),
            Verdict::NoAlarm | Verdict::Shown => None,
        });
        // Where nothing was measured, nothing has passed.
        decisions.max().unwrap_or(Decision::Undecided)
    }
}

impl Line {
    fn of(
        metric: &Metric,
        base: &CellStudy,
        head: &CellStudy,
        alpha: f64,
        threshold: f64,
    ) -> Option<Self> {
        let pairs = base.pairs(head, &metric.measure);
        let mean = |of: fn(&(f64, f64)) -> f64| {
            Some(pairs.iter().map(of).sum::<f64>() / pairs.len() as f64)
        };
        let means = match pairs.is_empty() {
            true => [base, head].map(|cell| cell.mean(&metric.measure)),
            false => [mean(|pair| pair.0), mean(|pair| pair.1)],
        };
        let idle = |mean: &Option<f64>| mean.is_none_or(|mean| mean == 0.0);
        if means == [None, None] || (metric.kind == Kind::Context && means.iter().all(idle)) {
            return None;
        }
        let (change, verdict) = judge(&pairs, metric, alpha, threshold).unzip();
        let (verdict, remark) = match (verdict, means) {
            (Some(verdict), _) => (verdict, None),
            _ if metric.kind == Kind::Context => (Verdict::Shown, None),
            (None, [None, _]) if !base.trials.is_empty() => {
                (Verdict::Shown, Some("only the head has it"))
            }
            (None, [_, None]) => (Verdict::Undecided, Some("the head has no value")),
            (None, _) => (Verdict::Undecided, Some("no pair of trials counts")),
        };
        Some(Self {
            metric: metric.clone(),
            pairs: pairs.len(),
            means,
            change,
            verdict,
            remark: remark.map(String::from),
        })
    }
}

/// A head that crashes or violates a property has regressed, however fast its other trials are.
fn broken_trials(base: &CellStudy, head: &CellStudy, planned: &Cell) -> Option<Line> {
    let [in_base, in_head] = [base, head].map(|cell| {
        let faults = cell.all_trials().filter_map(|trial| {
            let mut violated = trial
                .violations
                .iter()
                .flat_map(|list| list.split_whitespace());
            let unexpected = violated.find(|name| !planned.permits(name));
            let violation = unexpected.map(|name| format!("violated {name}"));
            let fault = trial.failure.clone().or(violation)?;
            Some(format!(
                "trial {}: {}",
                trial.trial.0,
                clip(fault.lines().next()?, 200)
            ))
        });
        faults.collect::<Vec<_>>()
    });
    let (verdict, remark) = match (in_head.first(), in_base.first()) {
        (Some(fault), _) => (Verdict::Worse, format!("the head's {fault}")),
        (None, fault) => (Verdict::Shown, format!("the base's {}", fault?)),
    };
    Some(Line {
        metric: Metric {
            title: "broken trials".into(),
            measure: "trials_broken".into(),
            kind: Kind::Count,
            higher_is_better: false,
        },
        pairs: 0,
        means: [in_base, in_head].map(|faults| Some(faults.len() as f64)),
        change: None,
        verdict,
        remark: Some(remark),
    })
}

/// Stored results compare only if the network was the same.
pub(super) fn refuse_unlike(base: &Study, head: &Study) -> Result<()> {
    let (ours, theirs) = (base.manifest(), head.manifest());
    let cells = || ours.cells.iter().zip(&theirs.cells);
    let why = if ours.shaper != theirs.shaper {
        format!(
            "the shaper differs ({} against {})",
            ours.shaper, theirs.shaper
        )
    } else if !ours.sweeps_like(theirs) {
        "the swept keys, their values or their order differ".into()
    } else if cells().any(|(a, b)| a.topology != b.topology) {
        "the topology differs".into()
    } else {
        return Ok(());
    };
    let [base, head] = [base, head].map(|study| study.results.dir().display());
    bail!(BadInput(format!(
        "cannot compare {base} with {head}: {why}"
    )))
}
