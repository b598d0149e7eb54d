//! The composer: it runs a CN's protocols side by side, and passes plain values between them.

use skewlab_contract::{Action, Algorithm, Class, CnConfig, CnId, Fact, Peer, RscnRule};

use super::archived;
use super::context::Context;
use super::durable::{Durable, JobEntry};
use super::election::Election;
use super::history::disk::{DiskReply, Recovered};
use super::history::{self, ClientId, History, Wish};
use super::jobs::Jobs;
use super::message::{Message, Packet};
use super::outbox::{Outbox, Output};
use super::pinger::Pinger;
use super::standing::{Load, Standing, Status};
use super::time::{Instant, Now, earliest};
use super::views::Views;

/// What happened to a CN.
#[derive(Debug)]
pub enum Input {
    /// Only time has passed.
    Tick,
    Packet {
        from: Peer,
        packet: Packet,
    },
    Action(Action),
    /// Work outside the job queue now amounts to this.
    OtherLoad(Load),
    Disk(Vec<DiskReply>),
    Wish(ClientId, Wish),
}

pub struct Node {
    me: CnId,
    incarnation: u64,
    election: Election,
    views: Views,
    jobs: Option<Jobs>,
    history: History,
    pinger: Pinger,
    chooses_rscn_by_delay: bool,
    archives_views: bool,
    other_load: Load,
    out: Outbox,
}

impl Node {
    /// `stored` is what the last run persisted. The first step carries out the start's outputs.
    pub fn new(config: &CnConfig, stored: Durable, history: Recovered, now: Now) -> Self {
        let durable = Durable {
            incarnation: stored.incarnation + 1,
            ..stored
        };
        let mut out = Outbox::new(Peer::Cn(config.id));
        out.persist(durable);
        Self {
            me: config.id,
            incarnation: durable.incarnation,
            election: Election::new(config, durable, now.instant),
            views: Views::new(config, durable.incarnation, now.instant),
            jobs: Jobs::new(config, durable.incarnation),
            history: History::new(config, durable.incarnation, history, now),
            pinger: Pinger::new(config.id, durable.incarnation, config.cluster.cns.len()),
            chooses_rscn_by_delay: config.views.rscn == RscnRule::Delay
                && config.views.algorithm == Algorithm::Scvca,
            archives_views: !config.views.skips_archive,
            other_load: Load::default(),
            out,
        }
    }

    /// Before the first step, takes up each [`Output::JobEntry`] of earlier runs.
    pub(crate) fn recover_jobs(&mut self, journal: &[JobEntry]) {
        if let Some(jobs) = &mut self.jobs {
            jobs.recover(journal);
        }
    }

    /// The classes of message for which a CN keeps a connection open to every other. Those of any
    /// other class are opened when first needed.
    pub(crate) fn standing_lanes(&self) -> Vec<Class> {
        let mut lanes = vec![Class::Election, Class::View];
        lanes.extend(self.jobs.is_some().then_some(Class::Jobs));
        lanes
    }

    /// How often this CN has started, this time included.
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    pub fn standing(&self) -> &Standing {
        self.election.standing()
    }

    /// Whether this CN follows a PCN, or is one, and can do its share of the work.
    pub fn is_ready(&self) -> bool {
        let standing = self.standing();
        standing.pcn.is_some()
            && standing.roster.contains(self.me)
            && self.views.is_ready(standing)
            && self.has_measured()
    }

    /// The class that pings are charged to, while any protocol needs them. History comes last,
    /// because on its connections a ping waits behind records.
    fn class_of_pings(&self) -> Option<Class> {
        if self.chooses_rscn_by_delay {
            // Like the polls, which bring the loads, they are sent whether or not a view is asked for.
            Some(Class::Election)
        } else if self.jobs.as_ref().is_some_and(Jobs::needs_round_trips) {
            Some(Class::Jobs)
        } else {
            self.history.needs_round_trips().then_some(Class::History)
        }
    }

    fn has_measured(&self) -> bool {
        let roster = &self.standing().roster;
        (self.class_of_pings().is_none() || self.pinger.knows_own_paths(roster))
            && (!self.chooses_rscn_by_delay || self.pinger.knows_all_paths(roster))
    }

    /// When the node next needs an [`Input::Tick`].
    pub fn deadline(&self) -> Option<Instant> {
        earliest([
            Some(self.election.deadline()),
            self.views.deadline(),
            self.jobs.as_ref().and_then(Jobs::deadline),
            self.history.deadline(),
            self.pinger.deadline(),
        ])
    }

