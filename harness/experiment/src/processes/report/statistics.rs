//! Reduces a trial's samples to the judged statistics of each series.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use skewlab_lab::runner::MOST_SOURCES;

use super::doubt::Machine;
use super::samples::{Sampled, Samples, Timed, source};
use super::sources::{self, Labelled, Reporters, Source, Span};
use super::survey::{MOST_VALUES, Survey};
use crate::aggregate::stats::Sorted;
use crate::aggregate::{Judged, Metric, Nature, Part, Reduced, Reducer, Statistic};
use crate::results::rows::{EventRow, LostRow, Phase, ProcessRow};
use crate::results::{Requirement, Results};

pub fn reducer(results: &Results) -> Result<Reducer> {
    let mut samples = Samples::open(results)?;
    let (mut runs, mut lost) = (results.by_trial::<ProcessRow>()?, results.by_trial()?);
    let (mut stalls, mut events) = (results.by_trial()?, results.by_trial::<EventRow>()?);
    let mut operations = results.by_trial()?;
    let labelled = sources::labelled(results, &samples.survey)?;
    let manifest = results.manifest.clone();
    Ok(Box::new(move |trial, measured| {
        let cell = &manifest.cells[trial.cell as usize - 1];
        let mut metrics = samples.of(trial.trial)?;
        let mut lost: Vec<LostRow> = lost.rows(trial.trial)?;
        lost.retain(|row| row.phase != Some(Phase::Warmup));
        let runs = runs.rows(trial.trial)?;
        let faults = events
            .rows(trial.trial)?
            .into_iter()
            .filter(EventRow::is_fault);
        let clients = sources::of_operations(&operations.rows(trial.trial)?, trial, cell);
        let reduction = Reduction {
            machine: Machine::new(trial, stalls.rows(trial.trial)?, &runs),
            survey: &samples.survey,
            labelled: &labelled,
            reporters: sources::reporters(&manifest, cell, &samples.survey),
            sources: Vec::from_iter(
                sources::sources(runs, trial, cell)
                    .into_iter()
                    .chain(clients),
            ),
            counted: (cell.warmup_ms.unwrap_or(0.0), trial.duration_ms),
            lost,
            faults: faults.map(|fault| fault.at_ms).collect(),
            requirements: &cell.requirements,
        };
        for name in reduction.reporters.keys() {
            let is_counted = Nature::of(&manifest, name).is_counter && !manifest.is_of_exec;
            if is_counted || !reduction.sources_of(name).is_empty() {
                metrics.entry(Metric::pooled(name)).or_default();
            }
        }
        for (whole, sampled) in &metrics {
            let name = &whole.name;
            for key in samples.survey.too_varied(name) {
                measured.remark(format!(
                    "The label {key} has more than {MOST_VALUES} values, so {name} is not \
                    broken down by that label."
                ));
            }
            let is_early = sampled.left_out(&Part::All).iter().any(|it| it.0 >= 0.0);
            if sampled.parts.is_empty() && is_early {
                measured.remark(format!(
                    "In some trials, every sample of {name} fell in the warm-up."
                ));
            }
            for (series, has_stopped) in
                reduction.series(whole, &Nature::of(&manifest, name), sampled)
            {
                if has_stopped && series.series.part == Part::All {
                    measured.remark(format!("In some trials, the samples of {name} stopped after a fault and never resumed. The real outage is longer than its longest gap."));
                }
                measured.add_series(series);
            }
        }
        Ok(())
    }))
}

/// One trial, with all that its statistics depend on besides the samples.
struct Reduction<'a> {
    machine: Machine<'a>,
    survey: &'a Survey,
    labelled: &'a Labelled,
    reporters: Reporters,
    sources: Vec<Source>,
    /// The trial after its warm-up.
    counted: Span,
    lost: Vec<LostRow>,
    /// When each fault of the trial was made.
    faults: Vec<f64>,
    requirements: &'a [Requirement],
}

