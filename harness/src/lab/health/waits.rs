//! How long processes that are ready to run wait for a core, from the scheduler's own accounts.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::fs;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

/// The sampling thread wakes this often. Its own waits stand in for processes too brief to sample.
const TICK: Duration = Duration::from_millis(20);
const TICKS_PER_WINDOW: u32 = 5;

/// Processes are read in turn, so that watching costs a large lab no more than a small one.
const THREADS_PER_WINDOW: usize = 16;

/// Nanoseconds spent waiting, and the times that a core was given.
#[derive(Clone, Copy, Default)]
struct Account {
    waited: u64,
    turns: u64,
}

#[derive(Default)]
struct Sampler {
    /// The processes to read next.
    queue: VecDeque<u32>,
    /// By process, then by thread.
    accounts: HashMap<u32, HashMap<u32, Account>>,
    own: Account,
    /// The mean wait in each window.
    windows: Vec<Duration>,
}

pub fn is_supported() -> bool {
    Account::read("/proc/thread-self").is_some_and(|account| account.turns > 0)
}

/// Watches the processes that are sent, and their descendants, until the sender is dropped.
///
/// Gives the mean wait that three quarters of the time stayed within.
pub fn watch(processes: &Receiver<u32>) -> Duration {
    let mut sampler = Sampler {
        own: Account::read("/proc/thread-self").unwrap_or_default(),
        ..Sampler::default()
    };
    let mut ticks = 0;
    loop {
        match processes.recv_timeout(TICK) {
            Ok(process) => sampler.add(process),
            Err(RecvTimeoutError::Timeout) => {
                ticks += 1;
                if ticks % TICKS_PER_WINDOW == 0 {
                    sampler.close_window();
                }
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    sampler.close_window();
    sampler.windows.sort();
    sampler.windows[(sampler.windows.len() - 1) * 3 / 4]
}

impl Account {
    fn read(thread: &str) -> Option<Self> {
        let text = fs::read_to_string(format!("{thread}/schedstat")).ok()?;
        let mut numbers = text.split_whitespace().skip(1).map(str::parse);
        Some(Self {
            waited: numbers.next()?.ok()?,
            turns: numbers.next()?.ok()?,
        })
    }

    fn add_change(&mut self, before: Self, after: Self) {
        self.waited += after.waited.saturating_sub(before.waited);
        self.turns += after.turns.saturating_sub(before.turns);
    }
}

impl Sampler {
    fn add(&mut self, process: u32) {
        if let Entry::Vacant(entry) = self.accounts.entry(process) {
            entry.insert(HashMap::new());
            self.queue.push_back(process);
        }
    }

    fn close_window(&mut self) {
        let mut window = Account::default();
        let (mut threads, mut living) = (0, Vec::new());
        while threads < THREADS_PER_WINDOW
            && let Some(process) = self.queue.pop_front()
        {
            if let Some(count) = self.sample(process, &mut window) {
                threads += count.max(1);
                living.push(process);
            }
        }
        // Most stay at the front, for it takes two readings to learn anything.
        let (resting, staying) = living.split_at(living.len().div_ceil(4));
        self.queue.extend(resting);
        staying
            .iter()
            .rev()
            .for_each(|&process| self.queue.push_front(process));
        let own = Account::read("/proc/thread-self").unwrap_or_default();
        window.add_change(std::mem::replace(&mut self.own, own), own);
        self.windows
            .push(Duration::from_nanos(window.waited / window.turns.max(1)));
    }

    /// Adds what the process has waited since it was last read. Gives its number of threads,
    /// unless it has ended.
    fn sample(&mut self, process: u32, window: &mut Account) -> Option<usize> {
        let before = self.accounts.remove(&process)?;
        let threads = fs::read_dir(format!("/proc/{process}/task")).ok()?;
        let mut accounts = HashMap::new();
        for thread in threads.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()) {
            let folder = format!("/proc/{process}/task/{thread}");
            let Some(account) = Account::read(&folder) else {
                continue;
            };
            // The first reading only sets the base: it holds the rush in which a lab starts up.
            window.add_change(before.get(&thread).copied().unwrap_or(account), account);
            accounts.insert(thread, account);
            let children = fs::read_to_string(format!("{folder}/children")).unwrap_or_default();
            for child in children
                .split_whitespace()
                .filter_map(|child| child.parse().ok())
            {
                self.add(child);
            }
        }
        let count = accounts.len();
        self.accounts.insert(process, accounts);
        Some(count)
    }
}
