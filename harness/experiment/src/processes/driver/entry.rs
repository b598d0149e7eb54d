//! What is recorded of processes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use skewlab_lab::process::Usage;
use skewlab_lab::trial::Moment;
use skewlab_net::wording::printable;

use super::sample::{Sample, place};
use crate::processes::keys::Process;
use crate::processes::plan::Planned;
use crate::results::rows::{Loss, LostRow, MetricRow, Phase, ProcessRow};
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
                mut at,
                sample,
            } => {
                if let Some((key, text)) = &sample.time {
                    // A program may round its time to the second.
                    let possible = Moment(trial.built.0.saturating_sub(ROUNDING.as_nanos() as u64))
                        ..=at + ROUNDING;
                    match place((key, text), trial.clock, possible) {
                        Some(own) => at = own,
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
                write_sample(trial, index, since, at, sample)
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

fn write_sample(
    trial: &mut Trial,
    index: usize,
    since: Since,
    at: Moment,
    sample: Sample,
) -> Result<()> {
    let plan = trial.plan;
    let (instance, at_ms) = (&Planned::of(plan).instances[index], trial.clock.ms(at));
    let (table, Since::Origin(start) | Since::Start(start)) = (&instance.spec.table, &since);
    let phase = phase(trial, table, *start, at);
    match since {
        _ if phase == Some(Phase::Warmup) => {}
        Since::Origin(origin) => trial.samples.add(&sample.metric, index, origin, at),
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
    })
}
