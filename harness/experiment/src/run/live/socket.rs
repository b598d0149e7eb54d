//! The socket by which requests reach the trial's thread, which must never wait for a client.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use skewlab_lab::runner::{Received, SANDBOX_FOLDER, receive_whole};

use super::{Reply, Request};

pub const MAX_REQUEST_BYTES: u64 = 1 << 20;

/// How long the socket rests after a failure to accept, as when files have run out.
const REST: Duration = Duration::from_millis(20);

pub type Caller = Sender<Received<Reply>>;
pub type Call = (Request, Caller);

pub struct Socket {
    listener: Arc<UnixListener>,
    bell: Arc<EventFd>,
    calls: Receiver<Call>,
    acceptor: Option<JoinHandle<()>>,
}

pub fn path() -> PathBuf {
    Path::new(SANDBOX_FOLDER).join("control")
}

impl Socket {
    pub fn open() -> Result<Self> {
        let listener =
            Arc::new(UnixListener::bind(path()).context("cannot open the lab's control socket")?);
        // For whichever user a program becomes. Only the sandbox sees it.
        fs::set_permissions(path(), Permissions::from_mode(0o666))?;
        let bell = Arc::new(EventFd::from_flags(
            EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
        )?);
        let (sender, calls) = mpsc::channel();
        let theirs = (listener.clone(), bell.clone());
        let acceptor = thread::Builder::new().name("control".into());
        let acceptor = Some(acceptor.spawn(move || accept(&theirs.0, &sender, &theirs.1))?);
        Ok(Self {
            listener,
            bell,
            calls,
            acceptor,
        })
    }

    /// It can be read when a call has come.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn take_calls(&self) -> Vec<Call> {
        // It fails only if it has not rung.
        self.bell.read().ok();
        self.calls.try_iter().collect()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // If this fails, the next lab cannot bind, and says so.
        fs::remove_file(path()).ok();
        if rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both).is_ok() {
            self.acceptor.take().map(JoinHandle::join);
        }
    }
}

fn accept(listener: &UnixListener, calls: &Sender<Call>, bell: &Arc<EventFd>) {
    for stream in listener.incoming() {
        let (calls, bell) = (calls.clone(), bell.clone());
        // A client that gets no answer says so itself.
        match stream.and_then(|stream| {
            thread::Builder::new().spawn(move || attend(stream, &calls, &bell).ok())
        }) {
            Ok(_) => {}
            // The socket has been shut down.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            Err(_) => thread::sleep(REST),
        }
    }
}

fn attend(stream: UnixStream, calls: &Sender<Call>, bell: &EventFd) -> Result<()> {
    let (request, _) = receive_whole(&stream, MAX_REQUEST_BYTES)?;
    // A process outside the sandbox has no id in it. Another user could come by way of `/proc`.
    let peer = getsockopt(&stream, PeerCredentials)?;
    let needs_owner =
        peer.pid() == 0 || matches!(request, Request::Socket { .. } | Request::Enter { .. });
    ensure!(!needs_owner || peer.uid() == geteuid().as_raw());
    let (sender, reply) = mpsc::channel();
    calls.send((request, sender))?;
    bell.write(1)?;
    Reply::send(reply.recv()?, &stream);
    Ok(())
}
