//! Runs the election once for each state, time and input of one CN. Millions of states of the
//! cluster are made of far fewer states of a CN, so this is what makes the search fast.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use skewlab_contract::{CnConfig, CnId};

use super::host::{Host, Letter};
use super::ticks::Tick;
use crate::protocol::durable::Durable;
use crate::protocol::standing::{Load, Status};

/// The only copy of a value, which is compared and hashed by its number. It is leaked, so that
/// states are copied without counting references.
pub struct Known<T: 'static>(&'static (u32, T));

impl<T> Known<T> {
    pub fn number(self) -> u32 {
        self.0.0
    }
}

impl<T> Deref for Known<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.1
    }
}

impl<T> Clone for Known<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Known<T> {}

impl<T> PartialEq for Known<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl<T> Eq for Known<T> {}

impl<T> Hash for Known<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.0.0);
    }
}

struct Table<T: 'static>(HashMap<&'static T, Known<T>>);

impl<T: Eq + Hash> Table<T> {
    fn know(&mut self, value: T) -> Known<T> {
        if let Some(&known) = self.0.get(&value) {
            return known;
        }
        let number = self.0.len().try_into().expect("fewer than 2^32 values");
        let entry: &'static _ = Box::leak(Box::new((number, value)));
        self.0.insert(&entry.1, Known(entry));
        Known(entry)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    Wake,
    Take(Known<Letter>),
    Restart,
}

/// A CN after a step, and what it sent.
pub type Effect = (Known<Host>, Vec<Known<Letter>>);

pub struct Memo {
    configs: Vec<CnConfig>,
    loads: [u64; 3],
    hosts: Table<Host>,
    letters: Table<Letter>,
    steps: HashMap<(Known<Host>, Tick, Input), Vec<Effect>>,
}

impl Memo {
    pub fn new(configs: Vec<CnConfig>, loads: [u64; 3]) -> Self {
        Self {
            configs,
            loads,
            hosts: Table(HashMap::new()),
            letters: Table(HashMap::new()),
            steps: HashMap::new(),
        }
    }

    pub fn cold_start(&mut self) -> [Known<Host>; 3] {
        std::array::from_fn(|cn| {
            let host = Host::start(&self.configs[cn], Durable::default(), 0);
            self.hosts.know(host)
        })
    }

    pub fn effects(&mut self, cn: CnId, host: Known<Host>, now: Tick, input: Input) -> &[Effect] {
        self.steps.entry((host, now, input)).or_insert_with(|| {
            let config = &self.configs[cn.index()];
            let status = Status {
                load: Load(self.loads[cn.index()]),
                ..Status::default()
            };
            let outcomes = match input {
                Input::Wake => host.step(config, status, now, None),
                Input::Take(letter) => host.step(config, status, now, Some(&letter)),
                Input::Restart => {
                    return vec![(self.hosts.know(host.restart(config, now)), Vec::new())];
                }
            };
            let effects = outcomes.into_iter().map(|outcome| {
                let sent = outcome.sent.into_iter().map(|it| self.letters.know(it));
                (self.hosts.know(outcome.host), sent.collect())
            });
            effects.collect()
        })
    }
}
