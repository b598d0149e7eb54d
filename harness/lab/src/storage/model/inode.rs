//! One file, folder, symbolic link or special file.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use nix::Result;
use nix::errno::Errno;

use super::content::{Content, PAGE};
use super::trie::Trie;

/// The number of an inode, which stays the same across a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ino(pub u64);

pub const ROOT: Ino = Ino(1);

#[derive(Clone, Copy)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

#[derive(Clone)]
pub struct Inode {
    pub body: Body,
    /// Its type and its permissions.
    pub mode: u32,
    pub owner: Owner,
    /// How many entries of folders lead to it.
    pub names: u32,
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
}

#[derive(Clone)]
pub enum Body {
    File(Content),
    Folder(Folder),
    Symlink(PathBuf),
    /// The kernel itself serves sockets, pipes and devices.
    Special {
        device: u32,
    },
}

#[derive(Clone)]
pub struct Folder {
    pub parent: Ino,
    pub subfolders: u32,
    /// A name keeps its slot for as long as it exists, and no slot is used twice. So a listing can
    /// go on from a slot, whatever has changed meanwhile.
    pub entries: Trie<Entry>,
    pub next_slot: u64,
}

#[derive(Clone)]
pub struct Entry {
    pub name: OsString,
    pub ino: Ino,
}

impl Body {
    /// An empty inode of the type that `mode` gives, which is not a symbolic link.
    pub fn of_type(mode: u32, device: u32) -> Self {
        match mode & libc::S_IFMT {
            libc::S_IFREG => Self::File(Content::default()),
            libc::S_IFDIR => Self::Folder(Folder {
                parent: ROOT,
                subfolders: 0,
                entries: Trie::default(),
                next_slot: 0,
            }),
            _ => Self::Special { device },
        }
    }
}

impl Inode {
    /// It has no name yet.
    pub fn new(body: Body, mode: u32, owner: Owner, now: SystemTime) -> Self {
        Self {
            body,
            mode,
            owner,
            names: 0,
            accessed: now,
            modified: now,
            changed: now,
        }
    }

    pub fn content(&self) -> Result<&Content> {
        match &self.body {
            Body::File(content) => Ok(content),
            Body::Folder(_) => Err(Errno::EISDIR),
            _ => Err(Errno::EINVAL),
        }
    }

    pub fn folder(&self) -> Result<&Folder> {
        match &self.body {
            Body::Folder(folder) => Ok(folder),
            _ => Err(Errno::ENOTDIR),
        }
    }

    pub fn size(&self) -> u64 {
        match &self.body {
            Body::File(content) => content.size(),
            Body::Folder(_) => PAGE,
            Body::Symlink(target) => target.as_os_str().len() as u64,
            Body::Special { .. } => 0,
        }
    }

    /// Only the content of files takes space.
    pub fn pages(&self) -> u64 {
        self.content().map_or(0, Content::pages)
    }

    /// The count that `stat` reports, which for a folder includes `.` and its subfolders' `..`.
    pub fn links(&self) -> u32 {
        match &self.body {
            Body::Folder(folder) if self.names > 0 => 2 + folder.subfolders,
            _ => self.names,
        }
    }
}
