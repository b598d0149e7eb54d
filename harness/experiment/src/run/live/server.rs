//! Carries out live requests.

use std::collections::{HashSet, VecDeque};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use skewlab_lab::runner::Moment;
use skewlab_net::change::{Change, ProgramFault, ProgramId};
use skewlab_net::{BadInput, Problem};

use super::admission::admit;
use super::socket::{Caller, Socket};
use super::{Reply, Request, inspection, kinds};
use crate::plan::Plan;
use crate::run::drivers::Drivers;
use crate::run::events::{ANSWER_POLL, Events};
use crate::run::punctuality::{Subject, subjects};
use crate::timeline::Names;
use crate::trial::{State, Trial};

/// How long a trial waits for a program in the background to undo a live fault.
const UNDOING: Duration = Duration::from_secs(30);

pub struct Server<'a> {
    plan: &'a Plan,
    socket: Socket,
    /// The callers that wait for these programs to start again.
    restarting: Vec<(Vec<ProgramId>, Caller)>,
    /// The changes that wait to hear who has a role.
    waiting: VecDeque<(Change, Caller)>,
    /// The callers that get a report once the drivers have advanced.
    reporting: Vec<Caller>,
    /// The failures that the lab has outlived, as it does under `exec` and `up`.
    pub failures: Vec<String>,
    /// When the latest fault was made.
    latest: Option<Moment>,
    /// What live faults have hit, and no live change has given back.
    held: HashSet<Subject>,
    /// Whether the trial is over, and only the restarts that have begun are still seen through.
    is_closed: bool,
}

impl<'a> Server<'a> {
    pub fn start(plan: &'a Plan) -> Result<Self> {
        Ok(Self {
            plan,
            socket: Socket::open()?,
            restarting: Vec::new(),
            waiting: VecDeque::new(),
            reporting: Vec::new(),
            failures: Vec::new(),
            latest: None,
            held: HashSet::new(),
            is_closed: false,
        })
    }

