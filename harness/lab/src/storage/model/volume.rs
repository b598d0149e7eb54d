//! A disk while it has power: its image, the data that is not in the image yet, and its free space.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::SystemTime;

use nix::Result;

use super::content::PAGE;
use super::image::Image;
use super::inode::{Ino, Inode};

/// A disk has an inode for each of its pages, and at least this many.
const FEWEST_INODES: u64 = 1024;

pub struct Volume {
    /// The time that changes are stamped with. The caller keeps it current.
    pub now: SystemTime,
    /// In bytes. It may be less than what is in use.
    pub size: u64,
    pub(super) image: Image,
    /// The current version of each file that has been written since it was last flushed.
    pub(super) unflushed: HashMap<Ino, Inode>,
    /// The pages that the current versions of all files take.
    pub(super) used: u64,
    pub(super) uses: HashMap<Ino, Uses>,
    /// The slot of each name, for the folders that have been searched.
    pub(super) slots: HashMap<Ino, HashMap<OsString, u64>>,
}

/// What keeps an inode without a name in existence.
#[derive(Default)]
pub(super) struct Uses {
    /// How often the kernel has been told of it.
    lookups: u64,
    opens: u64,
    /// Whether it has been truncated to zero since a writer last closed it.
    pub was_emptied: bool,
}

/// Whose data a sync includes. Every sync includes all names and metadata.
#[derive(Clone, Copy)]
pub enum Scope {
    One(Ino),
    All,
}

/// Pages or inodes.
pub struct Supply {
    pub total: u64,
    pub free: u64,
}

impl Volume {
    pub fn boot(mut image: Image, size: u64, now: SystemTime) -> Self {
        for orphan in Vec::from_iter(image.orphans()) {
            image.remove(orphan);
        }
        Self {
            now,
            size,
            used: image.pages(),
            image,
            unflushed: HashMap::new(),
            uses: HashMap::new(),
            slots: HashMap::new(),
        }
    }

    pub fn inode(&self, ino: Ino) -> Result<&Inode> {
        match self.unflushed.get(&ino) {
            Some(inode) => Ok(inode),
            None => self.image.get(ino),
        }
    }

    /// Changes metadata, which the next sync of any file makes durable.
    ///
    /// A file that has unflushed data has two versions, and `change` is applied to each.
    pub fn change(&mut self, ino: Ino, change: impl Fn(&mut Inode)) -> Result<()> {
        let stamped = |inode: &mut Inode| {
            inode.changed = self.now;
            change(inode);
        };
        self.used -= self.inode(ino)?.pages();
        self.image.change(ino, stamped)?;
        self.unflushed.get_mut(&ino).map(stamped);
        self.used += self.inode(ino)?.pages();
        Ok(())
    }

    /// Gives what the disk holds once a sync that begins now has completed.
    pub fn begin_sync(&mut self, scope: Scope) -> Result<Image> {
        match scope {
            Scope::One(ino) => self.flush(ino)?,
            Scope::All => {
                for ino in Vec::from_iter(self.unflushed.keys().copied()) {
                    self.flush(ino)?;
                }
            }
        }
        Ok(self.image.clone())
    }

    pub(super) fn flush(&mut self, ino: Ino) -> Result<()> {
        match self.unflushed.remove(&ino) {
            Some(current) => self.image.change(ino, |inode| *inode = current),
            None => Ok(()),
        }
    }

    /// Keeps the inode until [`Volume::forget`] has been called for each such call.
    pub fn remember(&mut self, ino: Ino) {
        self.uses.entry(ino).or_default().lookups += 1;
    }

    pub fn forget(&mut self, ino: Ino, lookups: u64) {
        if let Some(uses) = self.uses.get_mut(&ino) {
            uses.lookups = uses.lookups.saturating_sub(lookups);
        }
        self.remove_if_unused(ino);
    }

    pub fn open(&mut self, ino: Ino) {
        self.uses.entry(ino).or_default().opens += 1;
    }

    /// As ext4's `auto_da_alloc` does, this flushes a file that was truncated to zero and rewritten.
    pub fn close(&mut self, ino: Ino, could_write: bool) -> Result<()> {
        let uses = self.uses.entry(ino).or_default();
        uses.opens = uses.opens.saturating_sub(1);
        if could_write && std::mem::take(&mut uses.was_emptied) {
            self.flush(ino)?;
        }
        self.remove_if_unused(ino);
        Ok(())
    }

    pub(super) fn remove_if_unused(&mut self, ino: Ino) {
        if (self.uses.get(&ino)).is_some_and(|uses| uses.lookups + uses.opens > 0) {
            return;
        }
        self.uses.remove(&ino);
        if let Some(orphan) = self.inode(ino).ok().filter(|inode| inode.names == 0) {
            self.used -= orphan.pages();
            self.unflushed.remove(&ino);
            self.slots.remove(&ino);
            self.image.remove(ino);
        }
    }

    /// A removed file's pages are free as soon as it is closed, although the kernel may take a
    /// moment longer to forget it.
    pub fn pages(&self) -> Supply {
        let is_closed = |ino: &Ino| self.uses.get(ino).is_none_or(|uses| uses.opens == 0);
        let closed = self.image.orphans().filter(is_closed);
        let freed: u64 = closed.flat_map(|it| self.inode(it)).map(Inode::pages).sum();
        let total = self.size / PAGE;
        Supply {
            total,
            free: total.saturating_sub(self.used - freed),
        }
    }

    /// How many of the wanted pages are free.
    pub(super) fn room_for(&self, wanted: u64) -> u64 {
        match self.used + wanted <= self.size / PAGE {
            true => wanted,
            false => wanted.min(self.pages().free),
        }
    }

    pub fn inodes(&self) -> Supply {
        let total = FEWEST_INODES.max(self.size / PAGE);
        Supply {
            total,
            free: total.saturating_sub(self.image.count()),
        }
    }
}
