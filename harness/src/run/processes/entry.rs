//! What is recorded of processes.

use anyhow::Result;
use skewlab_node::contract::TrueTime;

use crate::lab::process::Usage;
use crate::results::rows::{MetricRow, ProcessRow};
use crate::run::Stage;

/// A row whose time cannot be given until the trial has started. `index` names the process.
pub enum Entry {
    Sample {
        index: usize,
        since: Since,
        at: TrueTime,
        metric: String,
        value: f64,
    },
    BadSample {
        index: usize,
        at: TrueTime,
        detail: String,
    },
    Run {
        started: TrueTime,
        row: ProcessRow,
        usage: Usage,
    },
}

/// What is known of when a sample's operation began.
pub enum Since {
    /// Not before this.
    Origin(TrueTime),
    Start(TrueTime),
}

impl Entry {
    pub fn write(self, stage: &mut Stage) -> Result<()> {
        let plan = stage.plan;
        match self {
            Self::Sample {
                index,
                since,
                at,
                metric,
                value,
            } => {
                match since {
                    Since::Origin(origin) => stage.samples.add(&metric, index, origin, at),
                    Since::Start(start) => stage.samples.add_span(&metric, index, start, at),
                }
                let instance = &plan.processes[index];
                let (host, process) = (
                    plan.network.name(instance.host).to_owned(),
                    instance.spec.name.clone(),
                );
                stage.write(&MetricRow {
                    trial: stage.trial,
                    host,
                    process,
                    metric,
                    value,
                    at_ms: stage.clock.ms(at),
                })
            }
            Self::BadSample { index, at, detail } => {
                stage.write_event(at, Some(plan.processes[index].host), "bad-sample", detail)
            }
            Self::Run {
                started,
                row,
                usage,
            } => {
                stage
                    .usage
                    .add(format!("{}@{}", row.process, row.host), usage);
                let started_ms = stage.clock.ms(started);
                stage.write(&ProcessRow { started_ms, ..row })
            }
        }
    }
}