    pub fn step(&mut self, now: Now, input: Input) -> Vec<Output> {
        // Before anything else, so that a PCN that was paused past its lease serves nothing.
        self.election
            .advance(now.instant, self.status(), &mut self.out);
        match input {
            Input::Tick => {}
            Input::Packet { from, packet } => self.receive(now, from, packet),
            Input::Action(action) => self.act(now, action),
            Input::OtherLoad(load) => self.other_load = load,
            Input::Disk(replies) => self.history.disk_replied(now, replies),
            Input::Wish(client, wish) => self.history.serve(now, client, wish),
        }
        self.advance(now);
        while let Some(packet) = self.out.next_to_myself() {
            self.receive(now, Peer::Cn(self.me), packet);
            self.advance(now);
        }
        self.measure(now);
        self.advance_history(now);
        let outputs = self.out.take();
        let archived = outputs.iter().filter(|_| self.archives_views);
        for view in archived.filter_map(archived::served_by) {
            self.history.archive(now, view);
        }
        outputs
    }

    /// Ahead of the history service, so that a reader has its first pongs by the time that it has
    /// located its block.
    fn measure(&mut self, now: Now) {
        let (class, roster) = (self.class_of_pings(), &self.election.standing().roster);
        self.pinger
            .advance(now.instant, class, roster, &mut self.out);
        if let Some(round_trips) = self.pinger.take_news() {
            self.history.set_round_trips(round_trips.clone());
        }
    }

    /// Last in a step, so that it holds up no view. No other protocol depends on it.
    fn advance_history(&mut self, now: Now) {
        let standing = self.election.standing();
        let live = standing.serving.then_some(&*standing.roster.live);
        self.history
            .observe(now, standing.epoch, live, self.status().load.into());
        for output in self.history.advance(now) {
            match output {
                history::Output::Send(history::Outgoing {
                    to,
                    message,
                    resend,
                }) => {
                    self.out
                        .transmit(Peer::Cn(to), Message::History(message), resend);
                }
                history::Output::Disk(request) => self.out.push(Output::Disk(request)),
                history::Output::Fact(fact) => self.out.record(Fact::History(fact)),
                history::Output::Client(client, notice) => {
                    self.out.push(Output::Notice(client, notice));
                }
            }
        }
    }

    fn status(&self) -> Status {
        let queued = Load::from(self.jobs.as_ref().map(Jobs::load).unwrap_or_default());
        Status {
            load: Load(self.other_load.0.saturating_add(queued.0)),
            pushed: self.views.pushed(),
        }
    }

    fn receive(&mut self, now: Now, from: Peer, packet: Packet) {
        // Its epoch is not heeded, so that measuring has no say in an election.
        if let (Peer::Cn(cn), Message::Ping(message)) = (from, &packet.message) {
            return self
                .pinger
                .receive(now.instant, cn, message.clone(), &mut self.out);
        }
        let status = self.status();
        self.election
            .observe(now.instant, packet.epoch, &mut self.out);
        let cx = &mut context(self.me, now, &self.election, &self.pinger, &mut self.out);
        match (from, packet.message) {
            (Peer::Cn(cn), Message::View(message)) => self.views.receive(cx, cn, message),
            (Peer::Router(router), Message::Report(message)) => {
                self.views.report(cx, router, message)
            }
            (Peer::Cn(cn), Message::Election(message)) => {
                self.election.receive(
                    now.instant,
                    status,
                    (cn, packet.epoch),
                    message,
                    &mut self.out,
                );
            }
            (Peer::Cn(cn), Message::Jobs(message)) if let Some(jobs) = &mut self.jobs => {
                jobs.receive(cx, cn, message)
            }
            (Peer::Cn(cn), Message::History(message)) => self.history.receive(now, cn, message),
            _ => {}
        }
    }

    fn act(&mut self, now: Now, action: Action) {
        let cx = &mut context(self.me, now, &self.election, &self.pinger, &mut self.out);
        match action {
            Action::Request {
                ticket,
                granularity,
                fresh,
            } => {
                self.views.request(cx, ticket, granularity, fresh);
            }
            Action::Submit(submissions) => {
                if let Some(jobs) = &mut self.jobs {
                    jobs.submit(cx, submissions);
                }
            }
            Action::History(action) => self.history.act(now, action),
            // The clocks are the driver's.
            Action::StepClock { .. } => {}
        }
    }

    /// Lets each protocol act on its timers and on any change of standing.
    fn advance(&mut self, now: Now) {
        let cx = &mut context(self.me, now, &self.election, &self.pinger, &mut self.out);
        self.views.advance(cx);
        if let Some(jobs) = &mut self.jobs {
            jobs.advance(cx);
        }
    }
}

fn context<'a>(
    me: CnId,
    now: Now,
    election: &'a Election,
    pinger: &'a Pinger,
    out: &'a mut Outbox,
) -> Context<'a> {
    Context {
        me,
        now: now.instant,
        wall: now.wall,
        standing: election.standing(),
        round_trips: pinger.round_trips(),
        out,
    }
}
