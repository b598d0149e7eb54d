//! The node processes of a trial: their records, their commands and their faults.

mod launch;
mod pipes;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use skewlab_contract::{
    Action, CnId, Command, Epoch, Fact, Peer, Record, Role, RouterId, TrueTime,
};
use skewlab_experiment::ProcessFailed;
use skewlab_experiment::processes::log_end;
use skewlab_experiment::trial::{Trial, is_any_readable};
use skewlab_lab::runner::{Barrier, Moment, Order, Supervised, Usage};

use self::pipes::{Flow, Pipes};
use super::control::Control;

/// How long nodes get to write their last records.
const FAREWELL: Duration = Duration::from_secs(5);

/// How soon commands that found a full pipe are offered again.
const RETRY: Duration = Duration::from_millis(2);

pub struct Nodes {
    alive: BTreeMap<Peer, Node>,
    outputs: Epoll,
    /// The nodes that have commands waiting.
    behind: BTreeSet<Peer>,
    /// Records that have been read and not yet taken.
    inbox: Vec<(Peer, Record)>,
    /// The CNs that take themselves for the PCN, and since when.
    claims: BTreeMap<CnId, (Epoch, TrueTime)>,
    /// What each run of a node used, by its host's name.
    pub(super) usage: Vec<(String, Usage)>,
    /// Whether a node has ended unbidden, which no delay excuses.
    pub(super) has_crash: bool,
    logs: BTreeSet<PathBuf>,
    buffer: Vec<u8>,
}

struct Node {
    name: String,
    process: Supervised,
    pipes: Pipes,
    log: PathBuf,
    state: NodeState,
    is_ready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Running { since: TrueTime },
    Paused,
    Dead,
}

impl Nodes {
    /// Returns once they all run. Each gets going while the next is being prepared.
    pub(super) fn start(
        &mut self,
        trial: &Trial,
        control: &Control,
        peers: impl IntoIterator<Item = Peer>,
    ) -> Result<()> {
        let (barrier, mut launched) = (Barrier::new()?, Vec::new());
        barrier.open()?;
        for peer in peers {
            launched.push((peer, launch::launch(trial, control, peer, &barrier)?));
        }
        (launched.into_iter()).try_for_each(|(peer, run)| self.add(trial, control, peer, run))
    }

