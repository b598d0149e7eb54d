//! How many requests a CN lets wait.
//!
//! By Little's law, a request that finds as many waiting as were answered in the last `target` takes
//! about that long. Any more would only lengthen the queues until nothing is answered in time.

use std::collections::VecDeque;
use std::time::Duration;

use crate::protocol::time::Instant;

/// So many may always wait while answers are prompt. It carries a burst, or a failover.
const ROOM: usize = 4096;
/// And so many under strain, to find out when that is over.
const ROOM_UNDER_STRAIN: usize = 32;

pub struct Admission {
    target: Duration,

    /// The answers of the last `target`.
    answers: VecDeque<Instant>,
    /// When the latest request was made that has been answered.
    reached: Instant,
    /// Since when no answer has been prompt.
    late_since: Option<Instant>,
    strained_until: Instant,
}

impl Admission {
    pub fn new(target: Duration) -> Self {
        Self {
            target,
            answers: VecDeque::new(),
            reached: Instant::default(),
            late_since: None,
            strained_until: Instant::default(),
        }
    }

    pub fn admits(&mut self, now: Instant, waiting: usize) -> bool {
        while self
            .answers
            .pop_front_if(|at| now - *at > self.target)
            .is_some()
        {}
        let is_strained = now < self.strained_until;
        let least = if is_strained { ROOM_UNDER_STRAIN } else { ROOM };
        let has_room = waiting < self.answers.len().max(least);
        // Answers are prompt again only because the excess is refused.
        if is_strained && !has_room {
            self.strain(now);
        }
        has_room
    }

    /// Whether answers are coming, and have not yet got to a request of that time. It is then
    /// queued rather than lost, and sending it again would double the queue.
    pub fn is_queued(&self, now: Instant, asked: Instant) -> bool {
        self.reached < asked
            && self
                .answers
                .back()
                .is_some_and(|&last| now - last <= self.target / 4)
    }

    pub fn answered(&mut self, now: Instant, asked: Instant) {
        self.answers.push_back(now);
        self.reached = self.reached.max(asked);
        match now - asked > self.target {
            true => self.was_late(now),
            false => self.late_since = None,
        }
    }

    /// Late answers that come in a burst, after a failover or a lost packet, are no strain.
    pub fn was_late(&mut self, now: Instant) {
        if now - *self.late_since.get_or_insert(now) >= self.target {
            self.strain(now);
        }
    }

    fn strain(&mut self, now: Instant) {
        self.strained_until = now + self.target;
    }
}
