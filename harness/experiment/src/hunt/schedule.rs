//! The schedules of faults that a hunt tries.
//!
//! Each trial draws from only some of the kinds and targets. Faults that are always mixed get in each
//! other's way, as when a kill ends the leader that a partition was about to mislead.

use std::time::Duration;

use anyhow::{Result, bail};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use skewlab_net::BadInput;
use skewlab_net::units::{Frequency, Span};

use crate::Experiment;
use crate::plan::Plan;
use crate::run::Runner;
use crate::scenario::tables::faults::{FaultKind, Faults, RandomFaults};
use crate::seeds::random;
use crate::timeline::Timed;

/// By default, faults start between these shares of a trial without any. They are over by the last,
/// which leaves time for a final read.
const WINDOW: [f64; 3] = [0.1, 0.55, 0.85];
const MOST_FAULTS: u32 = 5;
/// The mean length of a fault by default, as a share of that trial.
const LASTING: f64 = 0.15;
/// What a trial multiplies the lengths by.
const STRETCHES: [f64; 4] = [0.25, 1.0, 2.0, 3.0];

/// If so many draws in a row do not fit the scenario, none will.
const DRAWS: usize = 200;

#[derive(Clone)]
pub struct Schedule {
    pub seed: u64,
    pub faults: Vec<Fault>,
    /// No fault is made to last beyond this.
    pub horizon: Duration,
}

#[derive(Clone)]
pub struct Fault {
    from: Duration,
    until: Duration,
    /// The events that make it and undo it.
    events: [Value; 2],
    words: String,
}

pub struct Schedules<'a> {
    experiment: &'a Experiment,
    plan: Plan,
    /// The length of a trial without faults.
    length: Duration,
    kinds: Vec<FaultKind>,
    targets: Vec<Vec<String>>,
    rng: ChaCha8Rng,
}

impl Schedule {
    pub fn calm(seed: u64) -> Self {
        Self {
            seed,
            faults: Vec::new(),
            horizon: Duration::ZERO,
        }
    }

    pub fn events(&self) -> Vec<Value> {
        let timed = self
            .faults
            .iter()
            .flat_map(|it| [it.from, it.until].into_iter().zip(it.events.clone()));
        let mut timed = Vec::from_iter(timed);
        timed.sort_by_key(|it| it.0);
        Vec::from_iter(timed.into_iter().map(|(at, mut event)| {
            event["at"] = Span(at).to_string().into();
            event
        }))
    }

    pub fn describe(&self) -> Vec<String> {
        let line = |it: &Fault| {
            format!(
                "at {}  {}, for {}",
                Span(it.from),
                it.words,
                Span(it.until - it.from)
            )
        };
        self.faults.iter().map(line).collect()
    }

    /// With each fault twice as long, as far as the horizon and the next fault allow.
    pub fn lengthened(&self) -> Option<Self> {
        let (mut longer, mut has_grown) = (self.clone(), false);
        for fault in &mut longer.faults {
            let later = self
                .faults
                .iter()
                .map(|it| it.from)
                .filter(|&from| from > fault.until);
            let until = later
                .fold(self.horizon, Duration::min)
                .min(2 * fault.until - fault.from);
            has_grown |= until > fault.until;
            fault.until = fault.until.max(until);
        }
        has_grown.then_some(longer)
    }
}

impl<'a> Schedules<'a> {
    pub fn new(experiment: &'a Experiment, length: Duration) -> Result<Self> {
        use FaultKind::*;
        let (plan, scenario) = (experiment.plan(0)?, &experiment.scenario);
        let given = scenario.faults.random.as_ref();
        let mut kinds = vec![Kill, Pause, Partition, OneWay, Isolate, Cut, Down];
        let obstacle = match scenario.disk.as_os_str().is_empty() {
            true => Runner::storage_obstacle()?,
            false => Some("the scenario has `disk`".into()),
        };
        match obstacle {
            None => kinds.push(Crash),
            Some(why) if given.is_none_or(|it| it.kinds.is_none()) => {
                tracing::info!("note: no host will crash, because {why}")
            }
            Some(_) => {}
        }
        let (declared, network) = (&plan.timeline.declared, &plan.inputs.network);
        let programs = declared
            .usual_targets()
            .into_iter()
            .map(|id| declared.name(network, id));
        let roles = declared.aliases.iter().map(|it| it.name.clone());
        let mut targets = vec![programs.collect(), roles.collect()];
        targets.retain(|it: &Vec<_>| !it.is_empty());
        Ok(Self {
            kinds: given.and_then(|it| it.kinds.clone()).unwrap_or(kinds),
            targets: given
                .and_then(|it| Some(vec![it.targets.clone()?]))
                .unwrap_or(targets),
            rng: random(scenario.seed, "hunt"),
            experiment,
            plan,
            length,
        })
    }