    fn add(
        &mut self,
        trial: &Trial,
        control: &Control,
        peer: Peer,
        (mut process, pipes): (Supervised, Pipes),
    ) -> Result<()> {
        let name = control.name(peer).to_owned();
        process.await_start().map_err(|error| match error {
            skewlab_lab::Error::NotRun { cause, .. } => {
                ProcessFailed(format!("cannot start the node of {name}: {cause}")).into()
            }
            error => Error::from(error),
        })?;
        let log = trial.folders.log_of(&name);
        self.outputs.add(
            pipes.output(),
            EpollEvent::new(EpollFlags::EPOLLIN, token(peer)),
        )?;
        self.logs.insert(log.clone());
        let state = NodeState::Running {
            since: TrueTime::now(),
        };
        self.alive.insert(
            peer,
            Node {
                name,
                process,
                pipes,
                log,
                state,
                is_ready: false,
            },
        );
        Ok(())
    }

    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            alive: BTreeMap::new(),
            outputs: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            behind: BTreeSet::new(),
            inbox: Vec::new(),
            claims: BTreeMap::new(),
            usage: Vec::new(),
            has_crash: false,
            logs: BTreeSet::new(),
            buffer: vec![0; 1 << 16],
        })
    }

    /// It can be read when some node has written.
    pub(super) fn bell(&self) -> BorrowedFd<'_> {
        self.outputs.0.as_fd()
    }

    pub fn state(&self, peer: Peer) -> NodeState {
        self.alive
            .get(&peer)
            .map_or(NodeState::Dead, |node| node.state)
    }

    /// The living CN that became PCN last.
    pub fn pcn(&self) -> Option<CnId> {
        self.claims
            .iter()
            .max_by_key(|(_, claim)| **claim)
            .map(|(&cn, _)| cn)
    }

    /// Tells a CN to act at an instant. Returns false if it is dead. A paused one acts when it resumes.
    pub fn send(&mut self, cn: CnId, at: TrueTime, action: Action) -> Result<bool> {
        let Some(node) = self.alive.get_mut(&Peer::Cn(cn)) else {
            return Ok(false);
        };
        node.pipes.send(&Command { at, action })?;
        self.behind.insert(Peer::Cn(cn));
        Ok(true)
    }

    /// The names of the nodes that have not said that they are ready.
    pub(super) fn unready(&self) -> impl Iterator<Item = &str> {
        self.alive
            .values()
            .filter(|node| !node.is_ready)
            .map(|node| node.name.as_str())
    }

    /// Hands over the commands, and says how long the harness may sleep before it does so again.
    pub(super) fn flush(&mut self) -> Duration {
        self.behind.retain(|peer| {
            self.alive
                .get_mut(peer)
                .is_some_and(|node| node.pipes.flush())
        });
        if self.behind.is_empty() {
            Duration::MAX
        } else {
            RETRY
        }
    }

    /// Reads what the nodes have written, and says whether there was any. One that ends unbidden has failed.
    pub(super) fn read(&mut self) -> Result<bool> {
        let readable = self.readable()?;
        for &peer in &readable {
            if self.read_from(peer)? == Flow::Closed {
                let (node, status) = self.remove(peer)?;
                self.has_crash = true;
                return Err(node.failure(&format!("it ended with {status}")));
            }
        }
        Ok(!readable.is_empty())
    }

    pub fn take_records(&mut self) -> Vec<(Peer, Record)> {
        std::mem::take(&mut self.inbox)
    }

    /// Kills a living node and reads its last records. Gives the time from which it ran no more.
    pub(super) fn kill(&mut self, peer: Peer) -> Result<Moment> {
        let node = self
            .alive
            .get_mut(&peer)
            .expect("the caller has seen it alive");
        node.process.carry_out(Order::Kill)?;
        let killed = Moment::now();
        node.process.await_remains()?;
        while self.read_from(peer)? == Flow::Open {}
        self.remove(peer)?;
        Ok(killed)
    }

    pub(super) fn set_paused(&mut self, peer: Peer, paused: bool) -> Result<()> {
        let Some(node) = self.alive.get_mut(&peer) else {
            return Ok(());
        };
        let since = TrueTime::now();
        let (order, state) = match paused {
            true => (Order::Pause, NodeState::Paused),
            false => (Order::Resume, NodeState::Running { since }),
        };
        node.process.carry_out(order)?;
        node.state = state;
        Ok(())
    }

    pub(super) fn count_cpu(&mut self, counts: bool) -> Result<()> {
        for node in self.alive.values_mut() {
            node.process.order(Order::CountCpu(counts))?;
        }
        let mut nodes = self.alive.values_mut();
        Ok(nodes.try_for_each(|node| node.process.confirm())?)
    }

    /// Ends every node, and reads all that it had to say.
    pub(super) fn stop(&mut self) -> Result<()> {
        let paused: Vec<_> = self
            .alive
            .iter()
            .filter(|(_, node)| node.state == NodeState::Paused)
            .map(|(&peer, _)| peer)
            .collect();
        // A paused node must not serve its backlog after the trial's end.
        paused
            .into_iter()
            .try_for_each(|peer| self.kill(peer).map(drop))?;
        self.alive
            .values_mut()
            .for_each(|node| node.pipes.close_input());
        let deadline = Instant::now() + FAREWELL;
        while let Some(left) = deadline
            .checked_duration_since(Instant::now())
            .filter(|_| !self.alive.is_empty())
        {
            is_any_readable([self.bell()], left)?;
            for peer in self.readable()? {
                if self.read_from(peer)? == Flow::Closed {
                    self.remove(peer)?;
                }
            }
        }
        while let Some(&peer) = self.alive.keys().next() {
            self.remove(peer)?;
        }
        Ok(())
    }

    fn readable(&self) -> Result<Vec<Peer>> {
        let mut events = [EpollEvent::empty(); 256];
        let count = self.outputs.wait(&mut events, EpollTimeout::ZERO)?;
        Ok(events[..count]
            .iter()
            .map(|event| peer_of(event.data()))
            .collect())
    }

    fn read_from(&mut self, peer: Peer) -> Result<Flow> {
        let Some(node) = self.alive.get_mut(&peer) else {
            return Ok(Flow::Drained);
        };
        let flow = node.pipes.read(&mut self.buffer, |record| {
            match (peer, &record.fact) {
                (_, Fact::Ready) => node.is_ready = true,
                (
                    Peer::Cn(cn),
                    &Fact::Role {
                        role: Role::Pcn,
                        epoch,
                        ..
                    },
                ) => drop(self.claims.insert(cn, (epoch, record.at))),
                (Peer::Cn(cn), Fact::Role { .. }) => drop(self.claims.remove(&cn)),
                _ => {}
            }
            self.inbox.push((peer, record));
        });
        flow.map_err(|error| node.failure(&format!("{error:#}")))
    }

    /// Kills what is left of it. Also gives the status of its first process.
    fn remove(&mut self, peer: Peer) -> Result<(Node, ExitStatus)> {
        if let Peer::Cn(cn) = peer {
            self.claims.remove(&cn);
        }
        let mut node = self
            .alive
            .remove(&peer)
            .expect("only a living node is read");
        self.outputs.delete(node.pipes.output())?;
        node.process.carry_out(Order::Kill)?;
        let remains = node.process.await_remains()?;
        self.usage.push((node.name.clone(), remains.usage));
        let status = node.process.exit().unwrap_or(remains.last).status();
        Ok((node, status))
    }
}

impl Drop for Nodes {
    /// A healthy node logs nothing, and a hundred empty files would hide the one that matters.
    fn drop(&mut self) {
        for log in self
            .logs
            .iter()
            .filter(|log| fs::metadata(log).is_ok_and(|file| file.len() == 0))
        {
            fs::remove_file(log).ok();
        }
    }
}

impl Node {
    fn failure(&self, why: &str) -> Error {
        ProcessFailed(format!(
            "the node of {} failed: {why}{}",
            self.name,
            log_end(&self.log)
        ))
        .into()
    }
}

const ROUTER_BIT: u64 = 1 << 16;

fn token(peer: Peer) -> u64 {
    match peer {
        Peer::Cn(CnId(id)) => id.into(),
        Peer::Router(RouterId(id)) => ROUTER_BIT | u64::from(id),
    }
}

fn peer_of(token: u64) -> Peer {
    match token & ROUTER_BIT {
        0 => Peer::Cn(CnId(token as u16)),
        _ => Peer::Router(RouterId(token as u16)),
    }
}
