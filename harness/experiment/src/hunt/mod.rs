//! Looks for faults that make a scenario fail, and for the fewest that still do.

mod judge;
mod schedule;
mod trials;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use skewlab_lab::runner;
use skewlab_net::wording::count;

pub use self::judge::Failure;
use self::judge::Verdict;
use self::schedule::{Schedule, Schedules};
pub use self::trials::{FOUND, REPRODUCER};
use self::trials::{Trials, Tried};
use crate::run::Runner;
use crate::shrink::shrink;

/// The result is run so many times. If it fails in fewer than so many, its faults are made longer,
/// and then other failures are looked for.
const REPLAYS: usize = 10;
const RELIABLE: usize = 8;
const MOST_CATCHES: usize = 3;

/// How often a trial without faults is tried before the machine counts as too busy.
const BASELINE_ATTEMPTS: usize = 3;

pub struct Effort {
    /// For the search, and again for the shrinking.
    pub budget: Duration,
    pub schedules: Option<usize>,
}

#[derive(Default)]
pub struct Outcome {
    pub schedules: usize,
    pub decided: usize,
    /// Why the last undecided one was so.
    pub doubt: Option<String>,
    /// How many faults of each kind were made.
    pub faults: BTreeMap<String, usize>,
    pub catch: Option<Catch>,
}

pub struct Catch {
    /// The number of the trial, which is 0 for that without faults.
    pub trial: usize,
    pub failure: Failure,
    pub first_faults: usize,
    /// The faults that are left, in words.
    pub faults: Vec<String>,
    /// Of how many runs of the reproducer, and how many failed.
    pub replays: (usize, usize),
}

/// `dir` exists and is empty.
pub fn run(runner: &Runner, dir: &Path, effort: &Effort) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    match hunt(runner, dir, effort, &mut outcome) {
        Err(error) if outcome.catch.is_some() => tracing::warn!("the hunt ended early: {error:#}"),
        ending => ending?,
    }
    Ok(outcome)
}

fn hunt(runner: &Runner, dir: &Path, effort: &Effort, outcome: &mut Outcome) -> Result<()> {
    let (mut trials, began) = (Trials::new(runner, dir)?, Instant::now());
    let calm = Schedule::calm(runner.experiment.scenario.seed);
    let Some(first) = baseline(&mut trials, &calm)? else {
        return Ok(());
    };
    if first.verdict != Verdict::Passed {
        return take(&mut trials, (calm, first), effort, outcome);
    }
    tracing::info!("It passes without faults.");
    let mut schedules = Schedules::new(&runner.experiment, first.length)?;
    let has_room = |number| {
        began.elapsed() < effort.budget && effort.schedules.is_none_or(|most| number < most)
    };
    for _ in 0..MOST_CATCHES {
        let Some(failed) = search(
            &mut trials,
            &mut schedules,
            &first.faults,
            outcome,
            has_room,
        )?
        else {
            break;
        };
        take(&mut trials, failed, effort, outcome)?;
        if (outcome.catch.as_ref()).is_some_and(|it| it.replays.1 >= RELIABLE) {
            break;
        }
        tracing::info!("That does not fail reliably, so the search goes on.");
    }
    Ok(())
}

/// Shrinks the last trial, and keeps it unless an earlier catch fails again more often.
fn take(
    trials: &mut Trials,
    (schedule, tried): (Schedule, Tried),
    effort: &Effort,
    outcome: &mut Outcome,
) -> Result<()> {
    let (trial, first_faults, mut failure) =
        (outcome.schedules, schedule.faults.len(), tried.failure()?);
    tracing::info!("Trial {trial} failed: {}", failure.headline());
    let keep = |trials: &Trials, failure, schedule: &Schedule, replays| {
        trials.write_reproducer(schedule)?;
        anyhow::Ok(Some(Catch {
            trial,
            failure,
            first_faults,
            faults: schedule.describe(),
            replays,
        }))
    };
    let rival = outcome.catch.as_ref().map(|it| it.replays.1);
    if rival.is_none() {
        // Whatever ends the hunt from now on, this much is kept.
        failure = trials.keep(&tried)?;
        outcome.catch = keep(trials, failure.clone(), &schedule, (0, 0))?;
    }
    let (schedule, replays) = reduce(trials, schedule, &failure, Instant::now() + effort.budget)?;
    match rival {
        Some(rival) if rival >= replays.1 => return Ok(()),
        Some(_) => failure = trials.keep(&tried)?,
        None => {}
    }
    outcome.catch = keep(trials, failure, &schedule, replays)?;
    Ok(())
}