impl Reduction<'_> {
    /// The sources that report a metric, and whether each must give a sample.
    fn sources_of(&self, metric: &str) -> Vec<(&Source, bool)> {
        let must = |source: &Source| self.reporters.get(metric)?.get(&source.process).copied();
        let all = self.sources.iter();
        all.filter_map(|it| Some((it, must(it)?))).collect()
    }

    /// The whole of a metric and each of its parts, including those without a sample in this trial.
    /// With each comes whether a fault has stopped its samples for good.
    fn series(&self, whole: &Metric, nature: &Nature, sampled: &Sampled) -> Vec<(Reduced, bool)> {
        let of_trial = !whole.of_setup;
        let mut sources = self.sources_of(&whole.name);
        sources.retain(|_| of_trial);
        let spans = BTreeMap::from_iter(sources.iter().map(|(it, _)| (&it.part, it.span)));
        let joint = (spans.values().copied()).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let is_silent = |source: &Source| sampled.counted(&source.part).is_empty();
        let silent = sources.iter().filter(|&&(it, must)| must && is_silent(it));
        let silent = Vec::from_iter(silent.map(|(it, _)| (it.part.clone(), &it.process, 1)));
        let lost = self.lost(whole);
        let labelled = self.labelled.get(&whole.name).filter(|_| of_trial);

        let mut parts = BTreeSet::from_iter(sampled.parts.keys().chain(spans.keys().copied()));
        parts.extend(labelled.into_iter().flat_map(BTreeMap::keys));
        parts.insert(&Part::All);
        let source_count = parts
            .iter()
            .filter(|it| matches!(it, Part::Source(_)))
            .count();
        let doubts = (!nature.is_counter).then(|| self.machine.doubts(sampled, nature));
        let reduce = |part: &Part| {
            // What a source lacks, its whole lacks too, and so do the labels that its process gives.
            let share = |lacks: &[(Part, &String, u64)]| {
                let concerns = |(source, process, _): &&(Part, &String, u64)| match part {
                    Part::All => true,
                    Part::Source(_) => source == part,
                    Part::Labels(_) => labelled
                        .and_then(|parts| parts.get(part))
                        .is_none_or(|processes| processes.contains(*process)),
                };
                lacks.iter().filter(concerns).map(|it| it.2).sum::<u64>() as f64
            };
            let (lost, silent) = (share(&lost), share(&silent));
            let (span, is_shown) = match part {
                Part::All => (joint, true),
                Part::Labels(text) => (joint, self.survey.splits(&whole.name, text)),
                Part::Source(_) => {
                    let is_empty = !nature.is_counter && sampled.counted(part).is_empty();
                    let stands_out = is_empty || lost + silent > 0.0;
                    let is_shown = source_count > 1 && (source_count <= MOST_SOURCES || stands_out);
                    (spans.get(part).copied(), is_shown)
                }
            };
            let mut statistics = match &doubts {
                None => sums(
                    sampled.counted(part),
                    span.or(of_trial.then_some(self.counted)),
                ),
                Some(doubts) => doubts.judge(sampled, part),
            };
            let series = Metric {
                part: part.clone(),
                ..whole.clone()
            };
            let times = span.map(|span| times(sampled.counted(part), sampled.left_out(part), span));
            let has_gaps = nature.statistics(&series).contains(&Statistic::LongestGap);
            let has_stopped = has_gaps && times.as_ref().is_some_and(|it| self.ends_in_outage(it));
            let mut gap = times.map_or(Judged::Missing, |it| self.machine.longest_gap(&it));
            // The trial's end has cut the outage short, which must not make it meet a limit.
            let measure = series.measure(Statistic::LongestGap);
            if has_stopped && self.requirements.iter().any(|it| it.measure == measure) {
                gap = gap.or_more();
            }
            statistics.extend([
                (
                    Statistic::Count,
                    (sampled.counted(part).len() as f64).into(),
                ),
                (Statistic::LongestGap, gap),
                (Statistic::Lost, lost.into()),
                (Statistic::Silent, silent.into()),
            ]);
            let reduced = Reduced {
                series,
                statistics,
                is_shown,
            };
            (reduced, has_stopped)
        };
        parts.into_iter().map(reduce).collect()
    }

    /// Whether the last gap of `times` is the longest, and a fault came in it or at most as long before.
    fn ends_in_outage(&self, times: &Sorted) -> bool {
        let [.., last, until] = *times.values() else {
            return false;
        };
        let (length, mut gaps) = (until - last, times.values().windows(2));
        let is_its_cause = |at: &f64| (last - length..until).contains(at);
        gaps.all(|gap| gap[1] - gap[0] <= length) && self.faults.iter().any(is_its_cause)
    }

    /// How many samples of a metric each source may have lost. A line that names no metric counts
    /// against every metric of its process, or against all if that process has none.
    fn lost(&self, whole: &Metric) -> Vec<(Part, &String, u64)> {
        let mut sums = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for row in &self.lost {
            let of_source = sums.entry((&row.process, &row.host)).or_default();
            *of_source.entry(row.metric.as_ref()).or_default() += row.samples;
        }
        sums.retain(|(process, _), _| self.survey.is_setup(process) == whole.of_setup);
        let each = sums.into_iter().map(|((process, host), sums)| {
            let reports = |processes: &BTreeMap<_, _>| processes.contains_key(process);
            let may_be_its = self.reporters.get(&whole.name).is_some_and(reports)
                || !self.reporters.values().any(reports);
            let unnamed = sums.get(&None).filter(|_| may_be_its);
            let samples = unnamed
                .into_iter()
                .chain(sums.get(&Some(&whole.name)))
                .sum();
            (source(process, host), process, samples)
        });
        each.collect()
    }
}

fn sums(samples: &[Timed], span: Option<Span>) -> Vec<(Statistic, Judged)> {
    let total = samples.iter().fold(0.0, |sum, sample| sum + sample.1);
    let rate = span.map(|(from, until)| total * 1e3 / (until - from));
    vec![
        (Statistic::Total, total.into()),
        (Statistic::Rate, rate.into()),
    ]
}

/// The times between which the gaps lie. They count from the end of the first warm-up. The samples
/// of later warm-ups end a gap too.
fn times(counted: &[Timed], left_out: &[Timed], (from, until): Span) -> Sorted {
    let at = |sample: &Timed| sample.0;
    let first = counted.iter().map(at).fold(until, f64::min);
    let early = left_out.iter().map(at).filter(|&at| at <= first);
    let from = early.fold(from, f64::max);
    let times = counted.iter().chain(left_out).map(at);
    Sorted::new(times.map(|at| at.clamp(from, until)).chain([from, until]))
}
