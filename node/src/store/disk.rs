//! A directory of files, as far as the history store needs one.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub trait Disk {
    type File: File;

    /// Makes an empty file, in place of any other of that name.
    fn create(&self, name: &str) -> io::Result<Self::File>;
    fn open(&self, name: &str) -> io::Result<Self::File>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes every creation, renaming and removal so far durable.
    fn sync(&self) -> io::Result<()>;
    /// The name and size of each file.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    fn free_bytes(&self) -> io::Result<u64>;
}

pub trait File {
    fn size(&self) -> io::Result<u64>;
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes every write so far durable.
    fn sync(&self) -> io::Result<()>;
}

/// A real directory.
#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

impl Directory {
    /// Makes the directory if need be. Its entry in its parent is durable after the first `sync`.
    pub fn new(path: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&path)?;
        Ok(Self(path))
    }

    fn options() -> OpenOptions {
        OpenOptions::new().read(true).write(true).clone()
    }
}

impl Disk for Directory {
    type File = fs::File;

    fn create(&self, name: &str) -> io::Result<fs::File> {
        (Self::options().create(true).truncate(true)).open(self.0.join(name))
    }

    fn open(&self, name: &str) -> io::Result<fs::File> {
        Self::options().open(self.0.join(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.0)?.sync_all()?;
        fs::File::open(self.0.join(".."))?.sync_all()
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            Ok((name, entry.metadata()?.len()))
        };
        fs::read_dir(&self.0)?.map(describe).collect()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let stats = nix::sys::statvfs::statvfs(&self.0)?;
        Ok(stats.blocks_available() * stats.fragment_size())
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
