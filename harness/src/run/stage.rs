//! A built lab with its nodes, and the place where a trial's rows go.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use skewlab_node::contract::TrueTime;
use tempfile::TempDir;

use super::Clock;
use super::nodes::Nodes;
use crate::lab::health::Watch;
use crate::lab::{Counters, Lab, Options, Shaper, sandbox};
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
    pub(super) watch: Option<Watch>,
    /// None under `exec`, which records nothing.
    files: Option<&'a mut TrialFiles>,
    logs: PathBuf,
    // It is removed last, when no process is left to write in it.
    scratch: TempDir,
}

impl<'a> Stage<'a> {
    pub fn build(
        plan: &'a Plan,
        shaper: Shaper,
        seed: u64,
        files: Option<&'a mut TrialFiles>,
    ) -> Result<Self> {
        let scratch = tempfile::Builder::new()
            .prefix("trial-")
            .tempdir_in(sandbox::PRIVATE)
            .context("cannot make a scratch folder")?;
        let logs = files
            .as_ref()
            .map_or(scratch.path(), |files| files.logs())
            .to_owned();
        let capture = |&link| {
            let [a, b] = plan
                .network
                .link(link)
                .ends
                .map(|end| plan.network.name(end));
            (link, logs.join(format!("{a}+{b}.pcapng")))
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
            watch: None,
            files,
            logs,
            scratch,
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
        let host = host.map(|host| self.plan.network.name(host).to_owned());
        self.write(&EventRow {
            trial: self.trial,
            at_ms: self.clock.ms(at),
            host,
            event: event.to_owned(),
            detail,
        })
    }

    pub fn logs(&self) -> &Path {
        &self.logs
    }

    /// A folder in memory for one node or process. It lasts for the trial, across restarts.
    pub fn scratch(&self, owner: &str) -> Result<PathBuf> {
        let dir = self.scratch.path().join("scratch").join(owner);
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(dir)
    }

    /// A path for one of the harness's own files, apart from those of the nodes and processes.
    pub(super) fn private_file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub(super) fn watch_process(&self, pid: u32) {
        self.watch.iter().for_each(|watch| watch.add_process(pid));
    }
}
