//! Operations on the content of files.

use std::collections::hash_map::Entry;
use std::ops::Range;

use nix::Result;
use nix::errno::Errno;

use super::content::{Content, PAGE};
use super::inode::{Body, Ino};
use super::volume::Volume;

/// What `fallocate` is to do with a range.
#[derive(Clone, Copy)]
pub struct Allocation {
    /// Whether the range reads as zeros afterwards.
    pub erases: bool,
    /// Whether the range takes space afterwards.
    pub reserves: bool,
    /// Whether the file grows to the end of the range.
    pub extends: bool,
}

impl Volume {
    pub fn read(&self, ino: Ino, range: Range<u64>) -> Result<impl Iterator<Item = &[u8]>> {
        Ok(self.inode(ino)?.content()?.read(range))
    }

    /// Says how much was written, which is less than all only if the disk is full.
    pub fn write(&mut self, ino: Ino, offset: u64, data: &[u8]) -> Result<usize> {
        let room = self.room_for(data.len() as u64 / PAGE + 2);
        let inode = match self.unflushed.entry(ino) {
            Entry::Occupied(current) => current.into_mut(),
            Entry::Vacant(place) => place.insert(self.image.get(ino)?.clone()),
        };
        let Body::File(content) = &mut inode.body else {
            return Err(Errno::EINVAL);
        };
        self.used -= content.pages();
        let written = content.write(offset, data, room);
        self.used += content.pages();
        if written == 0 && !data.is_empty() {
            return Err(Errno::ENOSPC);
        }
        (inode.modified, inode.changed) = (self.now, self.now);
        Ok(written)
    }

    pub fn truncate(&mut self, ino: Ino, size: u64) -> Result<()> {
        let grows = size > self.inode(ino)?.size();
        self.reshape(ino, |content| {
            if !grows {
                content.cut_at(size);
            }
            content.extend_to(size);
        })?;
        if size == 0 {
            self.uses.entry(ino).or_default().was_emptied = true;
        }
        Ok(())
    }

    /// If the disk is too full, this changes nothing.
    pub fn allocate(&mut self, ino: Ino, range: Range<u64>, how: Allocation) -> Result<()> {
        if how.reserves {
            let missing = self.inode(ino)?.content()?.missing(&range);
            if self.room_for(missing) < missing {
                return Err(Errno::ENOSPC);
            }
        }
        self.reshape(ino, |content| {
            if how.erases {
                content.punch(range.clone());
            }
            if how.reserves {
                content.reserve(&range);
            }
            if how.extends {
                content.extend_to(range.end);
            }
        })
    }

    /// Changes a file's size or extents, which are metadata.
    fn reshape(&mut self, ino: Ino, change: impl Fn(&mut Content)) -> Result<()> {
        self.inode(ino)?.content()?;
        let now = self.now;
        self.change(ino, |inode| {
            inode.modified = now;
            if let Body::File(content) = &mut inode.body {
                change(content);
            }
        })
    }
}
