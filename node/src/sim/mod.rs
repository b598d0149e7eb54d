//! The node's state machines in virtual time, for tests. It never stands in for a measurement:
//! work takes no time here, and links have no rate.
//!
//! ```
//! use std::time::Duration;
//! use skewlab_contract::{CnId, Granularity};
//! use skewlab_node::protocol::views::Outcome;
//! use skewlab_node::sim::{Fault, Setup, Sim, Target};
//!
//! let mut sim = Sim::ready(Setup::uniform(3, 6, Duration::from_millis(10)));
//! sim.apply(Fault::Kill(Target::Pcn));
//! let ticket = sim.request(CnId(2), Granularity::Device, false);
//! assert!(matches!(sim.await_outcome(ticket), Outcome::View(_)));
//! ```

mod fault;
mod network;
mod process;
mod ring;
pub mod schedule;
mod setup;
mod storage;

use std::collections::BTreeMap;
use std::time::Duration;

use skewlab_contract::{Action, CnId, Fact, Granularity, Peer, Record, RouterId, Ticket, TrueTime};

pub use self::fault::{Fault, Target};
use self::network::Network;
pub use self::network::{Fate, Flight};
use self::process::{Host, Machine, Process};
use self::ring::Ring;
pub use self::setup::Setup;
use crate::protocol::history::{ClientId, Notice};
use crate::protocol::node::{Input, Node};
use crate::protocol::views::Outcome;

/// All that happened, in order: what the harness would have read, and what it would have done.
#[derive(Clone, Debug)]
pub enum Entry {
    Record(Peer, Record),
    Acted {
        at: TrueTime,
        cn: CnId,
        action: Action,
    },
    Killed {
        at: TrueTime,
        peer: Peer,
    },
    Carrier {
        at: TrueTime,
        router: RouterId,
        interface: u32,
        up: bool,
    },
}

enum Event {
    Arrival(Flight),
    Wake(Peer),
    Synced(Peer),
    Fault(Fault),
}

enum Stimulus {
    Arrival(Flight),
    /// For a CN. An agent takes any as its cue to read its kernel and look at its timer.
    Input(Input),
}

pub struct Sim {
    setup: Setup,
    now: TrueTime,
    /// By time, then in the order of planning, so that a run depends on its seed alone.
    agenda: BTreeMap<(TrueTime, u64), Box<Event>>,
    planned: u64,
    hosts: BTreeMap<Peer, Host>,
    network: Network,
    ring: Ring,
    log: Vec<Entry>,
    last_ticket: Ticket,
    outcomes: BTreeMap<Ticket, (TrueTime, Outcome)>,
    notices: BTreeMap<ClientId, Vec<Notice>>,
}

impl Sim {
    /// No process runs yet: [`Fault::Restart`] starts one, and [`Fault::Recover`] all.
    pub fn new(setup: Setup) -> Self {
        for config in &setup.configs {
            config
                .validate()
                .expect("a simulation needs a valid configuration");
        }
        Self {
            now: TrueTime(0),
            agenda: BTreeMap::new(),
            planned: 0,
            hosts: BTreeMap::new(),
            network: Network::new(setup.seed),
            ring: Ring::new(setup.cluster().routers.len()),
            log: Vec::new(),
            last_ticket: Ticket(0),
            outcomes: BTreeMap::new(),
            notices: BTreeMap::new(),
            setup,
        }
    }

