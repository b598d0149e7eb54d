//! Starts the nodes, hits them with faults, and passes on what they say.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use skewlab_contract::{Action, CnId, Peer, Record, TrueTime};
use skewlab_experiment::trial::{Applied, Driver, Progress, Recorder, State, Trial, Wake};
use skewlab_experiment::{ProcessFailed, Violation};
use skewlab_lab::runner::{self, Moment};
use skewlab_net::change::{Change, ProgramFault, ProgramId};
use skewlab_net::network::HostId;

use super::client::Client;
use super::clock::{moment, true_time};
use super::control::Control;
use super::keys::PCN;
use super::messages::Messages;
use super::nodes::{NodeState, Nodes};
use super::plan::STEP;
use super::roles::write_role;

/// How far ahead of its instant a command is sent, so that the harness's own delays are no part of
/// any latency.
pub const LEAD: Duration = Duration::from_millis(20);

/// After a record, the harness lets others gather for this long. If each woke it, it would compete
/// for a core with the node that is just answering.
const GATHER: Duration = Duration::from_millis(2);

const READY_WITHIN: Duration = Duration::from_secs(30);

type Clients<'a> = Vec<Box<dyn Client + 'a>>;

enum News {
    Record(Peer, Record),
    Fault(Peer, ProgramFault, TrueTime),
}

pub struct Cluster<'a> {
    control: &'a Control,
    pub nodes: Nodes,
    /// It is called once the trial's start is known.
    make_clients: Box<dyn Fn(&Trial) -> Clients<'a> + 'a>,
    clients: Clients<'a>,
    messages: Messages,
    /// In order. It waits here until the trial's start is known.
    unpassed: Vec<News>,
    /// How much of that `messages` has seen.
    joined: usize,
    had_records: bool,
    started: Moment,
}

impl<'a> Cluster<'a> {
    pub fn new(
        control: &'a Control,
        make_clients: impl Fn(&Trial) -> Clients<'a> + 'a,
    ) -> Result<Self> {
        Ok(Self {
            control,
            nodes: Nodes::new()?,
            make_clients: Box::new(make_clients),
            clients: Vec::new(),
            messages: Messages::default(),
            unpassed: Vec::new(),
            joined: 0,
            had_records: false,
            started: Moment::default(),
        })
    }

    fn take_records(&mut self) {
        let records = self.nodes.take_records().into_iter();
        self.unpassed
            .extend(records.map(|(peer, record)| News::Record(peer, record)));
    }

    /// Takes the nodes' records, and joins the messages in those that are new.
    fn join_messages(&mut self, recorder: &mut Recorder) -> Result<()> {
        self.take_records();
        for news in &self.unpassed[self.joined..] {
            if let News::Record(peer, record) = news
                && (recorder.is_recorded() || !self.messages.has_started)
            {
                self.messages
                    .on_record(recorder, self.control, *peer, record)?;
            }
        }
        self.joined = self.unpassed.len();
        Ok(())
    }

    /// It comes after the node's last record.
    fn note_fault(&mut self, peer: Peer, fault: ProgramFault) {
        self.take_records();
        self.unpassed
            .push(News::Fault(peer, fault, TrueTime::now()));
    }

    fn pass_on(&mut self, recorder: &mut Recorder) -> Result<()> {
        self.messages.has_started = true;
        self.join_messages(recorder)?;
        self.joined = 0;
        for news in self.unpassed.drain(..) {
            let mut clients = self.clients.iter_mut();
            match news {
                News::Record(peer, record) => {
                    if recorder.is_recorded()
                        && self.messages.end.is_none_or(|end| record.at <= end)
                    {
                        write_role(recorder, self.control, peer, &record)?;
                    }
                    clients.try_for_each(|it| it.on_record(recorder, peer, &record))?;
                }
                News::Fault(Peer::Cn(cn), fault, at) => {
                    clients.try_for_each(|it| it.on_fault(&mut self.nodes, cn, fault, at))?
                }
                News::Fault(Peer::Router(_), ..) => {}
            }
        }
        Ok(())
    }
}

