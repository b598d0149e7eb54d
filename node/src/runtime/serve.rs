//! The driver of a CN.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use skewlab_contract::{
    Action, Class, CnConfig, CnId, Command, Fact, Peer, RouterId, Ticket, TrueTime,
};
use tokio::sync::{mpsc, oneshot};

use super::alarm::Alarm;
use super::event::Event;
use super::history::HistoryIo;
use super::job_journal::JobJournal;
use super::records::Records;
use super::state_file::StateFile;
use super::transport::{Arrival, Directory, Transport};
use super::{clients, commands};
use crate::driver::clock::Clock;
use crate::driver::recorder::Recorder;
use crate::protocol::node::{Input, Node};
use crate::protocol::outbox::{Outgoing, Output};
use crate::protocol::views::{OVERLOADED, Outcome};

/// A flood of commands is taken in quickly, but must not keep polls and answers waiting.
const COMMANDS_AT_ONCE: usize = 256;

const FEW_COMMANDS: usize = 8;
/// While requests are shed, the node wakes for commands no more often. To wake for each would cost
/// several times as much as to refuse it.
const GATHER: Duration = Duration::from_millis(2);

struct Server {
    node: Node,
    clock: Clock,
    transport: Transport,
    recorder: Recorder,
    records: Records,
    state: StateFile,
    history: HistoryIo,
    job_journal: Option<JobJournal>,
    /// By time, then by arrival.
    planned: BTreeMap<(TrueTime, u64), Action>,
    commands_read: u64,
    last_shed: TrueTime,
    last_client_ticket: Ticket,
    clients: BTreeMap<Ticket, oneshot::Sender<Outcome>>,
    was_ready: bool,
}

pub async fn run(config: &CnConfig) -> Result<()> {
    let (transport, mut arrivals) = Transport::start(directory(config), &config.timers).await?;
    let (event_sender, mut events) = mpsc::channel(256);
    let mut server = Server::start(config, transport, event_sender.clone())?;
    clients::listen(&config.cluster, event_sender);
    let (mut commands, mut read) = (commands::read(), Vec::new());
    let mut alarm = Alarm::new()?;

    loop {
        if server.run_due()? > FEW_COMMANDS {
            // The connections are read on this thread too.
            tokio::task::yield_now().await;
        }
        if arrivals.is_empty() || server.records.are_many() {
            server.records.flush()?;
        }
        tokio::select! {
            Some(arrival) = arrivals.recv() => server.arrived(arrival)?,
            Some(event) = events.recv() => server.happened(event)?,
            rung = alarm.until(server.next_wake()) => rung?,
            writable = server.records.writable() => writable?,
            count = commands.recv_many(&mut read, COMMANDS_AT_ONCE) => match count {
                0 => return server.records.finish(),
                _ => read.drain(..).try_for_each(|command| command.map(|it| server.plan(it)))?,
            },
        }
    }
}

fn directory(config: &CnConfig) -> Directory {
    let cluster = &config.cluster;
    let cns = (0..)
        .zip(&cluster.cns)
        .map(|(id, cn)| (Peer::Cn(CnId(id)), cn.address));
    let routers = (0..)
        .zip(&cluster.routers)
        .map(|(id, router)| (Peer::Router(RouterId(id)), router.address));
    let me = Peer::Cn(config.id);
    Directory {
        me,
        address: cluster.cns[config.id.index()].address,
        peers: cns.chain(routers).filter(|&(peer, _)| peer != me).collect(),
    }
}

impl Server {
    fn start(config: &CnConfig, transport: Transport, events: mpsc::Sender<Event>) -> Result<Self> {
        let (history, found) = HistoryIo::start(config, events)?;
        let state = StateFile::new(&config.state_dir);
        let start = TrueTime::now();
        let wall = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let clock = Clock::new(config.clock, start, wall);
        let mut node = Node::new(config, state.load()?, found, clock.read(start));
        let mut job_journal = None;
        if config.jobs.is_some() {
            let (journal, entries) = JobJournal::open(&config.state_dir)?;
            node.recover_jobs(&entries);
            job_journal = Some(journal);
        }
        for cn in (0..config.cluster.cns.len() as u16).map(CnId) {
            for class in node.standing_lanes() {
                transport.keep_open(Peer::Cn(cn), class);
            }
        }
        let mut server = Self {
            // With the incarnation in it, a reply to an earlier process fits no request (V10).
            last_client_ticket: Ticket(
                1 << 63 | node.incarnation() << 44 | u64::from(config.id.0) << 28,
            ),
            node,
            clock,
            transport,
            recorder: Recorder::new(start),
            records: Records::new()?,
            state,
            history,
            job_journal,
            planned: BTreeMap::new(),
            commands_read: 0,
            last_shed: TrueTime(0),
            clients: BTreeMap::new(),
            was_ready: false,
        };
        server.step(Input::Tick)?;
        Ok(server)
    }

