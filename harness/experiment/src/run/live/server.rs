//! Carries out live requests.

use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use skewlab_lab::trial::Moment;
use skewlab_net::Problem;

use super::reading::{name, read};
use super::socket::Socket;
use super::{Reply, Request, status};
use crate::plan::ProgramId;
use crate::plan::timeline::{Change, Fault, Target};
use crate::run::drivers::Drivers;
use crate::run::events::Events;
use crate::run::punctuality::{Subject, subjects};
use crate::trial::{State, Trial};

/// How often a restart is looked at.
const RESTART_POLL: Duration = Duration::from_millis(1);

/// How long a trial waits for a program in the background to undo a live fault.
const UNDOING: Duration = Duration::from_secs(30);

pub struct Server {
    socket: Socket,
    /// The callers that wait for these programs to start again.
    restarting: Vec<(Vec<ProgramId>, Sender<Reply>)>,
    /// When the latest fault was made.
    latest: Option<Moment>,
    /// What live faults have hit, and no live change has given back.
    held: HashSet<Subject>,
    /// Whether the trial is over, and only the restarts that have begun are still seen through.
    is_closed: bool,
}

impl Server {
    pub fn start() -> Result<Self> {
        Ok(Self {
            socket: Socket::open()?,
            restarting: Vec::new(),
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
        !self.restarting.is_empty()
    }

    /// How long the trial may sleep.
    pub fn patience(&self) -> Duration {
        if self.restarting.is_empty() {
            Duration::MAX
        } else {
            RESTART_POLL
        }
    }

    /// Whether more live faults are to be expected, so that work which a fault holds up is not given up.
    pub fn may_go_on(&self, trial: &Trial, drivers: &Drivers) -> bool {
        let Some(latest) = self.latest else {
            return false;
        };
        let (now, least) = (
            Moment::now(),
            trial.plan.scenario.duration.unwrap_or_default(),
        );
        let is_early =
            now < trial.clock.start + least.0 || !self.held.is_empty() && now < latest + UNDOING;
        (0..)
            .map(ProgramId)
            .zip(&trial.plan.programs)
            .any(|(id, program)| {
                let may_ask = program.is_foreground || program.name.is_some() && is_early;
                may_ask && !matches!(drivers.state(id), State::Ended | State::Failed)
            })
    }

    fn note(&mut self, change: &Change) {
        for subject in subjects(change) {
            self.latest = Some(Moment::now());
            match change {
                Change::Restore(_)
                | Change::Heal
                | Change::Fault(Fault::Resume | Fault::Restart, _) => self.held.remove(&subject),
                Change::Set { .. } => false,
                _ => self.held.insert(subject),
            };
        }
    }

    /// A change that fails halfway fails the trial, as an event of the timeline would.
    pub fn serve(
        &mut self,
        trial: &mut Trial,
        drivers: &mut Drivers,
        events: &mut Events,
    ) -> Result<()> {
        let mut calls = self.socket.take_calls();
        // A caller that gets no answer says that the trial is over.
        calls.retain(|_| !self.is_closed);
        for (request, caller) in calls {
            let change = match request {
                Request::Status => {
                    answer(&caller, Reply::Done(status::of(trial, drivers, events)?));
                    continue;
                }
                Request::Mark(text) => Ok(Change::Mark(text)),
                Request::Event(keys) => read(trial, drivers, events, keys),
            };
            let change = match change {
                Ok(change) => change,
                Err(problem) => {
                    // Its key is one of an event, which the caller never wrote.
                    answer(
                        &caller,
                        Reply::Refused(
                            Problem {
                                key: String::new(),
                                ..problem
                            }
                            .to_string(),
                        ),
                    );
                    continue;
                }
            };
            self.note(&change);
            let awaited = match &change {
                Change::Fault(Fault::Restart, Target::Programs(group)) => group.clone(),
                _ => Vec::new(),
            };
            match events.make_live(trial, drivers, change) {
                Ok(None) if awaited.is_empty() => answer(&caller, Reply::Done(Value::Null)),
                Ok(None) => self.restarting.push((awaited, caller)),
                Ok(Some(miss)) => answer(&caller, Reply::Failed(miss)),
                Err(error) => {
                    answer(&caller, Reply::Failed(format!("{error:#}")));
                    return Err(error);
                }
            }
        }
        let is_done = |group: &[ProgramId]| {
            group
                .iter()
                .all(|&id| drivers.state(id) != State::Restarting)
        };
        for (group, caller) in self.restarting.extract_if(.., |(group, _)| is_done(group)) {
            let reply = match group.iter().find(|&&id| drivers.state(id) == State::Failed) {
                Some(&id) => Reply::Failed(format!("{} did not start again", name(trial.plan, id))),
                None => Reply::Done(Value::Null),
            };
            answer(&caller, reply);
        }
        Ok(())
    }
}

impl Drop for Server {
    /// A trial can end with a restart half done, as when it fails or is interrupted. The caller must
    /// not be told that nothing has happened.
    fn drop(&mut self) {
        for (_, caller) in &self.restarting {
            let why = "the trial ended before the program started again";
            answer(caller, Reply::Failed(why.into()));
        }
    }
}

fn answer(caller: &Sender<Reply>, reply: Reply) {
    // A caller may be gone, and may even have asked for that.
    caller.send(reply).ok();
}
