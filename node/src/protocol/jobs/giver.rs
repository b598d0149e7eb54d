//! The overloaded side of rebalancing: finds a helper, and decides what it gets.

use std::collections::BTreeMap;
use std::time::Duration;

use skewlab_contract::{CnId, JobFact, MoveRule};

use super::queue::Queue;
use super::split::{self, Side};
use super::step::Step;
use crate::protocol::message::jobs::{Message, Queued};
use crate::protocol::time::Instant;

#[derive(Default)]
pub struct Giver {
    /// Those that have not answered a `Reserve` yet, and until when they may.
    asked: BTreeMap<CnId, Instant>,
    /// Those not worth asking, and until when. Anyone else may be idle.
    busy: BTreeMap<CnId, Instant>,
    cooling_until: Option<Instant>,
    checkpoint: Checkpoint,
}

/// The paper's one chance in a batch.
#[derive(Default)]
enum Checkpoint {
    #[default]
    Ahead,
    /// Those still to ask, the nearest last.
    Asking(Vec<CnId>),
    Passed,
}

impl Giver {
    /// Asks for help if the rule calls for it. The PCN only looks idle, so it is never asked.
    pub fn poll(&mut self, step: &mut Step, queue: &Queue) {
        let (now, setup, pcn) = (step.now, step.setup, step.pcn);
        for (silent, _) in self.asked.extract_if(.., |_, until| *until <= now) {
            self.busy.insert(silent, now + setup.patience);
        }
        self.busy.retain(|_, until| *until > now);
        if queue.length() == 0 {
            self.checkpoint = Checkpoint::Ahead;
        }
        let load = queue.load(now);
        let overloaded = queue.waiting() > 0 && load > setup.settings.high;
        let others = setup.cns().filter(|&cn| cn != setup.me && Some(cn) != pcn);
        match setup.settings.rule {
            MoveRule::Repaired
                if overloaded && self.cooling_until.is_none_or(|until| until <= now) =>
            {
                for cn in others {
                    // The question, the grant and the jobs each cross the path.
                    let in_time = step.delay(cn) * 3 < load;
                    if in_time && !self.busy.contains_key(&cn) && !self.asked.contains_key(&cn) {
                        self.ask(step, cn);
                    }
                }
            }
            MoveRule::Repaired => {}
            MoveRule::Paper => {
                let reached = queue
                    .progress()
                    .is_some_and(|done| done >= setup.settings.checkpoint);
                if reached && matches!(self.checkpoint, Checkpoint::Ahead) {
                    let mut candidates = Vec::from_iter(others.filter(|_| overloaded));
                    candidates.sort_by_key(|&cn| std::cmp::Reverse((step.delay(cn), cn)));
                    self.checkpoint = Checkpoint::Asking(candidates);
                }
                if let Checkpoint::Asking(candidates) = &mut self.checkpoint
                    && self.asked.is_empty()
                {
                    match candidates.pop() {
                        Some(cn) => self.ask(step, cn),
                        None => self.checkpoint = Checkpoint::Passed,
                    }
                }
            }
        }
    }

    fn ask(&mut self, step: &mut Step, cn: CnId) {
        self.asked.insert(cn, step.now + step.setup.resend);
        step.send(cn, Message::Reserve);
    }

    /// The jobs for a helper that has granted a reservation with this load.
    pub fn give(
        &mut self,
        step: &mut Step,
        queue: &mut Queue,
        to: CnId,
        load: Duration,
    ) -> Vec<Queued> {
        let setup = step.setup;
        let mut jobs = match setup.settings.rule {
            _ if self.asked.remove(&to).is_none() => Vec::new(),
            MoveRule::Paper => {
                self.checkpoint = Checkpoint::Passed;
                split::half(queue)
            }
            MoveRule::Repaired => {
                let giver = Side {
                    busy_for: queue.load(step.now),
                    speed: setup.speed(setup.me),
                };
                let left = load.saturating_sub(step.delay(to));
                let helper = Side {
                    busy_for: left.max(step.delay(to)),
                    speed: setup.speed(to),
                };
                split::level(
                    queue,
                    giver,
                    helper,
                    1 + self.asked.len(),
                    setup.settings.max_moves,
                )
            }
        };
        self.busy
            .insert(to, step.now + setup.settings.cooldown.max(super::TICK));
        for queued in &mut jobs {
            queued.moves = queued.moves.saturating_add(1);
        }
        match jobs.len() as u32 {
            0 => step.send(to, Message::Release),
            count => step.fact(JobFact::Gave { to, jobs: count }),
        }
        jobs
    }

    pub fn refused(&mut self, step: &Step, by: CnId) {
        self.asked.remove(&by);
        // It will say when it is idle, so the limit matters only if that message is lost.
        self.busy.insert(by, step.now + step.setup.patience);
    }

    pub fn heard_idle(&mut self, cn: CnId) {
        self.busy.remove(&cn);
    }

    pub fn cool_down(&mut self, step: &Step) {
        self.cooling_until = Some(step.now + step.setup.settings.cooldown);
    }
}