    fn plan(&mut self, command: Command) {
        self.commands_read += 1;
        self.planned
            .insert((command.at, self.commands_read), command.action);
    }

    fn node_deadline(&self) -> TrueTime {
        self.node
            .deadline()
            .map_or(TrueTime(u64::MAX), |deadline| self.clock.when(deadline))
    }

    fn next_wake(&self) -> TrueTime {
        let next_command = self.planned.keys().next().map(|&(at, _)| at);
        next_command
            .unwrap_or(TrueTime(u64::MAX))
            .max(self.last_shed + GATHER)
            .min(self.node_deadline())
    }

    /// Gives the number of commands that were due.
    fn run_due(&mut self) -> Result<usize> {
        let (now, planned) = (TrueTime::now(), self.planned.len());
        while let Some(command) = self
            .planned
            .first_entry()
            .filter(|command| command.key().0 <= now)
        {
            match command.remove() {
                Action::StepClock { by_ns } => self.clock.step(by_ns),
                action => self.step(Input::Action(action))?,
            }
        }
        if self.node_deadline() <= now {
            self.step(Input::Tick)?;
        }
        if !self.was_ready && self.node.is_ready() && self.transport.is_connected() {
            self.was_ready = true;
            self.records.note(TrueTime::now(), Fact::Ready);
        }
        Ok(planned - self.planned.len())
    }

    fn arrived(&mut self, arrival: Arrival) -> Result<()> {
        let Arrival::Packet {
            from,
            serial,
            packet,
        } = arrival
        else {
            return Ok(());
        };
        self.records
            .note(TrueTime::now(), Fact::Received { from, serial });
        self.step(Input::Packet { from, packet })
    }

    fn happened(&mut self, event: Event) -> Result<()> {
        match event {
            Event::View {
                granularity,
                fresh,
                answer,
            } => {
                self.last_client_ticket.0 += 1;
                let ticket = self.last_client_ticket;
                self.clients.insert(ticket, answer);
                self.step(Input::Action(Action::Request {
                    ticket,
                    granularity,
                    fresh,
                }))
            }
            Event::HistoryClient(client, notices) => {
                self.history.admit(client, notices);
                Ok(())
            }
            Event::Wish(client, wish) if self.history.heeds(client, &wish) => {
                self.step(Input::Wish(client, wish))
            }
            Event::Wish(..) => Ok(()),
            Event::Disk(replies) => self.step(Input::Disk(replies)),
        }
    }

    fn step(&mut self, input: Input) -> Result<()> {
        let began = TrueTime::now();
        let outputs = self.node.step(self.clock.read(began), input);
        let done = TrueTime::now();
        let mut answers = Vec::new();
        for output in outputs {
            match output {
                Output::Send(Outgoing { to, packet, resend }) => {
                    let (frame, sent) = self.recorder.frame(to, &packet, resend);
                    self.records.note(TrueTime::now(), sent);
                    // A job's end must be on record before its result can outlive this process.
                    if packet.message.class() == Class::Jobs {
                        self.records.flush()?;
                    }
                    self.transport.send(to, packet.message.class(), frame);
                }
                Output::Persist(durable) => self.state.save(durable)?,
                Output::JobEntry(entry) => {
                    if let Some(journal) = &mut self.job_journal {
                        journal.append(&entry)?;
                    }
                }
                Output::Disk(request) => self.history.request(request)?,
                Output::Notice(client, notice) => self.history.notify(client, notice),
                Output::Record(fact) => self.records.note(began, fact),
                Output::Lease { epoch, until } => {
                    self.records.note(
                        began,
                        Fact::Lease {
                            epoch,
                            until: self.clock.when(until),
                        },
                    );
                }
                Output::Answered { ticket, outcome } => answers.push((ticket, outcome)),
            }
        }
        // Last, so that describing a view to the harness holds up no reply to another CN.
        for (ticket, outcome) in answers {
            if matches!(&outcome, Outcome::Failed(reason) if reason == OVERLOADED) {
                self.last_shed = done;
            }
            for fact in self.recorder.answered(ticket, &outcome) {
                self.records.note(done, fact);
            }
            if let Some(client) = self.clients.remove(&ticket) {
                // The client may have gone.
                let _ = client.send(outcome);
            }
        }
        Ok(())
    }
}
