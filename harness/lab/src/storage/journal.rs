//! The syncs of one disk that are under way, and what the completed ones have made durable.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::errno::Errno;

use super::model::Image;
use super::protocol::Late;
use crate::observe::stall::SHORTEST;
use crate::sys::moment::Moment;
use crate::sys::priority::{Priority, RaisedPriority};
use crate::sys::proc::is_killed;

/// A thread wakes later from a long sleep than from a short one. So a sleep ends this far ahead of
/// its deadline, and shorter ones follow.
const LEADS: [Duration; 2] = [Duration::from_millis(1), Duration::from_micros(100)];

const MOST_STALLS: usize = 4096;

/// How often a long sync looks whether its thread has been killed. That cannot die until it is answered.
const KILL_POLL: Duration = Duration::from_millis(5);

/// A thread that waits for its sync.
pub struct Waiter {
    thread: Option<u32>,
    pub tell: Box<dyn FnOnce(nix::Result<()>) + Send>,
}

impl Waiter {
    pub fn new(thread: Option<u32>, tell: impl FnOnce(nix::Result<()>) + Send + 'static) -> Self {
        let tell = Box::new(tell);
        Self { thread, tell }
    }
}

/// It has a lock of its own, so that no long operation on files makes a sync late.
pub struct Journal {
    state: Mutex<State>,
    has_earlier_sync: Condvar,
}

struct State {
    /// How many syncs have begun, which also numbers their images.
    begun: u64,
    /// By when each is due, and then by its number.
    pending: BTreeMap<(Moment, u64), (Image, Waiter)>,
    durable: (u64, Image),
    /// Freeing an image can take long, so the timer leaves that to [`Journal::tidy`].
    outdated: Vec<Image>,
    stalls: Vec<Late>,
}

impl Journal {
    pub fn new(durable: Image) -> Self {
        Self {
            state: Mutex::new(State {
                begun: 0,
                pending: BTreeMap::new(),
                durable: (0, durable),
                outdated: Vec::new(),
                stalls: Vec::new(),
            }),
            has_earlier_sync: Condvar::new(),
        }
    }

    /// Makes the image durable at `due`. It must be newer than all images that came before it.
    pub fn begin(&self, image: Image, due: Moment, waiter: Waiter) {
        let mut state = self.lock();
        state.begun += 1;
        let number = state.begun;
        if due <= Moment::now() {
            state.commit(number, image);
            drop(state);
            return (waiter.tell)(Ok(()));
        }
        let is_first = (state.pending.keys().next()).is_none_or(|&(first, _)| due < first);
        state.pending.insert((due, number), (image, waiter));
        drop(state);
        if is_first {
            self.has_earlier_sync.notify_one();
        }
    }

    /// Has each pending sync complete by then, so that a stuck disk can be mended.
    pub fn hasten(&self, latest: Moment) {
        let mut state = self.lock();
        let all = std::mem::take(&mut state.pending).into_iter();
        state.pending = all
            .map(|((due, number), it)| ((due.min(latest), number), it))
            .collect();
        self.has_earlier_sync.notify_one();
    }

    /// Frees the images that are no longer needed.
    pub fn tidy(&self) {
        let outdated = std::mem::take(&mut self.lock().outdated);
        drop(outdated);
    }

    /// Fails all pending syncs, and gives what is durable.
    pub fn cut_power(&self) -> Image {
        let mut state = self.lock();
        for (image, waiter) in std::mem::take(&mut state.pending).into_values() {
            state.outdated.push(image);
            (waiter.tell)(Err(Errno::EIO));
        }
        state.durable.1.clone()
    }

    pub fn stalls(&self) -> Vec<Late> {
        self.lock().stalls.clone()
    }

    /// Completes each sync when it is due.
    pub fn keep_time(&self) -> ! {
        let _priority = RaisedPriority::ask(Priority::Shaper);
        nix::sys::prctl::set_timerslack(1).ok();
        loop {
            (self.wait_for_next().tell)(Ok(()));
        }
    }

