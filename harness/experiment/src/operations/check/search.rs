//! Searches for an order of a register's calls that explains their results.
//!
//! This is Lowe's just-in-time linearization ("Testing for linearizability", 2017). It goes through
//! the history once, and keeps every state that the calls so far allow. A call is given its place
//! only when it or another call ends. The states are remembered, and one is dropped if another
//! leaves more freedom. Three rules keep them few:
//!
//! - A read takes its place as soon as the register has its value.
//! - A write that is open when another takes its place need not take one itself, because it may
//!   have come just before the other. It still can.
//! - A call that may have had no effect is forgotten once nobody is left to see its value.
//!
//! Many calls without an answer can still be used up in too many ways. So two quick searches come
//! first. One keeps only the most promising states, and can find an order. The other lets such calls
//! take effect again and again, and can rule every order out.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Instant;

/// The value that the register has at first.
pub const INITIAL: u32 = 0;

/// More states than this at once would fill the memory.
const MOST_STATES: usize = 200_000;

/// The searches in turn: how many states each keeps, and whether it may repeat unanswered calls.
const PASSES: [(usize, bool); 4] = [
    (4, false),
    (usize::MAX, true),
    (64, false),
    (usize::MAX, false),
];

/// A read expects a value, a write writes one, and a compare-and-set does both.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub expects: Option<u32>,
    pub writes: Option<u32>,
    pub begins: u64,
    pub ends: u64,
    /// Otherwise it may have had no effect.
    pub is_certain: bool,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Linearizable,
    /// No order explains the calls that have ended by then.
    StuckAt(u64),
    TooHard,
}

/// The calls are known by their positions, and both lists are in order.
#[derive(Clone, Default)]
struct State {
    value: u32,
    /// The open calls that must still take their place.
    owed: Vec<u32>,
    /// The open calls that have changed the value.
    used: Vec<u32>,
    /// The last change has served no call, so it would be pointless to overwrite it at once.
    is_idle: bool,
}

/// States of which none leaves less freedom than another, by their values.
#[derive(Default)]
struct States(BTreeMap<u32, Vec<State>>);

struct Search<'a> {
    steps: &'a [Step],
    /// The open calls that write. Those that are alike and never end share the position of the first.
    writers: Vec<(u32, usize)>,
    states: Vec<State>,
    most_states: usize,
    repeats_calls: bool,
    /// Whether it has dropped a state or repeated a call, so that only one of its answers holds.
    is_approximate: bool,
    deadline: Instant,
}

pub fn run(mut steps: Vec<Step>, deadline: Instant) -> Outcome {
    let wanted = last_wanted(&steps);
    let mut first_alike = HashMap::new();
    let mut events = Vec::new();
    for (position, step) in (0..).zip(&mut steps) {
        let mut token = position;
        if !step.is_certain {
            let until = step.writes.and_then(|value| wanted.get(&value));
            let Some(&until) = until.filter(|&&until| until > step.begins) else {
                continue;
            };
            if until < step.ends {
                step.ends = until + 1;
                token = *first_alike
                    .entry((step.expects, step.writes))
                    .or_insert(position);
            }
        }
        events.push((step.begins, true, token));
        events.extend((token == position).then_some((step.ends, false, token)));
    }
    events.sort_unstable();
    for (most_states, repeats_calls) in PASSES {
        let mut search = Search {
            steps: &steps,
            writers: Vec::new(),
            states: vec![State::default()],
            most_states,
            repeats_calls,
            is_approximate: false,
            deadline,
        };
        let outcome = search.follow(&events);
        let is_settled =
            !search.is_approximate || (outcome == Outcome::Linearizable) != repeats_calls;
        if is_settled {
            return outcome;
        }
    }
    Outcome::TooHard
}

/// For each value, the end of the last certain call that sees it, or a value that can be made from it.
fn last_wanted(steps: &[Step]) -> HashMap<u32, u64> {
    let (mut seen, mut made_from) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for step in steps {
        match (step.expects, step.writes) {
            (Some(old), _) if step.is_certain => seen.push((step.ends, old)),
            (Some(old), Some(new)) => made_from.entry(new).or_default().push(old),
            _ => {}
        }
    }
    seen.sort_unstable();
    let mut wanted = HashMap::new();
    while let Some((until, value)) = seen.pop() {
        wanted.entry(value).or_insert(until);
        let olds = made_from.remove(&value).into_iter().flatten();
        seen.extend(olds.map(|old| (until, old)));
    }
    wanted
}