impl Driver for Cluster<'_> {
    fn get_ready(&mut self, trial: &mut Trial) -> Result<Progress> {
        self.join_messages(&mut trial.recorder)?;
        let ready_within = READY_WITHIN + self.control.timers.t2 * 5;
        if self.started == Moment::default() {
            let peers = self.control.peers().take_while(|_| !runner::interrupted());
            self.nodes.start(trial, self.control, peers)?;
            self.started = Moment::now();
        }
        let (late, deadline) = (
            Vec::from_iter(self.nodes.unready().take(8)),
            self.started + ready_within,
        );
        // The first request must not queue behind the start-up's last messages.
        if late.is_empty() && (!self.messages.has_view_under_way() || Moment::now() > deadline) {
            return Ok(Progress::Done);
        }
        if Moment::now() > deadline {
            bail!(ProcessFailed(format!(
                "these nodes were not ready within {} s: {}. Do their links carry traffic?",
                ready_within.as_secs(),
                late.join(", ")
            )));
        }
        self.had_records = true;
        Ok(Progress::Until(deadline))
    }

    fn lead(&self, trial: &Trial) -> Duration {
        if trial.runs_workloads() {
            LEAD
        } else {
            Duration::ZERO
        }
    }

    fn begin(&mut self, trial: &Trial) -> Result<()> {
        self.clients = (self.make_clients)(trial);
        Ok(())
    }

    fn advance(&mut self, trial: &mut Trial) -> Result<Progress> {
        self.pass_on(&mut trial.recorder)?;
        let mut progress = Progress::Done;
        for client in &mut self.clients {
            if let Some(next) = client.advance(trial, &mut self.nodes, TrueTime::now())? {
                progress = progress.and(Progress::Until(moment(next)));
            }
            self.nodes.flush();
        }
        Ok(progress)
    }

    fn wake(&mut self) -> Wake<'_> {
        let within = self.nodes.flush();
        match self.had_records {
            true => Wake {
                within: within.min(GATHER),
                on: None,
            },
            false => Wake {
                within,
                on: Some(self.nodes.bell()),
            },
        }
    }

    fn listen(&mut self) -> Result<()> {
        self.had_records = self.nodes.read()?;
        Ok(())
    }

    fn on_change(&mut self, trial: &mut Trial, applied: &Applied) -> Result<()> {
        for change in &applied.changes {
            if let &Change::Note {
                key: STEP,
                host: Some(host),
                ..
            } = change
            {
                let with_step = |cn: CnId| Some((cn, self.control.clocks[cn.index()].step?));
                let planned = self.control.cn(host).and_then(with_step);
                let (cn, step) = planned.context("a step was not planned")?;
                self.nodes
                    .send(cn, TrueTime::now(), Action::StepClock { by_ns: step.by.0 })?;
                self.nodes.flush();
            }
        }
        self.clients
            .iter_mut()
            .for_each(|it| it.on_change(trial, applied));
        // A burst of slow changes must not hold back the commands that fall due meanwhile.
        self.advance(trial).map(drop)
    }

    fn state(&self, program: ProgramId) -> Option<State> {
        let state = self
            .control
            .programs
            .get(&program)?
            .map(|peer| self.nodes.state(peer));
        Some(match state {
            None => State::Waiting,
            Some(NodeState::Running { .. }) => State::Running,
            Some(NodeState::Paused) => State::Paused,
            Some(NodeState::Dead) => State::Ended,
        })
    }

    fn holder(&self, alias: &str) -> Option<HostId> {
        let pcn = self.nodes.pcn().filter(|_| alias == PCN)?;
        Some(self.control.host(Peer::Cn(pcn)))
    }

    /// A restart is in force from its kill.
    fn complete_fault(
        &mut self,
        trial: &mut Trial,
        program: ProgramId,
        fault: ProgramFault,
    ) -> Result<Moment> {
        let mut in_force = Moment::now();
        let Some(peer) = self.control.programs[&program] else {
            return Ok(in_force);
        };
        let state = self.nodes.state(peer);
        match (fault, state) {
            (
                ProgramFault::Kill | ProgramFault::Crash | ProgramFault::Restart,
                NodeState::Running { .. } | NodeState::Paused,
            ) => {
                in_force = self.nodes.kill(peer)?;
                self.note_fault(peer, ProgramFault::Kill);
            }
            (ProgramFault::Pause, NodeState::Running { .. })
            | (ProgramFault::Resume, NodeState::Paused) => {
                self.nodes.set_paused(peer, fault == ProgramFault::Pause)?;
                in_force = Moment::now();
                self.note_fault(peer, fault);
            }
            _ => {}
        }
        if fault == ProgramFault::Restart {
            self.nodes.start(trial, self.control, [peer])?;
            self.note_fault(peer, fault);
        }
        Ok(in_force)
    }

    fn count_cpu(&mut self, counts: bool) -> Result<()> {
        self.nodes.count_cpu(counts)
    }

    fn stop(&mut self, _: &mut Trial, end: Moment) -> Result<()> {
        self.messages.end = Some(true_time(end));
        self.nodes.stop()
    }

    fn finish(mut self: Box<Self>, recorder: &mut Recorder, end: Moment) -> Result<Vec<Violation>> {
        self.pass_on(recorder)?;
        for (node, usage) in self.nodes.usage.drain(..) {
            recorder.add_usage(node, usage);
        }
        recorder.has_crash |= self.nodes.has_crash;
        let (sent, mut violations) = (self.messages.counts, Vec::new());
        self.messages.finish(recorder)?;
        for client in self.clients {
            violations.extend(client.finish(recorder, sent, true_time(end))?);
        }
        Ok(violations)
    }
}
