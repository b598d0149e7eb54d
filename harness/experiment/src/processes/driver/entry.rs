//! What is recorded of processes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use skewlab_lab::runner::{Moment, Stall, Usage};
use skewlab_net::wording::printable;

use super::sample::{OwnTime, Sample, place};
use crate::processes::keys::Process;
use crate::processes::plan::Instance;
use crate::results::rows::{Loss, LostRow, MetricRow, Phase, ProcessRow, StallRow};
use crate::trial::Recorder;

const BAD_SAMPLE: &str = "bad-sample";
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
        is_crash: bool,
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
    pub fn write<'a>(
        self,
        recorder: &mut Recorder,
        instance: impl Fn(usize) -> &'a Instance,
        badly_timed: &mut BTreeSet<usize>,
    ) -> Result<()> {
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
                    let possible =
                        Moment(recorder.built.0.saturating_sub(ROUNDING.as_nanos() as u64))
                            ..=at + ROUNDING;
                    match place((key, text), recorder.clock, possible) {
                        Some(time) => own = Some(time),
                        None if badly_timed.insert(index) => {
                            let label = &instance(index).label;
                            let detail = printable(&format!(
                                "{label}: the {key} {text:.80} of a sample is not a time \
                                 within this trial"
                            ));
                            tracing::warn!(
                                "in trial {}, samples with an unusable timestamp get the \
                                 time at which skewlab reads them. {detail}",
                                recorder.id().0
                            );
                            recorder.write_event(
                                at,
                                Some(instance(index).host),
                                BAD_SAMPLE,
                                detail,
                            )?;
                        }
                        None => {}
                    }
                }
                write_sample(recorder, (index, instance(index)), since, (at, own), sample)
            }
            Self::BadSample { index, at, detail } => {
                recorder.write_event(at, Some(instance(index).host), BAD_SAMPLE, detail)
            }
            Self::Lost {
                index,
                origin,
                at,
                metric,
                samples,
                cause,
            } => {
                let instance = instance(index);
                // It is not known when the overwritten samples were taken.
                let phase = match cause {
                    Loss::Unreadable => phase(recorder, &instance.spec.table, origin, at),
                    Loss::Overwritten => instance.spec.table.setup.then_some(Phase::Setup),
                };
                recorder.write(&LostRow {
                    trial: recorder.id(),
                    host: instance.host_name().to_owned(),
                    process: instance.spec.name.clone(),
                    metric,
                    samples,
                    cause,
                    at_ms: recorder.clock().ms(at),
                    phase,
                })
            }
            Self::Wait { index, wait } => write_wait(recorder, (index, instance(index)), wait),
            Self::Run {
                started,
                row,
                usage,
                is_crash,
            } => {
                recorder.has_crash |= is_crash;
                recorder.add_usage(format!("{}@{}", row.process, row.host), usage);
                let started_ms = recorder.clock().ms(started);
                recorder.write(&ProcessRow { started_ms, ..row })
            }
        }
    }
}

/// The phase at `at` of a process that started at `start`.
fn phase(recorder: &Recorder, table: &Process, start: Moment, at: Moment) -> Option<Phase> {
    if table.warmup.is_some_and(|warmup| at < start + warmup.0) {
        Some(Phase::Warmup)
    } else if table.setup {
        Some(Phase::Setup)
    } else {
        (!recorder.is_warm(recorder.clock().ms(at))).then_some(Phase::Warmup)
    }
}

/// A server that waits holds up its clients. What runs in the foreground holds up only itself.
fn write_wait(
    recorder: &mut Recorder,
    (index, instance): (usize, &Instance),
    wait: Stall,
) -> Result<()> {
    if instance.spec.background {
        recorder.stalls.push(wait);
        return Ok(());
    }
    recorder.samples.add_own_wait(index, wait);
    recorder.write(&StallRow {
        host: Some(instance.host_name().to_owned()),
        process: Some(instance.spec.name.clone()),
        ..StallRow::new(recorder.id(), recorder.clock, &wait)
    })
}

fn write_sample(
    recorder: &mut Recorder,
    (index, instance): (usize, &Instance),
    since: Since,
    (read, own): (Moment, Option<OwnTime>),
    sample: Sample,
) -> Result<()> {
    let at = own.map_or(read, |own| own.at);
    let (table, Since::Origin(start) | Since::Start(start)) = (&instance.spec.table, &since);
    let phase = phase(recorder, table, *start, at);
    match since {
        _ if phase == Some(Phase::Warmup) => {}
        Since::Origin(origin) => {
            let exact = own.filter(|own| !own.is_rounded).map_or(read, |own| own.at);
            let times = (exact, read);
            recorder
                .samples
                .add_stamped(&sample.metric, index, origin, times);
        }
        Since::Start(start) => recorder.samples.add_span(&sample.metric, index, start, at),
    }
    recorder.write(&MetricRow {
        trial: recorder.id(),
        host: instance.host_name().to_owned(),
        process: instance.spec.name.clone(),
        metric: sample.metric,
        value: sample.value,
        at_ms: recorder.clock().ms(at),
        labels: sample.labels,
        phase,
        read_ms: own.map(|_| recorder.clock().ms(read)),
        time_is_rounded: own.map(|own| own.is_rounded),
    })
}