impl Search<'_> {
    /// Each event is a time, whether a call begins then or else ends, and that call.
    fn follow(&mut self, events: &[(u64, bool, u32)]) -> Outcome {
        for &(at, begins, call) in events {
            if begins {
                self.begin(call);
            } else if self.end(call, at).is_none() {
                self.is_approximate = false;
                return Outcome::TooHard;
            } else if self.states.is_empty() {
                return Outcome::StuckAt(at);
            }
        }
        Outcome::Linearizable
    }

    fn begin(&mut self, call: u32) {
        let step = self.steps[call as usize];
        self.is_approximate |= self.may_repeat(step);
        if step.writes.is_some() {
            match self.writers.iter_mut().find(|it| it.0 == call) {
                Some((_, alike)) => *alike += 1,
                None => self.writers.push((call, 1)),
            }
        }
        for state in self.states.iter_mut().filter(|_| step.is_certain) {
            if step.writes.is_some() || step.expects != Some(state.value) {
                insert(&mut state.owed, call);
            }
        }
    }

    /// Only a call that is forgotten ends at an odd time.
    fn may_repeat(&self, step: Step) -> bool {
        self.repeats_calls && !step.ends.is_multiple_of(2)
    }

    /// Gives nothing if that is too hard.
    fn end(&mut self, call: u32, at: u64) -> Option<()> {
        let is_writer = self.steps[call as usize].writes.is_some();
        // An odd time is that at which a call is forgotten, and its value is of no more use.
        let may_write =
            |state: &State| is_writer && at.is_multiple_of(2) && !state.used.contains(&call);
        let (mut kept, mut seen, mut queue) =
            (States::default(), States::default(), VecDeque::new());
        let mut keep = |mut state: State| {
            state.used.retain(|&it| it != call);
            state.is_idle = false;
            kept.add(state);
        };
        for state in std::mem::take(&mut self.states) {
            let is_owed = state.owed.contains(&call);
            if is_owed || may_write(&state) {
                seen.add(state.clone());
                queue.push_back(state.clone());
            }
            if !is_owed {
                keep(state);
            }
        }
        while let Some(state) = queue.pop_front() {
            if queue.len() > MOST_STATES || Instant::now() > self.deadline {
                return None;
            }
            for &(writer, alike) in &self.writers {
                let Some(next) = self.apply(&state, writer, alike) else {
                    continue;
                };
                if writer == call || !is_writer && !next.owed.contains(&call) {
                    keep(next);
                } else if seen.add(next.clone()) {
                    queue.push_back(next);
                }
            }
        }
        self.writers.retain(|it| it.0 != call);
        self.states = kept.0.into_values().flatten().collect();
        if self.states.len() > self.most_states {
            let cost = |it: &State| {
                it.used
                    .iter()
                    .filter(|&&call| !self.steps[call as usize].is_certain)
                    .count()
            };
            self.states
                .sort_by_cached_key(|it| (cost(it), it.owed.len() + it.used.len(), it.value));
            self.states.truncate(self.most_states);
            self.is_approximate = true;
        }
        (self.states.len() <= MOST_STATES).then_some(())
    }

    /// The state after one of so many `alike` writers has taken its place, if it can.
    fn apply(&self, state: &State, writer: u32, alike: usize) -> Option<State> {
        let step = self.steps[writer as usize];
        let fits = step
            .expects
            .map_or(!state.is_idle, |old| old == state.value);
        if !fits || state.used.iter().filter(|&&it| it == writer).count() == alike {
            return None;
        }
        let mut next = State {
            value: step.writes?,
            is_idle: true,
            ..state.clone()
        };
        if !self.may_repeat(step) {
            insert(&mut next.used, writer);
        }
        next.owed.retain(|&call| {
            let other = self.steps[call as usize];
            let is_served = match (other.expects, other.writes) {
                (None, _) => return step.expects.is_some(),
                (Some(seen), None) => seen == next.value,
                (Some(_), Some(_)) => call == writer,
            };
            next.is_idle &= !is_served;
            !is_served
        });
        Some(next)
    }
}

impl States {
    /// Says whether the state is new, and no known one leaves as much freedom.
    fn add(&mut self, state: State) -> bool {
        let known = self.0.entry(state.value).or_default();
        if known.iter().any(|it| it.covers(&state)) {
            return false;
        }
        known.retain(|it| !state.covers(it));
        known.push(state);
        true
    }
}

impl State {
    fn covers(&self, other: &Self) -> bool {
        self.is_idle <= other.is_idle
            && is_within(&self.owed, &other.owed)
            && is_within(&self.used, &other.used)
    }
}

fn insert(list: &mut Vec<u32>, item: u32) {
    list.insert(list.partition_point(|&it| it < item), item);
}

/// Both are in order, and may repeat items.
fn is_within(some: &[u32], all: &[u32]) -> bool {
    let mut rest = all.iter();
    some.len() <= all.len()
        && some
            .iter()
            .all(|item| rest.find(|it| *it >= item) == Some(item))
}