    fn wait_for_next(&self) -> Waiter {
        let mut state = self.lock();
        loop {
            let now = Moment::now();
            let left = match state.pending.first_entry() {
                Some(first) if first.key().0 <= now => {
                    let ((due, number), (image, waiter)) = first.remove_entry();
                    state.commit(number, image);
                    record(&mut state.stalls, due, now);
                    return waiter;
                }
                Some(first) => first.key().0 - now,
                None => Duration::MAX,
            };
            let lead = LEADS.into_iter().find(|&lead| left > 2 * lead);
            let mut sleep = left - lead.unwrap_or_default();
            if !state.pending.is_empty() && sleep > KILL_POLL {
                sleep = KILL_POLL;
                state.release_killed();
            }
            let woken = self.has_earlier_sync.wait_timeout(state, sleep);
            (state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Their syncs go on without them.
    fn release_killed(&mut self) {
        for (_, waiter) in self.pending.values_mut() {
            if waiter.thread.is_some_and(is_killed) {
                (std::mem::replace(waiter, Waiter::new(None, drop)).tell)(Err(Errno::EINTR));
            }
        }
    }

    /// After the time of a sync has been lowered, a newer image may be durable already.
    fn commit(&mut self, number: u64, image: Image) {
        let mut other = (number, image);
        if number > self.durable.0 {
            std::mem::swap(&mut self.durable, &mut other);
        }
        self.outdated.push(other.1);
    }
}

/// Notes a sync that has completed, if it was late. Too many stalls are joined in pairs.
fn record(stalls: &mut Vec<Late>, due: Moment, now: Moment) {
    let late = Late {
        start: due,
        end: now,
        delay: now - due,
    };
    if late.delay < SHORTEST {
        return;
    }
    let join = |first: Late, second: Late| Late {
        start: first.start,
        end: second.end,
        delay: first.delay.max(second.delay),
    };
    if let Some(last) = stalls.last_mut().filter(|last| due < last.end) {
        *last = join(*last, late);
        return;
    }
    if stalls.len() == MOST_STALLS {
        let (pairs, _) = stalls.as_chunks();
        *stalls = Vec::from_iter(pairs.iter().map(|&[first, second]| join(first, second)));
    }
    stalls.push(late);
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::observe::stall::tests::at;
    use crate::storage::model::{Owner, ROOT, Volume};

    /// Images are told apart by the owner of their root.
    fn image(user: u32) -> Image {
        Image::format(Owner { user, group: 0 }, UNIX_EPOCH)
    }

    fn after_crash(journal: &Journal) -> u32 {
        let volume = Volume::boot(journal.cut_power(), 0, UNIX_EPOCH);
        volume.inode(ROOT).unwrap().owner.user
    }

    #[test]
    fn a_crash_fails_a_pending_sync_and_loses_its_image() {
        let journal = Journal::new(image(0));
        let (tell, results) = mpsc::channel();
        let waiter = Waiter::new(None, move |result| tell.send(result).unwrap());
        journal.begin(image(1), Moment(u64::MAX), waiter);
        assert_eq!(after_crash(&journal), 0);
        assert_eq!(results.try_recv(), Ok(Err(Errno::EIO)));
    }

    #[test]
    fn a_sync_that_was_overtaken_does_not_undo_the_newer_one() {
        let journal = Journal::new(image(0));
        let due = Moment::now() + Duration::from_millis(50);
        journal.begin(image(1), due, Waiter::new(None, drop));
        journal.begin(image(2), Moment(0), Waiter::new(None, drop));
        if !journal.lock().pending.is_empty() {
            (journal.wait_for_next().tell)(Ok(()));
        }
        assert!(Moment::now() >= due);
        assert_eq!(after_crash(&journal), 2);
    }

    #[test]
    fn stalls_are_bounded_in_number_and_keep_their_span_and_worst_delay() {
        let mut stalls = Vec::new();
        record(&mut stalls, at(0), at(0) + SHORTEST / 2);
        record(&mut stalls, at(1), at(8));
        record(&mut stalls, at(2), at(8));
        assert_eq!(stalls.len(), 1);
        for step in 1..=10_000 {
            record(&mut stalls, at(10 * step), at(10 * step + 2));
        }
        assert!(stalls.len() <= MOST_STALLS);
        assert_eq!((stalls[0].start, stalls[0].delay), (at(1), at(8) - at(1)));
        assert_eq!(stalls[stalls.len() - 1].end, at(100_002));
    }
}
