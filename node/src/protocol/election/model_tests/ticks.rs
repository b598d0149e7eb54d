//! The model's time: CNs act only at whole ticks.

use std::time::Duration;

use skewlab_contract::ChosenTimers;

use crate::protocol::election::jitter::Jitter;

/// True time. No clock drifts.
pub type Tick = u8;

pub const TICK: Duration = Duration::from_millis(100);

/// The fewest whole ticks that are valid. The lease is the default, 3.8 ticks, so it ends in the
/// same tick as the promises under it, and an error of one tick in either is an overlap.
pub fn timers() -> ChosenTimers {
    ChosenTimers {
        t1: Some(TICK),
        t2: Some(TICK * 4),
        t3: Some(TICK),
        ..ChosenTimers::default()
    }
}

/// Rounded up: to CNs that act only at ticks, that is when `span` is over.
pub fn ticks(span: Duration) -> Tick {
    Tick::try_from(span.as_nanos().div_ceil(TICK.as_nanos())).expect("a time near the horizon")
}

/// Stands in for the random generator. A step is repeated until it has drawn every sequence of
/// waits that end at different ticks.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Draws {
    /// Each wait of the step, and the longest that it could be.
    script: Vec<(Tick, Tick)>,
    drawn: usize,
}

impl Draws {
    /// The draws for the next repeat, counting like an odometer.
    pub fn next(mut self) -> Option<Self> {
        self.drawn = 0;
        loop {
            let (wait, longest) = self.script.pop()?;
            if wait < longest {
                self.script.push((wait + 1, longest));
                return Some(self);
            }
        }
    }
}

impl Jitter for Draws {
    fn between(&mut self, shortest: Duration, longest: Duration) -> Duration {
        if self.drawn == self.script.len() {
            self.script.push((ticks(shortest), ticks(longest)));
        }
        let (wait, _) = self.script[self.drawn];
        self.drawn += 1;
        TICK * wait.into()
    }
}

#[test]
fn repeats_of_a_step_draw_every_sequence_of_waits() {
    let mut sequences = Vec::new();
    let mut next = Some(Draws::default());
    while let Some(mut draws) = next {
        let first = draws.between(TICK / 2, TICK * 2);
        let second = draws.between(first, TICK * 5 / 2);
        sequences.push((ticks(first), ticks(second)));
        next = draws.next();
    }
    assert_eq!(sequences, [(1, 1), (1, 2), (1, 3), (2, 2), (2, 3)]);
}