    pub fn draw(&mut self) -> Result<Schedule> {
        let mut refusal = BadInput("the scenario has nothing that a fault could hit".into());
        for _ in 0..DRAWS {
            let (faults, delay, horizon) = self.vary();
            let keys = json!({ "faults": faults });
            let document = self.experiment.document.rewrite(0, keys)?;
            // Some kinds do not suit some targets, as a partition does not suit a single host.
            let plan = match self.experiment.registry.plan(&document, 0) {
                Ok(plan) => plan,
                Err(why) => {
                    refusal = why;
                    continue;
                }
            };
            let seed = self.rng.random::<u32>().into();
            let drawn = plan.timeline.random_faults(seed).into_iter();
            let faults = drawn
                .map(|pair| self.fault(&pair, delay, horizon))
                .collect();
            return Ok(Schedule {
                seed,
                faults,
                horizon,
            });
        }
        bail!(refusal)
    }

    /// Also gives by how much the faults are put off, and when they must be over.
    fn vary(&mut self) -> (Faults, Duration, Duration) {
        let (given, rng) = (&self.experiment.scenario.faults, &mut self.rng);
        let [first, last, mut horizon] = WINDOW.map(|share| self.length.mul_f64(share));
        let is_given = given.random.is_some() || given.flaps.is_some();
        let stretch = *STRETCHES.choose(rng).unwrap_or(&1.0);
        let duration = (last - first).max(Duration::from_millis(1));
        let usual = RandomFaults {
            rate: Frequency(f64::from(rng.random_range(1..=MOST_FAULTS)) / duration.as_secs_f64()),
            duration: Span(duration),
            lasting: Span(self.length.mul_f64(LASTING)),
            kinds: None,
            targets: None,
        };
        let mut faults = given.clone();
        faults.random = faults.random.or((!is_given).then_some(usual));
        if let Some(random) = &mut faults.random {
            let targets = self.targets.choose(rng).cloned();
            (random.kinds, random.targets) = (
                Some(some_of(&self.kinds, rng)),
                targets.map(|it| some_of(&it, rng)),
            );
            random.lasting = Span(random.lasting.0.mul_f64(stretch));
        }
        if let Some(flaps) = &mut faults.flaps {
            flaps.lasting = Span(flaps.lasting.0.mul_f64(stretch));
        }
        if is_given {
            // Faults are over no later than the scenario's own could be.
            let ends = [
                given.random.as_ref().map(|it| (it.duration, it.lasting)),
                given.flaps.as_ref().map(|it| (it.duration, it.lasting)),
            ];
            let ends = ends
                .into_iter()
                .flatten()
                .map(|(duration, lasting)| duration.0 + lasting.0.mul_f64(1.5));
            horizon = ends.fold(horizon, Duration::max);
        }
        (
            faults,
            if is_given { Duration::ZERO } else { first },
            horizon,
        )
    }

    fn fault(&self, pair: &[Timed; 2], delay: Duration, horizon: Duration) -> Fault {
        let (declared, network) = (&self.plan.timeline.declared, &self.plan.inputs.network);
        let in_ms = |at: Duration| Duration::from_millis(at.as_millis() as u64);
        let (change, from) = (&pair[0].change, in_ms(pair[0].at + delay));
        let subject = match declared.describe(network, change) {
            (Some(host), words) if words.is_empty() => network.name(host).into(),
            (_, words) => words,
        };
        Fault {
            from,
            until: in_ms(horizon.min(pair[1].at + delay)).max(from + Duration::from_millis(1)),
            events: pair.each_ref().map(|it| declared.write(network, it)),
            words: format!("{} {subject}", change.kind().key),
        }
    }
}

/// At least one, and more often few than many.
fn some_of<T: Clone>(all: &[T], rng: &mut ChaCha8Rng) -> Vec<T> {
    let (mut some, most) = (all.to_vec(), rng.random_range(1..=all.len().max(1)));
    some.shuffle(rng);
    some.truncate(rng.random_range(most.div_ceil(2)..=most));
    some
}