    pub fn bell(&self) -> BorrowedFd<'_> {
        self.socket.bell()
    }

    /// Takes no more requests. Returns whether a caller still waits for a restart.
    pub fn close(&mut self) -> bool {
        self.is_closed = true;
        self.waiting.clear();
        !self.restarting.is_empty()
    }

    /// How long the trial may sleep.
    pub fn patience(&self) -> Duration {
        if !self.reporting.is_empty() {
            Duration::ZERO
        } else if self.restarting.is_empty() && self.waiting.is_empty() {
            Duration::MAX
        } else {
            ANSWER_POLL
        }
    }

    /// Whether more live faults are to be expected, so that work which a fault holds up is not given up.
    pub fn may_go_on(&self, trial: &Trial, drivers: &Drivers) -> bool {
        let Some(latest) = self.latest else {
            return false;
        };
        let (now, least) = (
            Moment::now(),
            self.plan.inputs.scenario.duration.unwrap_or_default(),
        );
        let is_early =
            now < trial.clock().start + least.0 || !self.held.is_empty() && now < latest + UNDOING;
        self.plan
            .timeline
            .declared
            .each_program()
            .any(|(id, program)| {
                let may_ask = program.is_foreground || program.name.is_some() && is_early;
                may_ask && !matches!(drivers.state(id), State::Ended | State::Failed)
            })
    }

    fn note(&mut self, change: &Change) {
        for subject in subjects(change) {
            self.latest = Some(Moment::now());
            match change {
                Change::Set(..) | Change::Limit(..) => false,
                _ if change.kind().undoes => self.held.remove(&subject),
                _ => self.held.insert(subject),
            };
        }
    }

    pub fn report(&self, trial: &Trial, events: &Events) -> Value {
        inspection::report(self.plan, trial, events, &self.failures)
    }

    /// A change that fails halfway fails the trial, as an event of the timeline would.
    pub fn serve(
        &mut self,
        trial: &mut Trial,
        drivers: &mut Drivers,
        events: &mut Events,
    ) -> Result<()> {
        for caller in std::mem::take(&mut self.reporting) {
            answer(&caller, Reply::Done(self.report(trial, events)));
        }
        self.make_waiting(trial, drivers, events)?;
        let mut calls = self.socket.take_calls();
        // A caller that gets no answer says that the trial is over.
        calls.retain(|_| !self.is_closed);
        for (request, caller) in calls {
            let (plan, lab) = (self.plan, &trial.lab);
            let plain = |answer: Result<Value>| answer.map(|it| (it, Vec::new()));
            let answered = match request {
                Request::Change {
                    key,
                    words,
                    one_way,
                } => {
                    let names = Names::new(&plan.inputs, &plan.timeline.declared);
                    let kind = kinds().find(|kind| kind.key == key);
                    let change = kind
                        .ok_or_else(|| {
                            Problem::at("", format!("{key:?} is not a change that skewlab knows"))
                        })
                        .and_then(|kind| names.read_words(kind, &words, one_way))
                        .and_then(|change| admit(plan, lab, drivers, events, change));
                    match change {
                        Ok(change) => self.waiting.push_back((change, caller)),
                        Err(mut problem) => {
                            // Its key is one of an event, which the caller never wrote.
                            problem.key.clear();
                            answer(&caller, Reply::Refused(problem.to_string()));
                        }
                    }
                    self.make_waiting(trial, drivers, events)?;
                    continue;
                }
                Request::Report => {
                    // The drivers must first notice what has just failed.
                    drivers.each().for_each(|driver| driver.hurry());
                    self.reporting.push(caller);
                    continue;
                }
                Request::Status => plain(inspection::status(plan, lab, drivers, events)),
                Request::Verdict => plain(inspection::verdict(lab, events)),
                Request::Socket {
                    host,
                    family,
                    kind,
                    protocol,
                } => inspection::socket(lab, &host, (family, kind, protocol)),
                Request::Enter { host } => inspection::entrance(lab, &host),
                Request::Publish(_) | Request::Down => {
                    Err(BadInput("this works only from outside a lab that is up".into()).into())
                }
            };
            caller.send(Reply::of(answered)).ok();
        }
        let is_done = |group: &[ProgramId]| {
            group
                .iter()
                .all(|&id| drivers.state(id) != State::Restarting)
        };
        for (group, caller) in self.restarting.extract_if(.., |(group, _)| is_done(group)) {
            let reply = match group.iter().find(|&&id| drivers.state(id) == State::Failed) {
                Some(&id) => {
                    let name = self
                        .plan
                        .timeline
                        .declared
                        .name(&self.plan.inputs.network, id);
                    Reply::Failed(format!("{name} did not start again"))
                }
                None => Reply::Done(Value::Null),
            };
            answer(&caller, reply);
        }
        Ok(())
    }

    /// A change that waits for a role holds up no other, since the role's command may make one.
    fn make_waiting(
        &mut self,
        trial: &mut Trial,
        drivers: &mut Drivers,
        events: &mut Events,
    ) -> Result<()> {
        for _ in 0..self.waiting.len() {
            let Some(call) = self.waiting.pop_front() else {
                break;
            };
            match events.can_make(trial, drivers, &call.0)? {
                true => self.make(trial, drivers, events, call)?,
                false => self.waiting.push_back(call),
            }
        }
        Ok(())
    }

    fn make(
        &mut self,
        trial: &mut Trial,
        drivers: &mut Drivers,
        events: &mut Events,
        (change, caller): (Change, Caller),
    ) -> Result<()> {
        self.note(&change);
        let is_restart = matches!(change, Change::Program(ProgramFault::Restart, _));
        match events.make_live(trial, drivers, change) {
            Ok(Ok(programs)) if is_restart => self.restarting.push((programs, caller)),
            Ok(Ok(_)) => answer(&caller, Reply::Done(Value::Null)),
            Ok(Err(miss)) => answer(&caller, Reply::Failed(miss)),
            Err(error) => {
                answer(&caller, Reply::Failed(format!("{error:#}")));
                return Err(error);
            }
        }
        Ok(())
    }
}

impl Drop for Server<'_> {
    /// A trial can end with a restart half done, as when it fails or is interrupted. The caller must
    /// not be told that nothing has happened.
    fn drop(&mut self) {
        for (_, caller) in &self.restarting {
            let why = "the trial ended before the program started again";
            answer(caller, Reply::Failed(why.into()));
        }
    }
}

fn answer(caller: &Caller, reply: Reply) {
    // A caller may be gone, and may even have asked for that.
    caller.send((reply, Vec::new())).ok();
}
