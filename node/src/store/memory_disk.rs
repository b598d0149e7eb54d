//! A disk in memory, which can lose power, fill up and rot.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use rand::{Rng, RngExt};

use super::disk::{Disk, File};

/// Clones are handles to the same disk.
#[derive(Clone, Debug, Default)]
pub struct MemoryDisk(Rc<RefCell<State>>);

#[derive(Debug, Default)]
struct State {
    files: BTreeMap<String, Rc<RefCell<Content>>>,
    durable_files: BTreeMap<String, Rc<RefCell<Content>>>,
    full: bool,
    /// If set, how many more operations take effect.
    operations_left: Option<u32>,
}

#[derive(Debug, Default)]
struct Content {
    bytes: Vec<u8>,
    durable: Vec<u8>,
    /// The writes since the last sync.
    unsynced: Vec<(usize, Vec<u8>)>,
}

#[derive(Debug)]
pub struct MemoryFile {
    disk: MemoryDisk,
    content: Rc<RefCell<Content>>,
}

impl MemoryDisk {
    /// Fails every change after so many more, as if the process had died there. `None` ends that.
    pub fn stop_after(&self, operations: Option<u32>) {
        self.0.borrow_mut().operations_left = operations;
    }

    /// Each unsynced write is kept, lost or cut short, and unsynced names are kept or lost.
    pub fn lose_power(&self, rng: &mut impl Rng) {
        let state = &mut *self.0.borrow_mut();
        if rng.random() {
            state.files.clone_from(&state.durable_files);
        }
        state.durable_files.clone_from(&state.files);
        for content in state.files.values() {
            let content = &mut *content.borrow_mut();
            for (offset, bytes) in content.unsynced.drain(..) {
                let kept = [0, bytes.len(), rng.random_range(0..=bytes.len())];
                let kept = &bytes[..kept[rng.random_range(0..kept.len())]];
                // As on a journaling file system, a file does not grow past data that was lost.
                if offset <= content.durable.len() {
                    put(&mut content.durable, offset, kept);
                }
            }
            content.bytes.clone_from(&content.durable);
        }
    }

    pub fn set_full(&self, full: bool) {
        self.0.borrow_mut().full = full;
    }

    /// Inverts one durable byte.
    pub fn corrupt(&self, name: &str, offset: usize) {
        let state = self.0.borrow();
        let content = &mut *state.files[name].borrow_mut();
        content.bytes[offset] ^= 0xff;
        content.durable[offset] ^= 0xff;
    }

    fn operate(&self) -> io::Result<()> {
        if let Some(left) = &mut self.0.borrow_mut().operations_left {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::Interrupted)?;
        }
        Ok(())
    }

    fn file(&self, content: Rc<RefCell<Content>>) -> MemoryFile {
        let disk = self.clone();
        MemoryFile { disk, content }
    }

    fn take(&self, name: &str) -> io::Result<Rc<RefCell<Content>>> {
        self.operate()?;
        let content = self.0.borrow_mut().files.remove(name);
        content.ok_or(io::ErrorKind::NotFound.into())
    }
}

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if file.len() < offset {
        file.resize(offset, 0);
    }
    let (over, beyond) = bytes.split_at(bytes.len().min(file.len() - offset));
    file[offset..offset + over.len()].copy_from_slice(over);
    file.extend_from_slice(beyond);
}

impl Disk for MemoryDisk {
    type File = MemoryFile;

    fn create(&self, name: &str) -> io::Result<MemoryFile> {
        self.operate()?;
        let content = Rc::new(RefCell::default());
        (self.0.borrow_mut().files).insert(name.to_owned(), Rc::clone(&content));
        Ok(self.file(content))
    }

    fn open(&self, name: &str) -> io::Result<MemoryFile> {
        let content = self.0.borrow().files.get(name).cloned();
        Ok(self.file(content.ok_or(io::ErrorKind::NotFound)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let content = self.take(from)?;
        self.0.borrow_mut().files.insert(to.to_owned(), content);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.take(name).map(drop)
    }

    fn sync(&self) -> io::Result<()> {
        self.operate()?;
        let state = &mut *self.0.borrow_mut();
        state.durable_files.clone_from(&state.files);
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let state = self.0.borrow();
        Ok((state.files.iter())
            .map(|(name, content)| (name.clone(), content.borrow().bytes.len() as u64))
            .collect())
    }

    /// It never admits to being full, so that writes fail without warning.
    fn free_bytes(&self) -> io::Result<u64> {
        Ok(1 << 40)
    }
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.content.borrow().bytes.len() as u64)
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let content = self.content.borrow();
        let bytes = content
            .bytes
            .get(offset as usize..offset as usize + into.len());
        into.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// On a full disk, half of a write that grows the file is made before it fails.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.operate()?;
        let (content, offset) = (&mut *self.content.borrow_mut(), offset as usize);
        let fails = self.disk.0.borrow().full && offset + bytes.len() > content.bytes.len();
        let bytes = if fails {
            &bytes[..bytes.len() / 2]
        } else {
            bytes
        };
        put(&mut content.bytes, offset, bytes);
        content.unsynced.push((offset, bytes.to_vec()));
        match fails {
            true => Err(nix::errno::Errno::ENOSPC.into()),
            false => Ok(()),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.operate()?;
        let (content, size) = (&mut *self.content.borrow_mut(), size as usize);
        content.bytes.truncate(size);
        content.durable.truncate(size);
        for (offset, bytes) in &mut content.unsynced {
            bytes.truncate(size.saturating_sub(*offset));
        }
        content.unsynced.retain(|(_, bytes)| !bytes.is_empty());
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.operate()?;
        let content = &mut *self.content.borrow_mut();
        for (offset, bytes) in content.unsynced.drain(..) {
            put(&mut content.durable, offset, &bytes);
        }
        Ok(())
    }
}
