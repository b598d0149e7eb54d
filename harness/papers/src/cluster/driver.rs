//! Starts the nodes, hits them with faults, and passes on what they say.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use skewlab_contract::{Action, CnId, Peer, Record, TrueTime};
use skewlab_experiment::plan::ProgramId;
use skewlab_experiment::plan::timeline::{Change, Fault};
use skewlab_experiment::trial::{Applied, Driver, Progress, State, Trial, Wake};
use skewlab_experiment::{ProcessFailed, Violation};
use skewlab_lab::sandbox;
use skewlab_lab::trial::Moment;
use skewlab_net::names::Directory;

use super::clock::true_time;
use super::control::Control;
use super::keys::NODE;
use super::messages::Messages;
use super::nodes::{NodeState, Nodes};
use super::plan::PCN;
use super::roles::write_role;

/// How far ahead of its instant a command is sent, so that the harness's own delays are no part of
/// any latency.
pub const LEAD: Duration = Duration::from_millis(20);

/// After a record, the harness lets others gather for this long. If each woke it, it would compete
/// for a core with the node that is just answering.
const GATHER: Duration = Duration::from_millis(2);

const READY_WITHIN: Duration = Duration::from_secs(30);

/// What the driver shares with its clients.
#[derive(Clone)]
pub(super) struct Shared {
    pub nodes: Rc<RefCell<Nodes>>,
    /// For each client, what it has not yet heard.
    pub news: Rc<RefCell<Vec<Vec<News>>>>,
}

#[derive(Clone)]
pub(super) enum News {
    Record(Peer, Rc<Record>),
    Fault(Peer, Fault, TrueTime),
}

struct Cluster {
    shared: Shared,
    bell: OwnedFd,
    /// None for a router that runs no agent.
    peers: HashMap<ProgramId, Option<Peer>>,
    messages: Messages,
    /// In order. It waits here until the trial's start is known.
    unpassed: Vec<News>,
    /// How much of that `messages` has seen.
    joined: usize,
    had_records: bool,
    ready_within: Duration,
    started: Moment,
    /// The CNs that were hit as `"pcn"` and are not back yet. `restart` and `resume` of `"pcn"` mean them.
    killed_pcns: VecDeque<CnId>,
    paused_pcns: VecDeque<CnId>,
}

pub fn start(trial: &mut Trial) -> Result<Option<Box<dyn Driver>>> {
    let Some(control) = Control::of(trial.plan) else {
        return Ok(None);
    };
    let programs = (0..).map(ProgramId).zip(&trial.plan.programs);
    let peers = programs
        .filter(|(_, it)| it.name.is_none())
        .map(|(id, it)| (id, control.peer(it.host)));
    let nodes = Nodes::new()?;
    let bell = nodes.bell()?;
    let shared = Shared {
        nodes: Rc::new(nodes.into()),
        news: Rc::default(),
    };
    trial.shared.insert(shared.clone());
    Ok(Some(Box::new(Cluster {
        shared,
        bell,
        peers: peers.collect(),
        messages: Messages::default(),
        unpassed: Vec::new(),
        joined: 0,
        had_records: false,
        ready_within: READY_WITHIN + control.timers.t2 * 5,
        started: Moment::default(),
        killed_pcns: VecDeque::new(),
        paused_pcns: VecDeque::new(),
    })))
}

/// A trial's nodes, if it has CNs.
pub fn nodes(trial: &Trial) -> Option<Rc<RefCell<Nodes>>> {
    Some(trial.shared.get::<Shared>()?.nodes.clone())
}

fn control<'a>(trial: &Trial<'a>) -> &'a Control {
    Control::of(trial.plan).expect("there is no driver without one")
}

impl Cluster {
    fn take_records(&mut self) {
        let records = self.shared.nodes.borrow_mut().take_records();
        self.unpassed.extend(
            records
                .into_iter()
                .map(|(peer, record)| News::Record(peer, Rc::new(record))),
        );
    }

    /// Takes the nodes' records, and joins the messages in those that are new.
    fn join_messages(&mut self, trial: &mut Trial) -> Result<()> {
        self.take_records();
        for news in &self.unpassed[self.joined..] {
            if let News::Record(peer, record) = news
                && (trial.is_recorded() || !self.messages.has_started)
            {
                self.messages
                    .on_record(trial, control(trial), *peer, record)?;
            }
        }
        self.joined = self.unpassed.len();
        Ok(())
    }

    /// It comes after the node's last record.
    fn note_fault(&mut self, peer: Peer, fault: Fault) {
        self.take_records();
        self.unpassed
            .push(News::Fault(peer, fault, TrueTime::now()));
    }

    fn pass_on(&mut self, trial: &mut Trial) -> Result<()> {
        self.messages.has_started = true;
        self.join_messages(trial)?;
        self.joined = 0;
        for news in self.unpassed.drain(..) {
            if let News::Record(peer, record) = &news
                && trial.is_recorded()
                && self.messages.end.is_none_or(|end| record.at <= end)
            {
                write_role(trial, control(trial), *peer, record)?;
            }
            let mut clients = self.shared.news.borrow_mut();
            clients
                .iter_mut()
                .for_each(|unheard| unheard.push(news.clone()));
        }
        Ok(())
    }
}

