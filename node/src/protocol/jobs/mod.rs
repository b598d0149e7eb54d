//! Job queues, rebalanced by thresholds.
//!
//! The PCN places jobs on the SCNs, and an overloaded SCN gives some to an idle one. Queues live
//! in memory: the PCN finds by a census what a fault has lost, and submits it again. A job may
//! therefore run twice, but a majority stores its result, so only one is ever accepted.

mod acceptor;
mod census;
mod courier;
mod giver;
mod helper;
mod placement;
mod queue;
mod registrar;
mod reporter;
mod split;
mod step;
mod worker;

use std::collections::BTreeMap;
use std::time::Duration;

use skewlab_contract::{CnConfig, CnId, Job, JobFact, JobId, JobPolicy, Start, Submission};

use self::acceptor::Acceptor;
use self::census::Census;
use self::placement::Placement;
use self::registrar::Registrar;
use self::step::{Setup, Step};
use self::worker::Worker;
use super::context::Context;
use super::durable::JobEntry;
use super::message::jobs::{Message, Queued};
use super::time::{Instant, earliest};

/// How often a CN with work in hand looks at its timers, and the least time between two reports.
const TICK: Duration = Duration::from_millis(10);

pub struct Jobs {
    setup: Setup,
    state: State,
    deadline: Option<Instant>,
}

struct State {
    /// Every job that was submitted, and when.
    known: BTreeMap<JobId, (Job, Instant)>,
    worker: Worker,
    placement: Placement,
    reign: Option<Reign>,
    /// After it was outranked, a PCN leaves the other some time.
    claim_after: Option<Instant>,
}

/// A PCN's work under one ballot.
struct Reign {
    registrar: Registrar,
    census: Census,
}

impl Jobs {
    /// None if the configuration has no job settings.
    pub fn new(config: &CnConfig, incarnation: u64) -> Option<Self> {
        let setup = Setup::new(config, incarnation)?;
        let state = State {
            known: BTreeMap::new(),
            worker: Worker::new(&setup),
            placement: Placement::default(),
            reign: None,
            claim_after: None,
        };
        Some(Self {
            setup,
            state,
            deadline: None,
        })
    }

    /// Before anything else, takes up the entries that this CN wrote in its earlier lives.
    pub fn recover(&mut self, journal: &[JobEntry]) {
        self.state.worker.acceptor = Acceptor::recover(journal);
    }

    /// The election's T = p·λ.
    pub fn load(&self) -> Duration {
        self.state.worker.queue.election_load()
    }

    pub fn needs_round_trips(&self) -> bool {
        self.setup.settings.policy != JobPolicy::Static
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn submit(&mut self, cx: &mut Context, submissions: Vec<Submission>) {
        let step = &mut Step::of(cx, &self.setup);
        self.state.worker.work(step);
        for submission in submissions {
            self.state.submit(step, submission);
        }
    }

    pub fn receive(&mut self, cx: &mut Context, from: CnId, message: Message) {
        self.state
            .receive(&mut Step::of(cx, &self.setup), from, message);
    }

    /// Acts on the time, and on whatever has just come in.
    pub fn advance(&mut self, cx: &mut Context) {
        let members = cx.standing.members.iter().map(|member| member.id);
        let scns = Vec::from_iter(members.filter(|&cn| cn != cx.me));
        // Until it has polled, a new PCN does not know who is alive (E8).
        let leads = cx.standing.pcn == Some(cx.me) && !cx.standing.members.is_empty();
        let (state, step) = (&mut self.state, &mut Step::of(cx, &self.setup));
        state.worker.may_start = !step.is_pcn() || leads && scns.is_empty();
        state.worker.work(step);
        if leads {
            state.lead(step, &scns);
        } else {
            state.reign = None;
        }
        state.worker.work(step);
        state.worker.poll(step);

        let has_duties = match &state.reign {
            Some(reign) => reign.census.is_waiting() || reign.registrar.is_waiting(&scns),
            None => leads && !state.known.is_empty(),
        };
        let tick = (has_duties || state.worker.is_waiting()).then_some(step.now + TICK);
        self.deadline = earliest([tick, state.worker.queue.deadline()]);
    }
}

impl State {
    fn submit(&mut self, step: &Step, Submission { job, start }: Submission) {
        if self.known.insert(job.id, (job, step.now)).is_some() {
            return;
        }
        if let Some(reign) = self
            .reign
            .as_mut()
            .filter(|reign| !reign.registrar.has(job.id))
        {
            reign.census.open(job.id, step.now);
        }
        match start {
            Start::On(cn) if cn != step.setup.me => self.placement.expect(step, cn, job.estimate),
            Start::Placed if !step.is_pcn() => {}
            Start::Earlier => {}
            Start::On(_) | Start::Placed => self.worker.queue.push(Queued { job, moves: 0 }),
        }
    }

