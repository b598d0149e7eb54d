//! Puts the model's results into the form of FUSE's replies.

use std::time::Duration;

use fuser::{
    FileAttr, FileHandle, FileType, FopenFlags, Generation, INodeNo, ReplyAttr, ReplyCreate,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyStatfs,
};
use nix::Result;
use nix::errno::Errno;

use crate::storage::drive::State;
use crate::storage::model::{Body, Ino, Inode, LONGEST_NAME, Owner, PAGE, ROOT, Volume};

/// Every change but a crash goes through the kernel, so its caches stay right.
const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// The unit of `st_blocks`.
const SECTOR: u64 = 512;

/// The offsets in a listing that follow `.` and `..`. A larger one stands for a slot.
const AFTER_DOT: u64 = 1;
const AFTER_DOTS: u64 = 2;
const FIRST_SLOT: u64 = 3;

/// An inode as it is introduced to the kernel.
pub struct Node {
    /// Its `ino` is the node id.
    attributes: FileAttr,
    attributes_last: Duration,
}

impl Node {
    /// The kernel will forget the inode as often as it has been introduced.
    pub fn introduce(state: &mut State, ino: Ino) -> Result<Self> {
        let node = state.node_of(ino);
        let attributes = describe(node, state.volume.inode(ino)?);
        state.volume.remember(ino);
        Ok(Self {
            attributes,
            // `fuser` reports the node id as the inode's number here. If they differ, the kernel
            // must ask again, or programs would see the number change with each crash.
            attributes_last: match node == ino.0 {
                true => FOR_EVER,
                false => Duration::ZERO,
            },
        })
    }

    /// Lets the kernel remember that a name does not exist. It must not do so in the root, where a
    /// crash can bring the name back.
    pub fn absent(volume: &Volume, folder: Ino) -> Result<Self> {
        match folder {
            ROOT => Err(Errno::ENOENT),
            _ => Ok(Self {
                attributes: describe(0, volume.inode(folder)?),
                attributes_last: Duration::ZERO,
            }),
        }
    }
}

pub fn refusal(errno: Errno) -> fuser::Errno {
    fuser::Errno::from_i32(errno as i32)
}

pub fn owner(fuser::Owner { uid, gid }: fuser::Owner) -> Owner {
    Owner {
        user: uid,
        group: gid,
    }
}

pub fn empty(reply: ReplyEmpty, result: Result<()>) {
    match result {
        Ok(()) => reply.ok(),
        Err(errno) => reply.error(refusal(errno)),
    }
}

pub fn entry(reply: ReplyEntry, result: Result<Node>) {
    match result {
        Ok(Node {
            attributes,
            attributes_last,
        }) => reply.entry_with_ttls(&attributes_last, &FOR_EVER, &attributes, Generation(0)),
        Err(errno) => reply.error(refusal(errno)),
    }
}

pub fn created(reply: ReplyCreate, result: Result<Node>) {
    match result {
        Ok(node) => reply.created_with_ttls(
            &node.attributes_last,
            &FOR_EVER,
            &node.attributes,
            Generation(0),
            FileHandle(0),
            FopenFlags::FOPEN_KEEP_CACHE,
        ),
        Err(errno) => reply.error(refusal(errno)),
    }
}

pub fn attributes(reply: ReplyAttr, result: Result<FileAttr>) {
    match result {
        Ok(attributes) => reply.attr(&FOR_EVER, &attributes),
        Err(errno) => reply.error(refusal(errno)),
    }
}

pub fn statfs(reply: ReplyStatfs, volume: &Volume) {
    let (pages, inodes) = (volume.pages(), volume.inodes());
    reply.statfs(
        pages.total,
        pages.free,
        pages.free,
        inodes.total,
        inodes.free,
        PAGE as u32,
        LONGEST_NAME as u32,
        PAGE as u32,
    );
}

/// Adds as many entries after this offset as fit.
pub fn list(reply: &mut ReplyDirectory, volume: &Volume, folder: Ino, offset: u64) -> Result<()> {
    let parent = volume.inode(folder)?.folder()?.parent;
    let dots = [
        (AFTER_DOT, ".".as_ref(), folder),
        (AFTER_DOTS, "..".as_ref(), parent),
    ];
    let dots = dots.into_iter().filter(|&(next, ..)| offset < next);
    let entries = volume.list(folder, offset.checked_sub(FIRST_SLOT).unwrap_or(u64::MAX))?;
    let entries = entries.map(|(slot, name, ino)| (FIRST_SLOT + slot, name, ino));
    for (next, name, ino) in dots.chain(entries) {
        let is_full = reply.add(INodeNo(ino.0), next, kind(volume.inode(ino)?), name);
        if is_full {
            break;
        }
    }
    Ok(())
}

pub fn describe(number: u64, inode: &Inode) -> FileAttr {
    FileAttr {
        ino: INodeNo(number),
        size: inode.size(),
        blocks: inode.pages() * (PAGE / SECTOR),
        atime: inode.accessed,
        mtime: inode.modified,
        ctime: inode.changed,
        crtime: inode.changed,
        kind: kind(inode),
        perm: (inode.mode & !libc::S_IFMT) as u16,
        nlink: inode.links(),
        uid: inode.owner.user,
        gid: inode.owner.group,
        rdev: match inode.body {
            Body::Special { device } => device,
            _ => 0,
        },
        blksize: PAGE as u32,
        flags: 0,
    }
}

fn kind(inode: &Inode) -> FileType {
    match inode.mode & libc::S_IFMT {
        libc::S_IFDIR => FileType::Directory,
        libc::S_IFLNK => FileType::Symlink,
        libc::S_IFSOCK => FileType::Socket,
        libc::S_IFIFO => FileType::NamedPipe,
        libc::S_IFCHR => FileType::CharDevice,
        libc::S_IFBLK => FileType::BlockDevice,
        _ => FileType::RegularFile,
    }
}
