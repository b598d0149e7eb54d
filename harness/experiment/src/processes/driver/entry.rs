//! What is recorded of processes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use skewlab_lab::health::Stall;
use skewlab_lab::process::Usage;
use skewlab_lab::trial::Moment;
use skewlab_net::wording::printable;

use super::sample::{OwnTime, Sample, place};
use crate::processes::keys::Process;
use crate::processes::plan::Planned;
use crate::results::rows::{Loss, LostRow, MetricRow, Phase, ProcessRow, StallRow};
use crate::trial::Trial;

const ROUNDING: Duration = Duration::from_secs(1);

/// A row whose time cannot be given until the trial has started. `index` names the process.
pub enum Entry {
    Sample {
        index: usize,
        since: Since,
        /// When it was read.
        at: Moment,
        sample: Sample,
    },
    BadSample {
        index: usize,
        at: Moment,
        detail: String,
    },
    Lost {
        index: usize,
        /// The start of the process's run.
        origin: Moment,
        at: Moment,
        metric: Option<String>,
        samples: u64,
        cause: Loss,
    },
    /// For its output to be read.
    Wait { index: usize, wait: Stall },
    Run {
        started: Moment,
        row: ProcessRow,
        usage: Usage,
    },
}

/// What is known of when a sample's operation began.
pub enum Since {
    /// Not before this.
    Origin(Moment),
    Start(Moment),
}

impl Entry {
    /// `badly_timed` are the processes that have been warned of the time of a sample.
    pub fn write(self, trial: &mut Trial, badly_timed: &mut BTreeSet<usize>) -> Result<()> {
        let plan = trial.plan;
        match self {
            Self::Sample {
                index,
                since,
                at,
                sample,
            } => {
                let mut own = None;
                if let Some((key, text)) = &sample.time {
                    // A program may round its time to the second.
                    let possible = Moment(trial.built.0.saturating_sub(ROUNDING.as_nanos() as u64))
                        ..=at + ROUNDING;
                    match place((key, text), trial.clock, possible) {
                        Some(time) => own = Some(time),
                        None if badly_timed.insert(index) => {
                            let label = &Planned::of(plan).instances[index].label;
                            let detail = printable(&format!(
                                "{label}: the {key} {text:.80} of a sample is no time in this trial"
                            ));
                            tracing::warn!(
                                "in trial {}, such samples get the time at which they are read. {detail}",
                                trial.id.0
                            );
                            Self::BadSample { index, at, detail }.write(trial, badly_timed)?;
                        }
                        None => {}
                    }
                }
                write_sample(trial, index, since, (at, own), sample)
            }
            Self::BadSample { index, at, detail } => trial.write_event(
                at,
                Some(Planned::of(plan).instances[index].host),
                "bad-sample",
                detail,
            ),
            Self::Lost {
                index,
                origin,
                at,
                metric,
                samples,
                cause,
            } => {
                let instance = &Planned::of(plan).instances[index];
                // It is not known when the overwritten samples were taken.
                let phase = match cause {
                    Loss::Unreadable => phase(trial, &instance.spec.table, origin, at),
                    Loss::Overwritten => instance.spec.table.setup.then_some(Phase::Setup),
                };
                trial.write(&LostRow {
                    trial: trial.id,
                    host: plan.network.name(instance.host).to_owned(),
                    process: instance.spec.name.clone(),
                    metric,
                    samples,
                    cause,
                    at_ms: trial.clock.ms(at),
                    phase,
                })
            }
            Self::Wait { index, wait } => write_wait(trial, index, wait),
            Self::Run {
                started,
                row,
                usage,
            } => {
                trial
                    .usage
                    .add(format!("{}@{}", row.process, row.host), usage);
                let started_ms = trial.clock.ms(started);
                trial.write(&ProcessRow { started_ms, ..row })
            }
        }
    }
}

/// The phase at `at` of a process that started at `start`.
fn phase(trial: &Trial, table: &Process, start: Moment, at: Moment) -> Option<Phase> {
    if table.warmup.is_some_and(|warmup| at < start + warmup.0) {
        Some(Phase::Warmup)
    } else if table.setup {
        Some(Phase::Setup)
    } else {
        (!trial.plan.scenario.is_warm(trial.clock.ms(at))).then_some(Phase::Warmup)
    }
}

/// A server that waits holds up its clients. What runs in the foreground holds up only itself.
fn write_wait(trial: &mut Trial, index: usize, wait: Stall) -> Result<()> {
    let instance = &Planned::of(trial.plan).instances[index];
    if instance.spec.background {
        trial.stalls.push(wait);
        return Ok(());
    }
    trial.samples.add_own_wait(index, wait);
    trial.write(&StallRow {
        host: Some(trial.plan.network.name(instance.host).to_owned()),
        process: Some(instance.spec.name.clone()),
        ..StallRow::new(trial.id, trial.clock, &wait)
    })
}

fn write_sample(
    trial: &mut Trial,
    index: usize,
    since: Since,
    (read, own): (Moment, Option<OwnTime>),
    sample: Sample,
) -> Result<()> {
    let (plan, at) = (trial.plan, own.map_or(read, |own| own.at));
    let (instance, at_ms) = (&Planned::of(plan).instances[index], trial.clock.ms(at));
    let (table, Since::Origin(start) | Since::Start(start)) = (&instance.spec.table, &since);
    let phase = phase(trial, table, *start, at);
    match since {
        _ if phase == Some(Phase::Warmup) => {}
        Since::Origin(origin) => {
            let exact = own.filter(|own| !own.is_rounded).map_or(read, |own| own.at);
            let times = (exact, read);
            trial
                .samples
                .add_stamped(&sample.metric, index, origin, times);
        }
        Since::Start(start) => trial.samples.add_span(&sample.metric, index, start, at),
    }
    trial.write(&MetricRow {
        trial: trial.id,
        host: plan.network.name(instance.host).to_owned(),
        process: instance.spec.name.clone(),
        metric: sample.metric,
        value: sample.value,
        at_ms,
        labels: sample.labels,
        phase,
        read_ms: own.map(|_| trial.clock.ms(read)),
        time_is_rounded: own.map(|own| own.is_rounded),
    })
}