impl Driver for Cluster {
    fn get_ready(&mut self, trial: &mut Trial) -> Result<Progress> {
        self.join_messages(trial)?;
        let mut nodes = self.shared.nodes.borrow_mut();
        if self.started == Moment::default() {
            let mut peers = control(trial)
                .peers()
                .take_while(|_| !sandbox::interrupted());
            peers.try_for_each(|peer| nodes.start(trial, control(trial), peer))?;
            self.started = Moment::now();
        }
        let (late, deadline) = (
            Vec::from_iter(nodes.unready().take(8)),
            self.started + self.ready_within,
        );
        // The first request must not queue behind the start-up's last messages.
        if late.is_empty() && (!self.messages.has_view_under_way() || Moment::now() > deadline) {
            return Ok(Progress::Done);
        }
        if Moment::now() > deadline {
            bail!(ProcessFailed(format!(
                "these nodes were not ready within {} s: {}. Do their links carry traffic?",
                self.ready_within.as_secs(),
                late.join(", ")
            )));
        }
        self.had_records = true;
        Ok(Progress::Until(deadline))
    }

    fn lead(&self, trial: &Trial) -> Duration {
        if trial.runs_workloads {
            LEAD
        } else {
            Duration::ZERO
        }
    }

    fn advance(&mut self, trial: &mut Trial) -> Result<Progress> {
        self.pass_on(trial)?;
        Ok(Progress::Done)
    }

    fn wake(&mut self) -> Wake<'_> {
        let within = self.shared.nodes.borrow_mut().flush();
        match self.had_records {
            true => Wake {
                within: within.min(GATHER),
                on: None,
            },
            false => Wake {
                within,
                on: Some(self.bell.as_fd()),
            },
        }
    }

    fn listen(&mut self) -> Result<()> {
        self.had_records = self.shared.nodes.borrow_mut().read()?;
        Ok(())
    }

    fn on_change(&mut self, trial: &mut Trial, applied: &Applied) -> Result<()> {
        self.pass_on(trial)?;
        let (plan, mut nodes) = (trial.plan, self.shared.nodes.borrow_mut());
        for change in &applied.changes {
            if let &Change::OfWorkload {
                key: "step", host, ..
            } = change
            {
                let directory = Directory::new(&plan.network);
                let mut clocks = plan.scenario.get(&NODE).clocks.iter();
                let step = clocks.find_map(|(name, clock)| {
                    clock.step.filter(|_| directory.find(name) == Some(host))
                });
                let (cn, step) = control(trial)
                    .cn(host)
                    .zip(step)
                    .context("a step was not planned")?;
                nodes.send(cn, TrueTime::now(), Action::StepClock { by_ns: step.by.0 })?;
                nodes.flush();
            }
        }
        Ok(())
    }

    fn state(&self, program: ProgramId) -> Option<State> {
        let state = self
            .peers
            .get(&program)?
            .map(|peer| self.shared.nodes.borrow().state(peer));
        Some(match state {
            None => State::Waiting,
            Some(NodeState::Running { .. }) => State::Running,
            Some(NodeState::Paused) => State::Paused,
            Some(NodeState::Dead) => State::Ended,
        })
    }

    fn holder(&mut self, alias: &str, fault: Option<Fault>) -> Option<ProgramId> {
        if alias != PCN {
            return None;
        }
        let nodes = self.shared.nodes.borrow();
        self.killed_pcns
            .retain(|&cn| nodes.state(Peer::Cn(cn)) == NodeState::Dead);
        self.paused_pcns
            .retain(|&cn| nodes.state(Peer::Cn(cn)) == NodeState::Paused);
        let mut pcn = nodes.pcn();
        match fault {
            Some(Fault::Kill) => self.killed_pcns.extend(pcn),
            Some(Fault::Pause) => self.paused_pcns.extend(pcn),
            Some(Fault::Restart) => pcn = self.killed_pcns.pop_front().or(pcn),
            Some(Fault::Resume) => pcn = self.paused_pcns.pop_front().or(pcn),
            None => {}
        }
        let peer = Some(Peer::Cn(pcn?));
        self.peers
            .iter()
            .find_map(|(&id, &other)| (other == peer).then_some(id))
    }

    /// A restart is in force from its kill.
    fn complete_fault(
        &mut self,
        trial: &mut Trial,
        program: ProgramId,
        fault: Fault,
    ) -> Result<Moment> {
        let mut in_force = Moment::now();
        let Some(peer) = self.peers[&program] else {
            return Ok(in_force);
        };
        let state = self.shared.nodes.borrow().state(peer);
        match (fault, state) {
            (Fault::Kill | Fault::Restart, NodeState::Running { .. } | NodeState::Paused) => {
                in_force = self.shared.nodes.borrow_mut().kill(peer)?;
                self.note_fault(peer, Fault::Kill);
            }
            (Fault::Pause, NodeState::Running { .. }) | (Fault::Resume, NodeState::Paused) => {
                self.shared
                    .nodes
                    .borrow_mut()
                    .set_paused(peer, fault == Fault::Pause)?;
                in_force = Moment::now();
                self.note_fault(peer, fault);
            }
            _ => {}
        }
        if fault == Fault::Restart {
            self.shared
                .nodes
                .borrow_mut()
                .start(trial, control(trial), peer)?;
            self.note_fault(peer, fault);
        }
        Ok(in_force)
    }

    fn stop(&mut self, _: &mut Trial, end: Moment) -> Result<()> {
        self.messages.end = Some(true_time(end));
        self.shared.nodes.borrow_mut().stop()
    }

    fn finish(mut self: Box<Self>, trial: &mut Trial, _: Moment) -> Result<Vec<Violation>> {
        self.pass_on(trial)?;
        let mut nodes = self.shared.nodes.borrow_mut();
        nodes.messages = self.messages.counts;
        nodes
            .usage
            .drain(..)
            .for_each(|(node, usage)| trial.usage.add(node, usage));
        self.messages.finish(trial)?;
        Ok(Vec::new())
    }
}
