//! Compares a disk with a real folder under random operations, and with a simple model after crashes.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::fs::OFlags;

use crate::operations::{Access, Folder, Operation};
use crate::rig::Rig;
use crate::tree::Tree;

skewlab_suite::cases![a_disk_acts_as_a_real_folder_and_a_crash_leaves_what_was_synced];

/// Sets how many seeds are tried, for a longer search.
const SEEDS: &str = "SKEWLAB_TEST_SEEDS";
const CRASHES: usize = 8;

/// What a crash leaves. It takes the names from the real folder, whose inode numbers it uses.
#[derive(Default)]
struct Model {
    /// What each file would hold after the next sync of another file. The default is nothing.
    settled: HashMap<u64, Vec<u8>>,
    /// The files that were truncated to zero, and have not been closed since.
    emptied: HashSet<u64>,
    /// This keeps the real folder from giving a removed file's number to another.
    held: Vec<File>,
    durable: Tree,
}

fn a_disk_acts_as_a_real_folder_and_a_crash_leaves_what_was_synced(rig: &Rig) {
    let seeds = std::env::var(SEEDS).map_or(10, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let host = rig.host();
        let mut survivors = Tree::default();
        for crash in 0..CRASHES {
            let scratch = tempfile::tempdir().unwrap();
            survivors.write(scratch.path());
            let mut model = Model::of(scratch.path());
            let mut real = Folder::new(scratch.path().into(), false);
            let mut disk = Folder::new(host.root.clone(), true);
            let context = format!("seed {seed}, crash {crash}");
            for step in 0..random.random_range(20..200) {
                let operation = Operation::random(&mut random, &real);
                let expected = model.follow(&operation, &mut real, &disk);
                let result = disk.apply(&operation);
                let [found, wanted] = [&result, &expected].map(|it| it.as_ref().map(Vec::len));
                assert!(
                    result == expected,
                    "{context}, step {step}: {operation:?} gave {found:?}, not {wanted:?}"
                );
            }
            Tree::read(&host.root).assert_same(&Tree::read(&real.root), &context);
            host.crash(&mut []);
            survivors = model.durable;
            Tree::read(&host.root).assert_same(&survivors, &format!("after {context}"));
        }
    }
}

impl Model {
    /// All that the folder holds is durable.
    fn of(root: &Path) -> Self {
        let durable = Tree::read(root);
        let mut model = Self::default();
        for (name, _) in durable.0.iter().filter(|(_, item)| item.is_file()) {
            let file = File::open(root.join(name)).unwrap();
            model.settle(&file);
            model.held.push(file);
        }
        Self { durable, ..model }
    }

    /// Applies the operation to the real folder, and notes what that means for a crash.
    fn follow(
        &mut self,
        operation: &Operation,
        real: &mut Folder,
        disk: &Folder,
    ) -> Result<Vec<u8>, i32> {
        let (empties, replacement) = match *operation {
            Operation::Open(_, name, flags) => (
                flags.contains(OFlags::TRUNC) && real.root.join(name).exists(),
                None,
            ),
            Operation::Rename(old, new, flags) if flags.is_empty() => {
                (false, replacement(&real.root, old, new))
            }
            _ => (false, None),
        };
        let file_in =
            |real: &Folder, slot: usize| real.open[slot].as_ref().unwrap().0.try_clone().unwrap();
        let accessed = match *operation {
            Operation::On(slot, _) => Some(file_in(real, slot)),
            _ => None,
        };
        let result = real.apply(operation)?;
        if let Some(file) = replacement {
            self.settle(&file);
        }
        match (operation, accessed) {
            (&Operation::Open(slot, ..), _) => {
                let file = file_in(real, slot);
                if empties {
                    self.access(&file, &Access::Truncate(0));
                }
                self.held.push(file);
            }
            (Operation::On(slot, access), Some(file)) => {
                self.access(&file, access);
                let (_, flags) = disk.open[*slot].as_ref().unwrap();
                let writes_through =
                    flags.contains(OFlags::DSYNC) && matches!(access, Access::Write(..));
                if writes_through || matches!(access, Access::Sync) {
                    self.settle(&file);
                    self.commit(&real.root);
                }
            }
            _ => {}
        }
        Ok(result)
    }

    fn access(&mut self, file: &File, access: &Access) {
        let ino = file.metadata().unwrap().ino();
        let bytes = self.settled.entry(ino).or_default();
        match access {
            &Access::Truncate(size) => {
                bytes.resize(size as usize, 0);
                if size == 0 {
                    self.emptied.insert(ino);
                }
            }
            Access::Reserve(range) => bytes.resize(bytes.len().max(range.end as usize), 0),
            Access::Punch(range) => {
                let [start, end] = [range.start, range.end].map(|it| bytes.len().min(it as usize));
                bytes[start..end].fill(0);
            }
            Access::Close if self.emptied.remove(&ino) => self.settle(file),
            _ => {}
        }
    }

    fn settle(&mut self, file: &File) {
        let found = file.metadata().unwrap();
        let mut bytes = vec![0; found.len() as usize];
        file.read_exact_at(&mut bytes, 0).unwrap();
        self.settled.insert(found.ino(), bytes);
    }

    fn commit(&mut self, root: &Path) {
        self.durable = Tree::read(root);
        for item in self.durable.0.values_mut().filter(|item| item.is_file()) {
            item.bytes = self.settled.get(&item.ino).cloned().unwrap_or_default();
        }
    }
}

/// The file that a rename would put in the place of another.
fn replacement(root: &Path, old: &str, new: &str) -> Option<File> {
    let [moved, target] = [old, new].map(|name| fs::symlink_metadata(root.join(name)).ok());
    let replaces = moved
        .zip(target)
        .is_some_and(|(moved, target)| moved.is_file() && moved.ino() != target.ino());
    replaces.then(|| File::open(root.join(old)).unwrap())
}
