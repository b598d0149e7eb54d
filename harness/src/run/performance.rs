//! The loop that every lab runs, under `run` and under `exec`.

use std::time::Duration;

use anyhow::{Result, bail};
use skewlab_node::contract::{Fact, Peer, Record, Role, TrueTime};

use super::director::Director;
use super::messages::Messages;
use super::processes::Processes;
use super::workload::{self, LEAD};
use super::{Progress, Stage, Workload};
use crate::exit::ProcessFailed;
use crate::lab::sandbox;
use crate::plan::control::Control;

/// The longest sleep, so that Ctrl-C is heard.
const IDLE: Duration = Duration::from_millis(50);

/// After a record, the harness lets others gather for this long. If each woke it, it would compete
/// for a core with the node that is just answering.
const GATHER: Duration = Duration::from_millis(2);

const READY_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Measure,
    /// No workload runs, and nothing is recorded.
    Explore,
}

pub struct Performance<'a> {
    pub stage: Stage<'a>,
    pub processes: Processes,
    pub workloads: Vec<Box<dyn Workload>>,
    pub messages: Messages,
    pub(super) director: Director,
    purpose: Purpose,
    had_records: bool,
}

impl<'a> Performance<'a> {
    pub fn new(stage: Stage<'a>, purpose: Purpose) -> Result<Self> {
        Ok(Self {
            processes: Processes::new(stage.plan, purpose)?,
            director: Director::new(stage.plan.timeline.of_trial(stage.seed)),
            workloads: Vec::new(),
            messages: Messages::default(),
            stage,
            purpose,
            had_records: false,
        })
    }

    /// Starts the nodes and then the background processes, and waits until all are ready. That
    /// fixes the trial's start. Returns false if it was interrupted.
    pub fn begin(&mut self) -> Result<bool> {
        let plan = self.stage.plan;
        if let Some(control) = &plan.control {
            let mut peers = control.peers().take_while(|_| !sandbox::interrupted());
            peers.try_for_each(|peer| self.stage.start_node(control, peer))?;
            self.await_nodes(control)?;
        }
        self.processes
            .prepare(&self.stage, self.director.pending())?;
        while !sandbox::interrupted()
            && let Progress::Until(next) = self.processes.advance(&mut self.stage)?
        {
            self.sleep(next)?;
        }
        let needs_lead = plan.control.is_some() && self.purpose == Purpose::Measure;
        self.stage.clock.start = TrueTime::now() + if needs_lead { LEAD } else { Duration::ZERO };
        self.processes.begin_trial();
        if self.purpose == Purpose::Measure {
            self.workloads = workload::ALL
                .iter()
                .filter_map(|make| make(&self.stage))
                .collect();
        }
        Ok(!sandbox::interrupted())
    }

    fn await_nodes(&mut self, control: &Control) -> Result<()> {
        let patience = READY_WITHIN + control.timers.t2 * 5;
        let deadline = TrueTime::now() + patience;
        while self.stage.nodes.unready().next().is_some() && !sandbox::interrupted() {
            if TrueTime::now() > deadline {
                let late: Vec<_> = self.stage.nodes.unready().take(8).collect();
                bail!(ProcessFailed(format!(
                    "these nodes were not ready within {} s: {}. Do their links carry traffic?",
                    patience.as_secs(),
                    late.join(", ")
                )));
            }
            self.had_records = true;
            self.sleep(deadline)?;
        }
        Ok(())
    }

    /// Does all that is due, and says when to come again.
    pub fn advance(&mut self) -> Result<Progress> {
        self.pass_on_records()?;
        while let Some(changes) = self
            .director
            .apply_next(&mut self.stage, &mut self.processes)?
        {
            self.pass_on_records()?;
            for workload in &mut self.workloads {
                changes
                    .iter()
                    .try_for_each(|change| workload.on_change(&mut self.stage, change.clone()))?;
                // A burst of slow changes must not hold back the commands that fall due meanwhile.
                workload.advance(&mut self.stage, TrueTime::now())?;
            }
            self.stage.nodes.flush();
        }
        let mut progress = self.director.progress(&self.stage);
        self.stage.has_events_left = progress != Progress::Done;
        for workload in &mut self.workloads {
            progress = progress.and(workload.advance(&mut self.stage, TrueTime::now())?);
        }
        self.stage.nodes.flush();
        Ok(progress.and(self.processes.advance(&mut self.stage)?))
    }

    /// Sleeps until then at the latest, and reads the nodes' records.
    pub fn sleep(&mut self, until: TrueTime) -> Result<()> {
        let longest = IDLE
            .min(self.stage.nodes.flush())
            .min(self.processes.patience());
        let timeout = longest.min(until - TrueTime::now());
        if self.had_records {
            std::thread::sleep(timeout.min(GATHER));
        } else {
            self.stage.nodes.wait(timeout)?;
        }
        self.had_records = self.stage.nodes.read()?;
        Ok(())
    }

    pub fn pass_on_records(&mut self) -> Result<()> {
        let Some(control) = &self.stage.plan.control else {
            return Ok(());
        };
        let records = self.stage.nodes.take_records();
        if self.purpose == Purpose::Explore {
            return Ok(());
        }
        for (peer, record) in records {
            self.messages
                .on_record(&mut self.stage, control, peer, &record)?;
            if self.messages.end.is_none_or(|end| record.at <= end) {
                write_role(&mut self.stage, control, peer, &record)?;
            }
            for workload in &mut self.workloads {
                workload.on_record(&mut self.stage, peer, &record)?;
            }
        }
        Ok(())
    }
}

fn write_role(stage: &mut Stage, control: &Control, peer: Peer, record: &Record) -> Result<()> {
    let name = |peer| stage.plan.network.name(control.host(peer));
    let (event, detail) = match record.fact {
        // Of the start-up, only who won the first election is news.
        Fact::Role { role, .. } if record.at < stage.clock.start && role != Role::Pcn => {
            return Ok(());
        }
        Fact::Role { role, epoch, pcn } => {
            let event = match role {
                Role::Electing => "electing",
                Role::Pcn => "pcn",
                Role::Scn => "scn",
            };
            let under = pcn
                .filter(|_| role == Role::Scn)
                .map(|pcn| format!(" under {}", name(Peer::Cn(pcn))));
            (
                event,
                format!("epoch {}{}", epoch.0, under.unwrap_or_default()),
            )
        }
        Fact::Ownership { router, owned } => (
            if owned { "adopt" } else { "release" },
            name(Peer::Router(router)).to_owned(),
        ),
        _ => return Ok(()),
    };
    stage.write_event(record.at, Some(control.host(peer)), event, detail)
}
