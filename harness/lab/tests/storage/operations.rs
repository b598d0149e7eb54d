//! Random operations on files, and a folder that carries them out.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rustix::fs::{CWD, FallocateFlags, Mode, OFlags, RenameFlags, fallocate, renameat_with};

/// Few, so that operations often meet.
const PATHS: &[&str] = &["a", "b", "c", "d/a", "d/b", "d/e/a", "e/a", "d", "d/e", "e"];
const FIRST_FOLDER: usize = 7;
pub const SLOTS: usize = 3;

type Name = &'static str;

#[derive(Clone, Debug)]
pub enum Operation {
    /// The slot must be free.
    Open(usize, Name, OFlags),
    On(usize, Access),
    MakeFolder(Name),
    RemoveFolder(Name),
    Unlink(Name),
    Link(Name, Name),
    Symlink(Name, Name),
    Rename(Name, Name, RenameFlags),
    Chmod(Name, u32),
}

/// An operation on the file that is open in a slot.
#[derive(Clone, Debug)]
pub enum Access {
    /// At the file's position, unless it has an offset. The last field seeds the bytes.
    Write(Option<u64>, usize, u8),
    Read(Range<u64>),
    Truncate(u64),
    Reserve(Range<u64>),
    Punch(Range<u64>),
    Stat,
    Sync,
    Close,
}

impl Operation {
    pub fn random(random: &mut ChaCha8Rng, folder: &Folder) -> Self {
        let mut name = |names: &[Name]| *names.choose(random).unwrap();
        let (one, other) = (name(PATHS), name(PATHS));
        let (file, subfolder) = (name(&PATHS[..FIRST_FOLDER]), name(&PATHS[FIRST_FOLDER..]));
        let slot = random.random_range(0..SLOTS);
        match random.random_range(0..40) {
            0..2 => Self::MakeFolder(subfolder),
            2 => Self::RemoveFolder(one),
            3..5 => Self::Unlink(one),
            5 => Self::Link(one, file),
            6 => Self::Symlink(one, file),
            7..10 => Self::Rename(one, other, RenameFlags::empty()),
            10 => Self::Rename(one, other, RenameFlags::NOREPLACE),
            11 => Self::Rename(one, other, RenameFlags::EXCHANGE),
            12 => Self::Chmod(one, 0o700 | random.random_range(0..0o100)),
            _ if folder.open[slot].is_some() => Self::On(slot, Access::random(random)),
            _ => {
                let extras = [OFlags::TRUNC, OFlags::APPEND, OFlags::EXCL, OFlags::DSYNC];
                let extras = extras.into_iter().filter(|_| random.random_bool(0.2));
                let usual = OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC;
                Self::Open(slot, file, usual | extras.collect())
            }
        }
    }
}

impl Access {
    fn random(random: &mut ChaCha8Rng) -> Self {
        // Many offsets are at or next to the edge of a page.
        let mut offset = || match random.random_bool(0.5) {
            true => {
                (random.random_range(0..5) * 4096 + random.random_range(0..3_u64)).saturating_sub(1)
            }
            false => random.random_range(0..20_000),
        };
        let (start, length) = (offset(), offset() + 1);
        let range = start..start + length;
        match random.random_range(0..20) {
            0..4 => Self::Write(Some(start), length as usize, random.random()),
            4..7 => Self::Write(None, length as usize / 8 + 1, random.random()),
            7..10 => Self::Read(range),
            10 => Self::Truncate(start),
            11 => Self::Truncate(0),
            12 => Self::Reserve(range),
            13 => Self::Punch(range),
            14 => Self::Stat,
            15..17 => Self::Sync,
            _ => Self::Close,
        }
    }
}

pub struct Folder {
    pub root: PathBuf,
    /// Each file, with the flags that it was opened with.
    pub open: [Option<(File, OFlags)>; SLOTS],
    /// The real folder leaves syncs out, since they show no effect and wait for the machine's disk.
    syncs: bool,
}

impl Folder {
    pub fn new(root: PathBuf, syncs: bool) -> Self {
        Self {
            root,
            open: Default::default(),
            syncs,
        }
    }

    /// Gives what the operation has read, or its `errno`.
    pub fn apply(&mut self, operation: &Operation) -> Result<Vec<u8>, i32> {
        self.try_to(operation)
            .map_err(|error| error.raw_os_error().unwrap())
    }

    fn try_to(&mut self, operation: &Operation) -> io::Result<Vec<u8>> {
        let at = |name| self.root.join(name);
        match *operation {
            Operation::Open(slot, name, mut flags) => {
                flags.set(OFlags::DSYNC, self.syncs && flags.contains(OFlags::DSYNC));
                let file = rustix::fs::open(at(name), flags, Mode::from_raw_mode(0o644))?;
                self.open[slot] = Some((file.into(), flags));
            }
            Operation::On(slot, ref access) => return self.access(slot, access),
            Operation::MakeFolder(name) => fs::create_dir(at(name))?,
            Operation::RemoveFolder(name) => fs::remove_dir(at(name))?,
            Operation::Unlink(name) => fs::remove_file(at(name))?,
            Operation::Link(old, new) => fs::hard_link(at(old), at(new))?,
            Operation::Symlink(target, name) => symlink(target, at(name))?,
            Operation::Rename(old, new, flags) => renameat_with(CWD, at(old), CWD, at(new), flags)?,
            Operation::Chmod(name, mode) => {
                fs::set_permissions(at(name), Permissions::from_mode(mode))?
            }
        }
        Ok(Vec::new())
    }

    fn access(&mut self, slot: usize, access: &Access) -> io::Result<Vec<u8>> {
        let (file, _) = self.open[slot].as_mut().unwrap();
        let allocate = |flags, range: &Range<u64>| {
            fallocate(&*file, flags, range.start, range.end - range.start)
        };
        match access {
            &Access::Write(offset, length, seed) => {
                let pattern = Vec::from_iter((0..251).map(|index| index ^ seed));
                let bytes = &pattern.repeat(length / pattern.len() + 1)[..length];
                match offset {
                    Some(offset) => file.write_all_at(bytes, offset)?,
                    None => file.write_all(bytes)?,
                }
            }
            Access::Read(range) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                let count = file.read_at(&mut bytes, range.start)?;
                bytes.truncate(count);
                return Ok(bytes);
            }
            Access::Truncate(size) => file.set_len(*size)?,
            Access::Reserve(range) => allocate(FallocateFlags::empty(), range)?,
            Access::Punch(range) => allocate(
                FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                range,
            )?,
            Access::Stat => {
                let found = file.metadata()?;
                return Ok(format!("{} {} {:o}", found.len(), found.nlink(), found.mode()).into());
            }
            Access::Sync if self.syncs => file.sync_data()?,
            Access::Sync => {}
            Access::Close => self.open[slot] = None,
        }
        Ok(Vec::new())
    }
}