/// Gives none if it was interrupted.
fn baseline(trials: &mut Trials, calm: &Schedule) -> Result<Option<Tried>> {
    let mut doubt = String::new();
    for _ in 0..BASELINE_ATTEMPTS {
        match trials.run(std::slice::from_ref(calm))?.pop() {
            Some(Tried {
                verdict: Verdict::Undecided(why),
                ..
            }) => doubt = why,
            decided => return Ok(decided),
        }
    }
    bail!("the scenario cannot be judged even without faults: {doubt}")
}

/// Gives the first schedule that fails. The scenario's `own` faults are in every trial, and do not count.
fn search(
    trials: &mut Trials,
    schedules: &mut Schedules,
    own: &[String],
    outcome: &mut Outcome,
    has_room: impl Fn(usize) -> bool,
) -> Result<Option<(Schedule, Tried)>> {
    while has_room(outcome.schedules) && !runner::interrupted() {
        let numbers = (outcome.schedules..).take(trials.at_once());
        let batch = numbers.filter(|&it| has_room(it)).map(|_| schedules.draw());
        let batch = batch.collect::<Result<Vec<_>>>()?;
        for (mut tried, schedule) in trials.run(&batch)?.into_iter().zip(batch) {
            for kind in own {
                if let Some(index) = tried.faults.iter().position(|it| it == kind) {
                    tried.faults.remove(index);
                }
            }
            outcome.schedules += 1;
            tracing::info!(
                "Trial {} had {}.",
                outcome.schedules,
                count(tried.faults.len(), "fault")
            );
            for kind in &tried.faults {
                *outcome.faults.entry(kind.clone()).or_default() += 1;
            }
            match &tried.verdict {
                Verdict::Undecided(why) => outcome.doubt = Some(why.clone()),
                Verdict::Passed if tried.faults.is_empty() => {
                    outcome.doubt = Some("its faults hit nothing".into())
                }
                Verdict::Passed => outcome.decided += 1,
                Verdict::Failed(_) => {
                    outcome.decided += 1;
                    return Ok(Some((schedule, tried)));
                }
            }
        }
    }
    Ok(None)
}

/// Gives the shorter schedule, and of how many further runs it failed in how many.
fn reduce(
    trials: &mut Trials,
    mut schedule: Schedule,
    failure: &Failure,
    deadline: Instant,
) -> Result<(Schedule, (usize, usize))> {
    let mut replay = |schedule: &Schedule, runs: usize| {
        let all = trials.run(&vec![schedule.clone(); runs])?;
        let is_same = |it: &&Tried| matches!(&it.verdict, Verdict::Failed(other) if other.kind == failure.kind);
        anyhow::Ok((all.len(), all.iter().filter(is_same).count()))
    };
    tracing::info!("Shrinking {}.", count(schedule.faults.len(), "fault"));
    let is_over = || Instant::now() > deadline || runner::interrupted();
    let mut error = None;
    schedule.faults = shrink(schedule.faults.clone(), |faults| {
        let candidate = Schedule {
            faults: faults.to_vec(),
            ..schedule.clone()
        };
        // Real programs do not repeat exactly, so three failures in four runs will do.
        let mut fails = || match replay(&candidate, 3)?.1 {
            2 => anyhow::Ok(replay(&candidate, 1)?.1 == 1),
            failed => Ok(failed == 3),
        };
        (!is_over())
            .then(&mut fails)?
            .map_err(|it| error = Some(it))
            .ok()
    });
    error.map_or(Ok(()), Err)?;
    tracing::info!("Replaying {}.", count(schedule.faults.len(), "fault"));
    let mut replays = replay(&schedule, REPLAYS)?;
    if replays.1 < RELIABLE
        && !is_over()
        && let Some(longer) = schedule.lengthened()
        && let again = replay(&longer, REPLAYS)?
        && again.1 > replays.1
    {
        (schedule, replays) = (longer, again);
    }
    Ok((schedule, replays))
}
