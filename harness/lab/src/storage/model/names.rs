//! Operations on the entries of folders.

use std::ffi::OsStr;

use nix::Result;
use nix::errno::Errno;

use super::inode::{Body, Entry, Ino, Inode, Owner};
use super::volume::Volume;

pub const LONGEST_NAME: usize = 255;

/// A folder, and a name in it.
type Place<'a> = (Ino, &'a OsStr);

/// What a rename does if the new name exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rename {
    Replace,
    Refuse,
    Exchange,
}

impl Volume {
    pub fn look_up(&mut self, place: Place) -> Result<Option<Ino>> {
        Ok(self.find(place)?.map(|(_, ino)| ino))
    }

    /// The entries before this slot, each with its own slot. The newest come first, so a program
    /// that adds a name for each that it lists still comes to an end.
    pub fn list(&self, folder: Ino, end: u64) -> Result<impl Iterator<Item = (u64, &OsStr, Ino)>> {
        let entries = self.inode(folder)?.folder()?.entries.below(end);
        Ok(entries.map(|(slot, entry)| (slot, &*entry.name, entry.ino)))
    }

    pub fn create(&mut self, place: Place, body: Body, mode: u32, owner: Owner) -> Result<Ino> {
        self.check_free(place)?;
        let ino = self.create_nameless(place.0, body, mode, owner)?;
        self.put(place, Some(ino))?;
        Ok(ino)
    }

    pub fn create_nameless(
        &mut self,
        folder: Ino,
        body: Body,
        mut mode: u32,
        mut owner: Owner,
    ) -> Result<Ino> {
        if self.inodes().free == 0 {
            return Err(Errno::ENOSPC);
        }
        let folder = self.inode(folder)?;
        if folder.mode & libc::S_ISGID != 0 {
            owner.group = folder.owner.group;
            if let Body::Folder(_) = body {
                mode |= libc::S_ISGID;
            }
        }
        Ok(self.image.add(Inode::new(body, mode, owner, self.now)))
    }

    pub fn link(&mut self, ino: Ino, place: Place) -> Result<()> {
        self.inode(ino)?;
        self.check_free(place)?;
        self.put(place, Some(ino))
    }

    /// Removes the name of a file, or of an empty folder.
    pub fn remove(&mut self, place: Place) -> Result<()> {
        let ino = self.look_up(place)?.ok_or(Errno::ENOENT)?;
        self.check_empty(ino)?;
        self.put(place, None)?;
        self.remove_if_unused(ino);
        Ok(())
    }

    /// As ext4's `auto_da_alloc` does, this flushes a file that replaces another.
    pub fn rename(&mut self, from: Place, to: Place, how: Rename) -> Result<()> {
        let moved = self.look_up(from)?.ok_or(Errno::ENOENT)?;
        let target = self.look_up(to)?;
        match (how, target) {
            (Rename::Refuse, Some(_)) => return Err(Errno::EEXIST),
            (Rename::Exchange, None) => return Err(Errno::ENOENT),
            (_, Some(target)) if target == moved => return Ok(()),
            (Rename::Replace, Some(target)) => {
                self.check_empty(target)?;
                self.flush(moved)?;
            }
            _ => {}
        }
        self.put(to, Some(moved))?;
        self.put(from, target.filter(|_| how == Rename::Exchange))?;
        if let Some(target) = target {
            self.remove_if_unused(target);
        }
        Ok(())
    }

    fn check_free(&mut self, place: Place) -> Result<()> {
        self.find(place)?.map_or(Ok(()), |_| Err(Errno::EEXIST))
    }

    fn check_empty(&self, ino: Ino) -> Result<()> {
        match self.inode(ino)?.folder() {
            Ok(folder) if folder.entries.len() > 0 => Err(Errno::ENOTEMPTY),
            _ => Ok(()),
        }
    }

    /// Gives the name's slot and inode.
    fn find(&mut self, (parent, name): Place) -> Result<Option<(u64, Ino)>> {
        if name.len() > LONGEST_NAME {
            return Err(Errno::ENAMETOOLONG);
        }
        let entries = &self.image.get(parent)?.folder()?.entries;
        let slots = self.slots.entry(parent).or_insert_with(|| {
            let all = entries.below(u64::MAX);
            all.map(|(slot, it)| (it.name.clone(), slot)).collect()
        });
        let slot = slots.get(name);
        Ok(slot.and_then(|&slot| Some((slot, entries.get(slot)?.ino))))
    }

    /// Makes a name lead to this inode or to none, and keeps all counts of links right.
    fn put(&mut self, (parent, name): Place, new: Option<Ino>) -> Result<()> {
        let old = self.find((parent, name))?;
        let next_slot = self.inode(parent)?.folder()?.next_slot;
        let slot = old.map_or(next_slot, |(slot, _)| slot);
        let slots = self.slots.entry(parent).or_default();
        match new {
            Some(_) => slots.insert(name.into(), slot),
            None => slots.remove(name),
        };

        let old = old.map(|(_, ino)| ino);
        let is_folder = |ino| self.inode(ino).and_then(Inode::folder).is_ok();
        let [lost, gained] = [old, new].map(|ino| u32::from(ino.is_some_and(is_folder)));
        let now = self.now;
        self.change(parent, |inode| {
            inode.modified = now;
            if let Body::Folder(folder) = &mut inode.body {
                folder.subfolders = folder.subfolders + gained - lost;
                folder.next_slot = next_slot.max(slot + 1);
                let name = name.into();
                match new {
                    Some(ino) => folder.entries.insert(slot, Entry { name, ino }),
                    None => folder.entries.remove(slot),
                }
            }
        })?;
        if let Some(old) = old {
            self.change(old, |inode| inode.names -= 1)?;
        }
        new.map_or(Ok(()), |new| {
            self.change(new, |inode| {
                inode.names += 1;
                if let Body::Folder(folder) = &mut inode.body {
                    folder.parent = parent;
                }
            })
        })
    }
}
