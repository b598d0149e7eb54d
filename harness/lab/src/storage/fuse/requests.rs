//! What each request of the kernel does to a drive.

use std::ffi::OsStr;
use std::io::{self, IoSlice};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, FileHandle, Filesystem, FopenFlags, INodeNo, InitFlags, IoctlFlags, KernelConfig,
    LockOwner, OpenAccMode, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyIoctl, ReplyOpen, ReplyStatfs, ReplyWrite,
    Request, TimeOrNow, WriteFlags,
};
use nix::Result;
use nix::errno::Errno;

use super::replies::{self, Node, describe, refusal};
use crate::storage::drive::{Drive, State};
use crate::storage::journal::Waiter;
use crate::storage::model::{Allocation, Body, Ino, Rename, Scope};
use crate::storage::protocol::{COUNT_WRITEBACKS, SYNC_ALL};
use crate::sys::moment::Moment;
use crate::sys::priority::{Priority, RaisedPriority};

thread_local! {
    /// A sync's time counts from when its request is read, so that must not wait for a core. The
    /// thread is `fuser`'s, and gets its priority with its first request.
    static PRIORITY: RaisedPriority = RaisedPriority::ask(Priority::Timeline);
}

/// One thread serves it, in the order of the requests.
pub struct Mount(pub Arc<Drive>);

impl Mount {
    fn on<T>(
        &self,
        request: &Request,
        node: INodeNo,
        work: impl FnOnce(&mut State, Ino) -> Result<T>,
    ) -> Result<T> {
        PRIORITY.with(|_| ());
        let mut state = self.0.lock();
        let ino = state.reach(node.0, request.pid())?;
        work(&mut state, ino)
    }

    fn make(
        &self,
        request: &Request,
        (parent, name): (INodeNo, &OsStr),
        body: Body,
        mode: u32,
        owner: Owner,
    ) -> Result<Node> {
        self.on(request, parent, |state, parent| {
            let ino = (state.volume).create((parent, name), body, mode, replies::owner(owner))?;
            Node::introduce(state, ino)
        })
    }
}

