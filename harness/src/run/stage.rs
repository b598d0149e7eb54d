//! A built lab with its nodes, and the place where a trial's rows go.

use std::path::Path;

use anyhow::Result;
use skewlab_node::contract::TrueTime;

use super::Clock;
use super::folders::Folders;
use super::nodes::Nodes;
use super::usage::TotalUsage;
use crate::lab::health::Samples;
use crate::lab::process::Shared;
use crate::lab::{Counters, Lab, Options, Shaper};
use crate::plan::Plan;
use crate::plan::network::HostId;
use crate::results::TrialFiles;
use crate::results::rows::{EventRow, Row, TrialId};

pub struct Stage<'a> {
    pub plan: &'a Plan,
    pub trial: TrialId,
    pub seed: u64,
    /// Provisional until the lab is ready.
    pub clock: Clock,
    pub lab: Lab,
    pub nodes: Nodes,
    /// Whether events are still to come, so that a dead or paused node may yet return.
    pub has_events_left: bool,
    /// When the measurements were taken, for the verdict.
    pub samples: Samples,
    pub(super) usage: TotalUsage,
    /// None under `exec`, which records nothing.
    files: Option<&'a mut TrialFiles>,
    // They go last, when no process is left to write in them.
    pub(super) folders: Folders,
}

impl<'a> Stage<'a> {
    pub fn build(
        plan: &'a Plan,
        shaper: Shaper,
        seed: u64,
        files: Option<&'a mut TrialFiles>,
    ) -> Result<Self> {
        let mut groups = plan.processes.chunk_by(|a, b| a.spec.order == b.spec.order);
        let are_logs_used = groups.any(|group| group[0].knows_logs());
        let folders = Folders::new(files.as_ref().map(|files| files.logs()), are_logs_used)?;
        let capture = |&link| {
            let [a, b] = plan
                .network
                .link(link)
                .ends
                .map(|end| plan.network.name(end));
            (link, folders.logs().join(format!("{a}+{b}.pcapng")))
        };
        let options = Options {
            shaper,
            seed,
            tcp: plan.scenario.tcp.clone(),
            captures: plan
                .captures
                .iter()
                .filter(|_| files.is_some())
                .map(capture)
                .collect(),
            node_binary: plan
                .control
                .as_ref()
                .and_then(|control| control.binary.clone()),
            shared: Shared::if_hidden(&plan.base_dir)
                .into_iter()
                .chain(folders.shared())
                .collect(),
        };
        Ok(Self {
            plan,
            trial: files.as_ref().map_or(TrialId(1), |files| files.trial()),
            seed,
            clock: Clock {
                start: TrueTime::now(),
            },
            lab: Lab::build(&plan.network, &plan.addresses, &options)?,
            nodes: Nodes::new()?,
            has_events_left: true,
            samples: Samples::default(),
            usage: TotalUsage::default(),
            files,
            folders,
        })
    }

    /// Takes the lab down, and gives what crossed each link.
    pub(super) fn strike(self) -> Result<Vec<Counters>> {
        self.lab.finish()
    }

    pub fn write<R: Row>(&mut self, row: &R) -> Result<()> {
        self.files.as_mut().map_or(Ok(()), |files| files.write(row))
    }

    pub fn write_all<R: Row>(&mut self, rows: &[R]) -> Result<()> {
        rows.iter().try_for_each(|row| self.write(row))
    }

    pub fn write_event(
        &mut self,
        at: TrueTime,
        host: Option<HostId>,
        event: &str,
        detail: String,
    ) -> Result<()> {
        self.write(&self.event_row(at, host, event, detail))
    }

    pub(super) fn event_row(
        &self,
        at: TrueTime,
        host: Option<HostId>,
        event: &str,
        detail: String,
    ) -> EventRow {
        let host = host.map(|host| self.plan.network.name(host).to_owned());
        EventRow {
            trial: self.trial,
            at_ms: self.clock.ms(at),
            host,
            event: event.to_owned(),
            detail,
            planned_ms: None,
        }
    }

    /// Tells the verdict when an operation of a workload ran, if it was completed.
    pub fn note_span(&mut self, statistic: &str, began_ms: f64, lasted_ms: Option<f64>) {
        if let Some(lasted_ms) = lasted_ms {
            let [began, ended] = [began_ms, began_ms + lasted_ms].map(|ms| self.clock.time(ms));
            self.samples.add_span(statistic, 0, began, ended);
        }
    }

    pub fn logs(&self) -> &Path {
        self.folders.logs()
    }
}
