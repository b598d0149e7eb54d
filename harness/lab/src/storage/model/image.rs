//! All that a disk would hold if its journal were committed now.

use std::time::SystemTime;

use nix::Result;
use nix::errno::Errno;

use super::inode::{Body, Ino, Inode, Owner, ROOT};
use super::trie::Trie;

/// The current names and metadata, with each file's data as it was last flushed. A copy takes
/// constant time, and serves as the snapshot that a sync makes durable.
#[derive(Clone)]
pub struct Image {
    inodes: Trie<Inode>,
    /// The inodes that have no name, and last only while they are in use.
    orphans: Trie<()>,
    pages: u64,
    last: Ino,
}

impl Image {
    /// An empty disk, whose root is open to all users.
    pub fn format(owner: Owner, now: SystemTime) -> Self {
        let mode = libc::S_IFDIR | 0o777;
        let mut root = Inode::new(Body::of_type(mode, 0), mode, owner, now);
        root.names = 1;
        let mut inodes = Trie::default();
        inodes.insert(ROOT.0, root);
        Self {
            inodes,
            orphans: Trie::default(),
            pages: 0,
            last: ROOT,
        }
    }

    pub(super) fn get(&self, ino: Ino) -> Result<&Inode> {
        self.inodes.get(ino.0).ok_or(Errno::ESTALE)
    }

    pub(super) fn count(&self) -> u64 {
        self.inodes.len()
    }

    pub(super) fn pages(&self) -> u64 {
        self.pages
    }

    pub(super) fn orphans(&self) -> impl Iterator<Item = Ino> {
        self.orphans.below(u64::MAX).map(|(ino, ())| Ino(ino))
    }

    /// The inode must be empty, and without a name.
    pub(super) fn add(&mut self, inode: Inode) -> Ino {
        self.last.0 += 1;
        self.inodes.insert(self.last.0, inode);
        self.orphans.insert(self.last.0, ());
        self.last
    }

    pub(super) fn change(&mut self, ino: Ino, change: impl FnOnce(&mut Inode)) -> Result<()> {
        let inode = self.inodes.get_mut(ino.0).ok_or(Errno::ESTALE)?;
        self.pages -= inode.pages();
        change(inode);
        self.pages += inode.pages();
        match inode.names {
            0 => self.orphans.insert(ino.0, ()),
            _ => self.orphans.remove(ino.0),
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, ino: Ino) {
        self.pages -= self.get(ino).map_or(0, Inode::pages);
        self.inodes.remove(ino.0);
        self.orphans.remove(ino.0);
    }
}