impl Filesystem for Mount {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Beyond this many, the kernel holds closes and writebacks back, and later requests overtake them.
        config.set_max_background(u16::MAX).ok();
        config.add_capabilities(InitFlags::FUSE_CACHE_SYMLINKS).ok();
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let found = self.on(request, parent, |state, parent| {
            match state.volume.look_up((parent, name))? {
                Some(ino) => Node::introduce(state, ino),
                None => Node::absent(&state.volume, parent),
            }
        });
        replies::entry(reply, found);
    }

    fn forget(&self, _: &Request, node: INodeNo, lookups: u64) {
        let mut state = self.0.lock();
        if let Ok(ino) = state.ino_of(node.0) {
            state.volume.forget(ino, lookups);
        }
    }

    fn getattr(&self, request: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let get = |state: &mut State, ino: Ino| Ok(describe(ino.0, state.volume.inode(ino)?));
        replies::attributes(reply, self.on(request, node, get));
    }

    fn setattr(
        &self,
        request: &Request,
        node: INodeNo,
        mode: Option<u32>,
        user: Option<u32>,
        group: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let changed = self.on(request, node, |State { volume, .. }, ino| {
            size.map_or(Ok(()), |size| volume.truncate(ino, size))?;
            let [accessed, modified] = [accessed, modified].map(|time| match time? {
                TimeOrNow::SpecificTime(time) => Some(time),
                TimeOrNow::Now => Some(volume.now),
            });
            volume.change(ino, |inode| {
                let permissions = mode.unwrap_or(inode.mode) & !libc::S_IFMT;
                inode.mode = inode.mode & libc::S_IFMT | permissions;
                inode.owner.user = user.unwrap_or(inode.owner.user);
                inode.owner.group = group.unwrap_or(inode.owner.group);
                inode.accessed = accessed.unwrap_or(inode.accessed);
                inode.modified = modified.unwrap_or(inode.modified);
            })?;
            Ok(describe(ino.0, volume.inode(ino)?))
        });
        replies::attributes(reply, changed);
    }

    fn readlink(&self, request: &Request, node: INodeNo, reply: ReplyData) {
        let read = |state: &mut State, ino| match &state.volume.inode(ino)?.body {
            Body::Symlink(target) => Ok(target.clone()),
            _ => Err(Errno::EINVAL),
        };
        match self.on(request, node, read) {
            Ok(target) => reply.data(target.as_os_str().as_bytes()),
            Err(errno) => reply.error(refusal(errno)),
        }
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        device: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let body = Body::of_type(mode, device);
        replies::entry(reply, self.make(request, (parent, name), body, mode, owner));
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        self.mknod(
            request,
            parent,
            name,
            libc::S_IFDIR | mode,
            0,
            0,
            owner,
            reply,
        );
    }

    fn symlink(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (body, mode) = (Body::Symlink(target.into()), libc::S_IFLNK | 0o777);
        replies::entry(reply, self.make(request, (parent, name), body, mode, owner));
    }

    fn create(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let created = self.on(request, parent, |state, parent| {
            let (body, owner) = (Body::of_type(mode, 0), replies::owner(owner));
            let ino = state.volume.create((parent, name), body, mode, owner)?;
            state.volume.open(ino);
            Node::introduce(state, ino)
        });
        replies::created(reply, created);
    }

    fn tmpfile(
        &self,
        request: &Request,
        parent: INodeNo,
        mode: u32,
        _: u32,
        _: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let created = self.on(request, parent, |state, parent| {
            let (body, owner) = (Body::of_type(mode, 0), replies::owner(owner));
            let ino = state.volume.create_nameless(parent, body, mode, owner)?;
            state.volume.open(ino);
            Node::introduce(state, ino)
        });
        replies::created(reply, created);
    }

    fn link(
        &self,
        request: &Request,
        node: INodeNo,
        parent: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
    ) {
        let linked = self.on(request, parent, |state, parent| {
            let ino = state.ino_of(node.0)?;
            state.volume.link(ino, (parent, name))?;
            Node::introduce(state, ino)
        });
        replies::entry(reply, linked);
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let remove = |state: &mut State, parent| state.volume.remove((parent, name));
        replies::empty(reply, self.on(request, parent, remove));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.unlink(request, parent, name, reply);
    }

    fn rename(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let renamed = self.on(request, parent, |state, parent| {
            let how = match flags.bits() {
                0 => Rename::Replace,
                libc::RENAME_NOREPLACE => Rename::Refuse,
                libc::RENAME_EXCHANGE => Rename::Exchange,
                _ => return Err(Errno::EINVAL),
            };
            let to = (state.ino_of(new_parent.0)?, new_name);
            state.volume.rename((parent, name), to, how)
        });
        replies::empty(reply, renamed);
    }

    fn readdir(
        &self,
        request: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let list = |state: &mut State, ino| replies::list(&mut reply, &state.volume, ino, offset);
        match self.on(request, node, list) {
            Ok(()) => reply.ok(),
            Err(errno) => reply.error(refusal(errno)),
        }
    }

    fn open(&self, request: &Request, node: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let open = |state: &mut State, ino| {
            state.volume.open(ino);
            Ok(())
        };
        match self.on(request, node, open) {
            Ok(()) => reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE),
            Err(errno) => reply.error(refusal(errno)),
        }
    }

    fn release(
        &self,
        request: &Request,
        node: INodeNo,
        _: FileHandle,
        flags: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let could_write = flags.acc_mode() != OpenAccMode::O_RDONLY;
        let close = |state: &mut State, ino| state.volume.close(ino, could_write);
        replies::empty(reply, self.on(request, node, close));
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let state = self.0.lock();
        let read = |ino| state.volume.read(ino, offset..offset + u64::from(size));
        match state.ino_of(node.0).and_then(read) {
            Ok(pieces) => reply.data_vectored(&Vec::from_iter(pieces.map(IoSlice::new))),
            Err(errno) => reply.error(refusal(errno)),
        }
    }

    fn write(
        &self,
        request: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        flags: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let written = self.on(request, node, |state, ino| {
            state.volume.write(ino, offset, data)
        });
        let is_writeback = flags.contains(WriteFlags::FUSE_WRITE_CACHE);
        if is_writeback {
            self.0.lock().writebacks += 1;
        }
        match written {
            // An error for pages from before a crash would be reported to the next `syncfs`.
            Err(Errno::ESTALE) if is_writeback => reply.written(data.len() as u32),
            // The kernel would take a short writeback for a whole one.
            Ok(count) if is_writeback && count < data.len() => reply.error(refusal(Errno::ENOSPC)),
            Ok(count) => reply.written(count as u32),
            Err(errno) => reply.error(refusal(errno)),
        }
    }

    fn fallocate(
        &self,
        request: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let (erases, reserves) = match mode & !libc::FALLOC_FL_KEEP_SIZE {
            0 => (false, true),
            libc::FALLOC_FL_PUNCH_HOLE => (true, false),
            libc::FALLOC_FL_ZERO_RANGE => (true, true),
            _ => return reply.error(refusal(Errno::EOPNOTSUPP)),
        };
        let how = Allocation {
            erases,
            reserves,
            extends: mode & libc::FALLOC_FL_KEEP_SIZE == 0,
        };
        let allocate =
            |state: &mut State, ino| state.volume.allocate(ino, offset..offset + length, how);
        replies::empty(reply, self.on(request, node, allocate));
    }

    fn fsync(&self, request: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        let scope = |state: &State| state.reach(node.0, request.pid()).map(Scope::One);
        let waiter = Waiter::new(Some(request.pid()), |result| replies::empty(reply, result));
        self.0.sync(Moment::now(), scope, waiter);
    }

    fn fsyncdir(
        &self,
        request: &Request,
        node: INodeNo,
        handle: FileHandle,
        is_data_only: bool,
        reply: ReplyEmpty,
    ) {
        self.fsync(request, node, handle, is_data_only, reply);
    }

    fn ioctl(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        command: u32,
        argument: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        match (command as libc::Ioctl, argument.try_into()) {
            (COUNT_WRITEBACKS, _) => reply.ioctl(self.0.lock().writebacks.0.into(), &[]),
            (SYNC_ALL, Ok(began)) => {
                let waiter = Waiter::new(None, |result| match result {
                    Ok(()) => reply.ioctl(0, &[]),
                    Err(errno) => reply.error(refusal(errno)),
                });
                let began = Moment(u64::from_ne_bytes(began));
                self.0
                    .sync(began, |state| state.whole_disk_since(began), waiter);
            }
            _ => reply.error(refusal(Errno::ENOTTY)),
        }
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        replies::statfs(reply, &self.0.lock().volume);
    }
}
