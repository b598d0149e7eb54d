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
//! Many calls without an answer can still be used up in too many ways, so two quicker passes come first.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Instant;

/// The value that the register has at first.
pub const INITIAL: u32 = 0;

/// More states than this at once would fill the memory.
const MOST_STATES: usize = 200_000;

/// How a search treats the calls that never end.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// It spends one only on a call that waits for its value, and prefers the states that have spent
    /// less, on whichever calls. It can find an order.
    Thrifty,
    /// They may take effect again and again. It can rule every order out.
    Repeating,
    Exact,
}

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

/// The calls are known by their positions, and `owed` and `used` are in order.
#[derive(Clone, Default)]
struct State {
    value: u32,
    /// The open calls that must still take their place.
    owed: Vec<u32>,
    /// The open calls that have changed the value.
    used: Vec<u32>,
    /// The same for calls that never end, with how many alike have done so.
    spent: Vec<(u32, usize)>,
    /// What all that were ever spent are worth. A write is worth more, because it fits any value.
    cost: usize,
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
    pass: Pass,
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
    let search = |pass| {
        let (writers, states) = (Vec::new(), vec![State::default()]);
        Search {
            steps: &steps,
            writers,
            states,
            pass,
            deadline,
        }
        .follow(&events)
    };
    let first = search(Pass::Thrifty);
    if first == Outcome::Linearizable || !steps.iter().any(Step::never_ends) {
        return first;
    }
    match search(Pass::Repeating) {
        stuck @ Outcome::StuckAt(_) => stuck,
        _ => search(Pass::Exact),
    }
}

impl Step {
    /// Such a call is forgotten instead, and that happens at an odd time.
    fn never_ends(&self) -> bool {
        !self.ends.is_multiple_of(2)
    }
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
            } else if self.end(call).is_none() {
                return Outcome::TooHard;
            } else if self.states.is_empty() {
                return Outcome::StuckAt(at);
            }
        }
        Outcome::Linearizable
    }

    fn begin(&mut self, call: u32) {
        let step = self.steps[call as usize];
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

    /// Gives nothing if that is too hard.
    fn end(&mut self, call: u32) -> Option<()> {
        let (step, pass) = (self.steps[call as usize], self.pass);
        let is_writer = step.writes.is_some();
        // The value of a call that is forgotten is of no more use.
        let may_write =
            |state: &State| is_writer && !step.never_ends() && !state.used.contains(&call);
        let (mut kept, mut seen, mut queue) =
            (States::default(), States::default(), VecDeque::new());
        let mut keep = |mut state: State| {
            state.used.retain(|&it| it != call);
            state.spent.retain(|it| it.0 != call);
            state.is_idle = false;
            kept.add(state, pass);
        };
        for state in std::mem::take(&mut self.states) {
            let is_owed = state.owed.contains(&call);
            if is_owed || may_write(&state) {
                seen.add(state.clone(), pass);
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
                } else if seen.add(next.clone(), pass) {
                    queue.push_back(next);
                }
            }
        }
        self.writers.retain(|it| it.0 != call);
        self.states = kept.0.into_values().flatten().collect();
        (self.states.len() <= MOST_STATES).then_some(())
    }

    /// The state after one of so many `alike` writers has taken its place, if it can.
    fn apply(&self, state: &State, writer: u32, alike: usize) -> Option<State> {
        let step = self.steps[writer as usize];
        let fits = step
            .expects
            .map_or(!state.is_idle, |old| old == state.value);
        if !fits || state.used.contains(&writer) || state.spent(writer) == alike {
            return None;
        }
        let is_wanted = |it: &u32| self.steps[*it as usize].expects == step.writes;
        let is_thrift = self.pass == Pass::Thrifty && step.never_ends();
        if is_thrift && !state.owed.iter().any(is_wanted) {
            return None;
        }
        let mut next = State {
            value: step.writes?,
            is_idle: true,
            ..state.clone()
        };
        if !step.never_ends() {
            insert(&mut next.used, writer);
        } else if self.pass != Pass::Repeating {
            next.cost += if step.expects.is_some() { 2 } else { 3 };
            match next.spent.iter_mut().find(|it| it.0 == writer) {
                Some((_, times)) => *times += 1,
                None => next.spent.push((writer, 1)),
            }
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
    fn add(&mut self, state: State, pass: Pass) -> bool {
        let known = self.0.entry(state.value).or_default();
        if known.iter().any(|it| it.covers(&state, pass)) {
            return false;
        }
        known.retain(|it| !state.covers(it, pass));
        known.push(state);
        true
    }
}

impl State {
    fn spent(&self, call: u32) -> usize {
        self.spent
            .iter()
            .find(|it| it.0 == call)
            .map_or(0, |it| it.1)
    }

    fn covers(&self, other: &Self, pass: Pass) -> bool {
        self.is_idle <= other.is_idle
            && is_within(&self.owed, &other.owed)
            && is_within(&self.used, &other.used)
            && match pass {
                Pass::Thrifty => self.cost <= other.cost,
                _ => (self.spent.iter()).all(|&(call, spent)| spent <= other.spent(call)),
            }
    }
}

fn insert(list: &mut Vec<u32>, item: u32) {
    list.insert(list.partition_point(|&it| it < item), item);
}

/// Both are in order.
fn is_within(some: &[u32], all: &[u32]) -> bool {
    let mut rest = all.iter();
    some.len() <= all.len()
        && some
            .iter()
            .all(|item| rest.find(|it| *it >= item) == Some(item))
}