    /// Starts every process, and runs until all are ready.
    pub fn ready(setup: Setup) -> Self {
        let mut sim = Self::new(setup);
        sim.apply(Fault::Recover);
        let limit = sim.setup.timers().t2 * 10;
        assert!(
            sim.run_until(limit, Self::is_ready),
            "the cluster never became ready"
        );
        sim
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn now(&self) -> TrueTime {
        self.now
    }

    pub fn log(&self) -> &[Entry] {
        &self.log
    }

    /// The records in the log: who said what, and when.
    pub fn facts(&self) -> impl DoubleEndedIterator<Item = (Peer, TrueTime, &Fact)> {
        self.log.iter().filter_map(|entry| match entry {
            Entry::Record(from, record) => Some((*from, record.at, &record.fact)),
            _ => None,
        })
    }

    /// None while the CN is dead.
    pub fn node(&self, cn: CnId) -> Option<&Node> {
        match &self.hosts.get(&Peer::Cn(cn))?.process.as_ref()?.machine {
            Machine::Cn(node) => Some(node),
            Machine::Agent(_) => None,
        }
    }

    /// The CNs that take themselves for the PCN. A paused one does so until it resumes.
    pub fn pcns(&self) -> Vec<CnId> {
        let serves = |&cn: &CnId| self.node(cn).is_some_and(|node| node.standing().serving);
        self.setup.cns().filter(serves).collect()
    }

    /// The one of them with the highest epoch.
    pub fn pcn(&self) -> Option<CnId> {
        self.pcns()
            .into_iter()
            .max_by_key(|&cn| self.node(cn).map(|node| node.standing().epoch))
    }

    /// Whether every running process has said that it is ready.
    pub fn is_ready(&self) -> bool {
        self.hosts
            .values()
            .filter_map(|host| host.process.as_ref())
            .all(|process| process.was_ready)
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Runs until `done` holds, or for `limit`. Says whether it holds.
    pub fn run_until(&mut self, limit: Duration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !done(self) {
            let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) else {
                self.now = end;
                return false;
            };
            self.now = next.key().0;
            match *next.remove() {
                Event::Arrival(flight) => self.stimulate(flight.to, Stimulus::Arrival(flight)),
                Event::Wake(peer) => self.wake(peer),
                Event::Synced(peer) => self.synced(peer),
                Event::Fault(fault) => self.apply(fault),
            }
        }
        true
    }

    /// From now on `rule` decides on each message that no cut or loss has taken.
    pub fn intercept(&mut self, rule: impl FnMut(&Flight) -> Fate + 'static) {
        self.network.rule = Some(Box::new(rule));
    }

    pub fn next_ticket(&mut self) -> Ticket {
        self.last_ticket.0 += 1;
        self.last_ticket
    }

    /// Asks for a view now.
    pub fn request(&mut self, cn: CnId, granularity: Granularity, fresh: bool) -> Ticket {
        let ticket = self.next_ticket();
        self.apply(Fault::Act(
            cn,
            Action::Request {
                ticket,
                granularity,
                fresh,
            },
        ));
        ticket
    }

    /// When and how a request ended, if it has.
    pub fn outcome(&self, ticket: Ticket) -> Option<&(TrueTime, Outcome)> {
        self.outcomes.get(&ticket)
    }

    /// Runs until the request has ended.
    pub fn await_outcome(&mut self, ticket: Ticket) -> Outcome {
        self.run_until(self.setup.timers().qt * 2, |sim| {
            sim.outcome(ticket).is_some()
        });
        self.outcome(ticket)
            .expect("a live CN ends every request within QT")
            .1
            .clone()
    }

    /// Applies the fault when that much time has passed from now.
    pub fn apply_after(&mut self, delay: Duration, fault: Fault) {
        self.plan(self.now + delay, Event::Fault(fault));
    }

    pub fn apply(&mut self, fault: Fault) {
        match fault {
            Fault::Kill(target) => self.on(target, Self::kill),
            Fault::Restart(target) => self.on(target, |sim, peer| {
                sim.kill(peer);
                sim.start(peer);
            }),
            Fault::Pause(target) => self.on(target, Self::pause),
            Fault::Resume(target) => self.on(target, Self::resume),
            Fault::Cut { from, to } => self
                .network
                .cuts
                .extend(self.resolve(from).zip(self.resolve(to))),
            Fault::Isolate(group) => self.isolate(&group),
            Fault::SetDelay(a, b, delay) => {
                let (a, b) = (Peer::Cn(a), Peer::Cn(b));
                (self.network.delays).extend([((a, b), delay), ((b, a), delay)]);
            }
            Fault::Loss(share) => self.network.loss = share,
            Fault::Jitter(most) => self.network.jitter = most,
            Fault::Carrier { link, up } => self.set_carrier(link, up),
            Fault::Load(cn, load) => {
                self.stimulate(Peer::Cn(cn), Stimulus::Input(Input::OtherLoad(load)))
            }
            Fault::Act(cn, action) => {
                self.log.push(Entry::Acted {
                    at: self.now,
                    cn,
                    action: action.clone(),
                });
                self.stimulate(Peer::Cn(cn), Stimulus::Input(Input::Action(action)));
            }
            Fault::Heal => self.network.cuts.clear(),
            Fault::Recover => self.recover(),
        }
    }

    fn resolve(&self, target: Target) -> Option<Peer> {
        match target {
            Target::Peer(peer) => Some(peer),
            Target::Pcn => self.pcn().map(Peer::Cn),
        }
    }

    fn on(&mut self, target: Target, act: impl FnOnce(&mut Self, Peer)) {
        if let Some(peer) = self.resolve(target) {
            act(self, peer);
        }
    }

    fn process_mut(&mut self, peer: Peer) -> Option<&mut Process> {
        self.hosts.get_mut(&peer)?.process.as_mut()
    }

    fn kill(&mut self, peer: Peer) {
        if let Some(host) = self.hosts.get_mut(&peer)
            && host.process.take().is_some()
        {
            host.storage.crash(self.setup.seed ^ self.planned);
            self.log.push(Entry::Killed { at: self.now, peer });
        }
    }

    fn pause(&mut self, peer: Peer) {
        if let Some(process) = self.process_mut(peer) {
            process.backlog.get_or_insert_default();
        }
    }

    fn resume(&mut self, peer: Peer) {
        let backlog = self
            .process_mut(peer)
            .and_then(|process| process.backlog.take());
        for stimulus in backlog.into_iter().flatten() {
            self.stimulate(peer, stimulus);
        }
    }

    fn isolate(&mut self, group: &[Target]) {
        let inside: Vec<Peer> = group
            .iter()
            .filter_map(|&target| self.resolve(target))
            .collect();
        for outside in self
            .setup
            .cns()
            .map(Peer::Cn)
            .filter(|cn| !inside.contains(cn))
        {
            let both_ways = |&peer: &Peer| [(peer, outside), (outside, peer)];
            self.network.cuts.extend(inside.iter().flat_map(both_ways));
        }
    }

    fn set_carrier(&mut self, link: RouterId, up: bool) {
        if self.ring.set(link, up) {
            for (router, interface) in self.ring.ends(link) {
                self.log.push(Entry::Carrier {
                    at: self.now,
                    router,
                    interface,
                    up,
                });
                self.stimulate(Peer::Router(router), Stimulus::Input(Input::Tick));
            }
        }
    }

    fn recover(&mut self) {
        self.network.cuts.clear();
        (self.network.loss, self.network.jitter) = (0.0, Duration::ZERO);
        for peer in self.setup.peers() {
            match self.process_mut(peer) {
                Some(_) => self.resume(peer),
                None => self.start(peer),
            }
        }
    }

    fn launch(&mut self, flight: Flight) {
        let set = self.network.delays.get(&(flight.from, flight.to)).copied();
        let due = self.now + set.unwrap_or_else(|| self.setup.delay(flight.from, flight.to));
        match self.network.fate(&flight) {
            Fate::Drop => {}
            Fate::Deliver => self.plan(due, Event::Arrival(flight)),
            Fate::Delay(extra) => self.plan(due + extra, Event::Arrival(flight)),
            Fate::Repeat => {
                self.plan(due, Event::Arrival(flight.clone()));
                self.plan(due, Event::Arrival(flight));
            }
        }
    }

    fn plan(&mut self, at: TrueTime, event: Event) {
        self.planned += 1;
        self.agenda
            .insert((at.max(self.now), self.planned), Box::new(event));
    }
}