    fn receive(&mut self, step: &mut Step, from: CnId, message: Message) {
        let worker = &mut self.worker;
        worker.work(step);
        let under = |ballot| move |reign: &&mut Reign| reign.registrar.ballot == ballot;
        match message {
            Message::Transfer { id, cause, jobs } => worker.take(step, from, id, cause, jobs),
            Message::Taken { id, load } => {
                worker.courier.acknowledge(step.now, from, id);
                self.placement.note_load(step, from, load);
            }
            Message::Reserve => {
                let load = worker.queue.load(step.now);
                worker.helper.reserve(step, from, load);
            }
            Message::Grant { load } => worker.give(step, from, load),
            Message::Refuse => worker.giver.refused(step, from),
            Message::Release => worker.helper.release(from),
            Message::Idle => worker.giver.heard_idle(from),
            Message::Census { ballot, serial } => worker.answer_census(step, ballot, serial),
            Message::Store {
                ballot,
                start,
                results,
            } => worker.store(step, ballot, start, &results),
            Message::Report { load, results } => {
                self.placement.note_load(step, from, load);
                if let Some(reign) = &mut self.reign {
                    for result in results {
                        reign.registrar.offer(step, None, result);
                        reign.census.close(result.job);
                    }
                }
            }
            Message::Holdings {
                ballot,
                serial,
                held,
                earlier,
            } => {
                if let Some(reign) = self.reign.as_mut().filter(under(ballot)) {
                    reign.registrar.promise(step, from, &earlier);
                    earlier
                        .iter()
                        .for_each(|stored| reign.census.close(stored.result.job));
                    reign.census.answer(from, serial, &held);
                }
            }
            Message::Stored { ballot, count } => {
                if let Some(reign) = self.reign.as_mut().filter(under(ballot)) {
                    reign.registrar.stored(step, from, count);
                }
            }
            Message::Outranked { by } => {
                if self
                    .reign
                    .take_if(|reign| reign.registrar.ballot < by)
                    .is_some()
                {
                    self.claim_after = Some(step.now + step.setup.patience);
                    // If this fails, the acceptor is past `by` already, and so is the next claim.
                    worker.acceptor.promise(step, by).ok();
                }
            }
        }
    }

    /// A PCN's duties. Whatever waits in its own queue goes to the SCNs, if there are any.
    fn lead(&mut self, step: &mut Step, scns: &[CnId]) {
        let worker = &mut self.worker;
        if self.reign.is_none()
            && !self.known.is_empty()
            && self.claim_after.is_none_or(|after| after <= step.now)
        {
            let ballot = worker.acceptor.claim(step);
            let mut census = Census::new(step.now, ballot);
            self.known
                .iter()
                .for_each(|(&job, &(_, submitted))| census.open(job, submitted));
            self.reign = Some(Reign {
                registrar: Registrar::new(step, ballot),
                census,
            });
        }
        if let Some(reign) = &mut self.reign {
            let lost = reign.census.poll(step, scns);
            if !lost.is_empty() {
                step.fact(JobFact::Resubmitted {
                    jobs: lost.len() as u32,
                });
            }
            for job in lost {
                worker.queue.push(Queued {
                    job: self.known[&job].0,
                    moves: 0,
                });
            }
            reign.registrar.poll(step, scns);
        }
        if !scns.is_empty() && worker.queue.waiting() > 0 {
            self.placement
                .place(step, &mut worker.courier, scns, worker.queue.take_waiting());
        }
    }
}
