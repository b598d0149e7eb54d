//! The events of a trial: the timeline's, each at its time, and live ones as they come.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use skewlab_lab::runner::{Moment, Priority, RaisedPriority};
use skewlab_net::change::{Change, ProgramId};

use super::aliases::Aliases;
use super::batch::{self, Crashed, Event};
use super::drivers::Drivers;
use super::punctuality;
use crate::plan::Plan;
use crate::timeline::Timed;
use crate::trial::{Applied, Recorder, Trial};

/// How often the answer to a role's command is looked for.
pub const ANSWER_POLL: Duration = Duration::from_millis(1);

pub struct Events<'a> {
    plan: &'a Plan,
    /// Each with how late it may be.
    pending: VecDeque<(Timed, Duration)>,
    /// The latest of the events that were later than they may be.
    pub latest: Option<(String, Duration)>,
    /// Those in force, each as its groups in words.
    pub partitions: Vec<String>,
    /// Those that have been made, in words.
    pub history: Vec<(Moment, String)>,
    crashed: Crashed,
    aliases: Aliases,
    /// Whether the next batch waits to hear who has a role.
    is_asking: bool,
    priority: Option<RaisedPriority>,
    /// They wait here until the trial's start is known.
    unrecorded: Vec<Event>,
    untold: VecDeque<Applied>,
}

impl<'a> Events<'a> {
    pub fn new(plan: &'a Plan, timeline: Vec<Timed>) -> Self {
        let allowances = punctuality::allowances(&timeline);
        Self {
            plan,
            pending: timeline.into_iter().zip(allowances).collect(),
            latest: None,
            partitions: Vec::new(),
            history: Vec::new(),
            crashed: Crashed::new(),
            aliases: Aliases::default(),
            is_asking: false,
            priority: None,
            unrecorded: Vec::new(),
            untold: VecDeque::new(),
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = &Timed> {
        self.pending.iter().map(|(timed, _)| timed)
    }

    /// When the next batch is due, or else when to look again for the answer that it waits for.
    pub fn next_due(&self, trial: &Trial) -> Option<Moment> {
        let look_again = self.is_asking.then(|| Moment::now() + ANSWER_POLL);
        look_again.or(self.planned_next(trial))
    }

    /// Says whether it is known whom a live change would hit. Call it until it is.
    pub fn can_make(
        &mut self,
        trial: &Trial,
        drivers: &mut Drivers,
        change: &Change,
    ) -> Result<bool> {
        (self.aliases).find(
            &self.plan.timeline.declared,
            (trial, drivers),
            [change].into_iter(),
        )
    }

    fn planned_next(&self, trial: &Trial) -> Option<Moment> {
        self.pending
            .front()
            .map(|(next, _)| trial.clock().start + next.at)
    }

    /// Makes the next batch of events if it is due. Gives the next batch that drivers have not heard of.
    pub fn advance(&mut self, trial: &mut Trial, drivers: &mut Drivers) -> Result<Option<Applied>> {
        match self.planned_next(trial) {
            None => self.priority = None,
            Some(due) => {
                // An event must not queue for a core behind the programs that it is to hit.
                self.priority
                    .get_or_insert_with(|| RaisedPriority::ask(Priority::Timeline));
                if Moment::now() >= due {
                    self.make_planned(trial, drivers, due)?;
                }
            }
        }
        self.record(&mut trial.recorder)?;
        Ok(self.untold.pop_front())
    }

    /// Makes a change at once. Gives the programs that it hit, or a warning if it found none.
    pub fn make_live(
        &mut self,
        trial: &mut Trial,
        drivers: &mut Drivers,
        change: Change,
    ) -> Result<Result<Vec<ProgramId>, String>> {
        let mut events = vec![Event::new(change, None)];
        self.make(trial, drivers, &mut events)?;
        let hit = (events[0].miss(self.plan)).map_or_else(|| Ok(events[0].programs.clone()), Err);
        self.unrecorded.extend(events);
        Ok(hit)
    }

    pub fn record(&mut self, recorder: &mut Recorder) -> Result<()> {
        self.unrecorded
            .drain(..)
            .try_for_each(|event| event.record(self.plan, recorder))
    }

    fn make_planned(
        &mut self,
        trial: &mut Trial,
        drivers: &mut Drivers,
        due: Moment,
    ) -> Result<()> {
        let (mut events, mut allowances) = (Vec::new(), Vec::new());
        let at = due - trial.clock().start;
        let batch = self.pending.iter().take_while(|(next, _)| next.at == at);
        let changes = batch.map(|(next, _)| &next.change);
        let is_known =
            (self.aliases).find(&self.plan.timeline.declared, (trial, drivers), changes)?;
        // The time that a role's command takes is no lateness of the machine's.
        let due = match std::mem::replace(&mut self.is_asking, !is_known) {
            _ if !is_known => return Ok(()),
            true => Moment::now(),
            false => due,
        };
        while let Some((timed, allowance)) = self.pending.pop_front_if(|(next, _)| next.at == at) {
            events.push(Event::new(timed.change, Some(at)));
            allowances.push(allowance);
        }
        self.make(trial, drivers, &mut events)?;
        for (event, allowance) in events.iter().zip(allowances) {
            let late = event.in_force - due;
            if late > allowance && self.latest.as_ref().is_none_or(|(_, worst)| late > *worst) {
                self.latest = Some((event.name(self.plan), late));
            }
            if let Some(miss) = event.miss(self.plan) {
                tracing::warn!("{miss}");
            }
        }
        self.unrecorded.extend(events);
        Ok(())
    }

    fn make(
        &mut self,
        trial: &mut Trial,
        drivers: &mut Drivers,
        events: &mut [Event],
    ) -> Result<()> {
        self.untold.push_back(batch::apply(
            self.plan,
            trial,
            (drivers, &mut self.aliases, &mut self.crashed),
            events,
        )?);
        for event in events {
            tracing::debug!("made the event {}", event.name(self.plan));
            let words = format!(
                "{} {}",
                event.change.kind().key,
                event.describe(self.plan).1
            );
            self.history.push((event.in_force, words.trim().into()));
            match event.change {
                Change::Partition { .. } => self.partitions.push(event.describe(self.plan).1),
                Change::Heal => self.partitions.clear(),
                _ => {}
            }
        }
        Ok(())
    }
}
