//! One disk as its server holds it, through all its crashes.
//!
//! The kernel knows an inode by a node id, under which it caches attributes and pages. After each
//! crash all inodes get new ids, so nothing that was cached or opened before can touch them. Only
//! the root must keep its id.

use std::ffi::OsString;
use std::num::Wrapping;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use nix::Result;
use nix::errno::Errno;
use nix::unistd::{getegid, geteuid};

use super::journal::{Journal, Waiter};
use super::model::{Image, Ino, Owner, ROOT, Scope, Volume};
use super::protocol::Disk;
use crate::sys::moment::Moment;
use crate::sys::proc::is_killed;

/// The low bits of a node id are the inode's number, and the rest count the crashes.
const INO_BITS: u32 = 40;

pub struct Drive {
    state: Mutex<State>,
    pub journal: Journal,
}

pub struct State {
    pub volume: Volume,
    /// How many writes of mapped pages have come.
    pub writebacks: Wrapping<u16>,
    sync: Duration,
    crashes: u64,
    last_crash: Moment,
}

/// What a crash has left to clear up.
pub struct Wreck {
    /// The names of the root, which the kernel may have cached.
    pub names: Vec<OsString>,
    /// Freeing it can take long.
    pub lost: Volume,
}

impl Drive {
    pub fn new(disk: Disk) -> Result<Self> {
        let owner = Owner {
            user: geteuid().as_raw(),
            group: getegid().as_raw(),
        };
        let now = SystemTime::now();
        let image = Image::format(owner, now);
        Ok(Self {
            state: Mutex::new(State {
                volume: Volume::boot(image.clone(), bytes_of(disk)?, now),
                writebacks: Wrapping(0),
                sync: disk.sync,
                crashes: 0,
                last_crash: Moment::default(),
            }),
            journal: Journal::new(image),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.volume.now = SystemTime::now();
        state
    }

    pub fn set(&self, disk: Disk) -> Result<()> {
        let mut state = self.lock();
        (state.sync, state.volume.size) = (disk.sync, bytes_of(disk)?);
        self.journal.hasten(Moment::now() + disk.sync);
        Ok(())
    }

    /// `scope` says what to sync, or why not. The waiter is called once the set time has passed.
    pub fn sync(&self, began: Moment, scope: impl FnOnce(&State) -> Result<Scope>, waiter: Waiter) {
        let mut state = self.lock();
        // The lock is held until the journal has the image, so that no crash comes in between.
        match scope(&state).and_then(|scope| state.volume.begin_sync(scope)) {
            Ok(image) => self.journal.begin(image, began + state.sync, waiter),
            Err(errno) => (waiter.tell)(Err(errno)),
        }
        drop(state);
        self.journal.tidy();
    }

    pub fn crash(&self) -> Result<Wreck> {
        let mut state = self.lock();
        let volume = &mut state.volume;
        let names = volume.list(ROOT, u64::MAX)?.map(|(_, name, _)| name.into());
        let names = names.collect();
        let recovered = Volume::boot(self.journal.cut_power(), volume.size, volume.now);
        let lost = std::mem::replace(volume, recovered);
        state.crashes += 1;
        state.last_crash = Moment::now();
        Ok(Wreck { names, lost })
    }
}

impl State {
    pub fn node_of(&self, ino: Ino) -> u64 {
        match ino {
            ROOT => ROOT.0,
            _ => self.crashes << INO_BITS | ino.0,
        }
    }

    /// It fails for a node from before the last crash.
    pub fn ino_of(&self, node: u64) -> Result<Ino> {
        let ino = Ino(node & !(u64::MAX << INO_BITS));
        (self.node_of(ino) == node)
            .then_some(ino)
            .ok_or(Errno::ESTALE)
    }

    /// The same for a request of this thread. A thread that the crash has killed may still be in
    /// its last system call, and must not reach the recovered files through the root.
    pub fn reach(&self, node: u64, thread: u32) -> Result<Ino> {
        match self.ino_of(node)? {
            ROOT if self.crashes > 0 && is_killed(thread) => Err(Errno::EIO),
            ino => Ok(ino),
        }
    }

    /// The scope of a `sync` or `syncfs`, unless the disk has crashed since the call began.
    pub fn whole_disk_since(&self, began: Moment) -> Result<Scope> {
        (began > self.last_crash)
            .then_some(Scope::All)
            .ok_or(Errno::EIO)
    }
}

fn bytes_of(disk: Disk) -> Result<u64> {
    let half_of_memory = || Ok(nix::sys::sysinfo::sysinfo()?.ram_total() / 2);
    disk.size.map_or_else(half_of_memory, Ok)
}
