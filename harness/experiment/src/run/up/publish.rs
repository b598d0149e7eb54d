//! A host's TCP port on the machine's loopback.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::AddressFamily;
use skewlab_net::names::Directory;
use skewlab_net::{BadInput, Problem};

use super::Door;
use crate::plan::Plan;
use crate::run::live::{Publication, Request};

const BUFFER_BYTES: usize = 64 << 10;

pub struct Port {
    listener: TcpListener,
    address: SocketAddr,
    publication: Publication,
    route: Arc<Route>,
}

/// Where connections start, and the addresses that they try in turn.
struct Route {
    origin: String,
    targets: Vec<SocketAddr>,
}

impl Port {
    pub fn open(plan: &Plan, publication: Publication) -> Result<Self> {
        let route = Route::of(plan, &publication).map_err(|it| BadInput(it.to_string()))?;
        let wanted = SocketAddr::from((Ipv4Addr::LOCALHOST, publication.outer_port));
        let listener = TcpListener::bind(wanted).map_err(|error| {
            let remedy = "choose another port, or 0 for any free one";
            BadInput(format!("cannot listen on {wanted}: {error}; {remedy}"))
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            publication,
            route: Arc::new(route),
        })
    }

    pub fn describe(&self) -> (SocketAddr, &Publication) {
        (self.address, &self.publication)
    }

    /// Takes a connection, if one is waiting.
    pub(super) fn accept(&self, door: &Door) -> io::Result<()> {
        let outer = match self.listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            accepted => accepted?.0,
        };
        let (route, door) = (self.route.clone(), door.clone());
        let carry = move || {
            if let Err(error) = route
                .connect(&door, &outer)
                .and_then(|it| join([&outer, &it]))
            {
                tracing::debug!("a published connection failed: {error:#}");
                reset(&outer);
            }
        };
        thread::Builder::new().spawn(carry).map(drop)
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Route {
    fn of(plan: &Plan, publication: &Publication) -> Result<Self, Problem> {
        let Publication { host, origin, .. } = publication;
        let (directory, addresses) = (Directory::new(&plan.inputs.network), &plan.inputs.addresses);
        let (id, origin) = (
            directory.addressed("", host)?,
            origin.as_ref().unwrap_or(host),
        );
        let targets = match directory.addressed("", origin)? == id {
            // A server may listen on any of the host's addresses.
            true => {
                let loopback = [
                    IpAddr::from(Ipv4Addr::LOCALHOST),
                    Ipv6Addr::LOCALHOST.into(),
                ];
                [addresses.all_of(id), loopback.into()].concat()
            }
            false => Vec::from_iter(addresses.of(id)),
        };
        let with_port = |address| SocketAddr::new(address, publication.port);
        Ok(Self {
            origin: origin.clone(),
            targets: targets.into_iter().map(with_port).collect(),
        })
    }

    fn connect(&self, door: &Door, outer: &TcpStream) -> Result<TcpStream> {
        let attempt = |target: &SocketAddr| {
            let family = match target {
                SocketAddr::V4(_) => AddressFamily::INET,
                SocketAddr::V6(_) => AddressFamily::INET6,
            };
            let request = Request::Socket {
                host: self.origin.clone(),
                family: family.as_raw(),
                kind: libc::SOCK_STREAM as u32,
                protocol: 0,
            };
            let socket = door.ask(&request)?.1.pop().context("it gave no socket")?;
            connect_for(outer, socket.into(), target)
        };
        let mut attempts = self.targets.iter().map(attempt);
        let first = attempts.next().context("the host has no address")?;
        first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))
    }
}

/// Connects, unless the client at `outer` resets its connection first.
fn connect_for(outer: &TcpStream, inner: TcpStream, target: &SocketAddr) -> Result<TcpStream> {
    inner.set_nonblocking(true)?;
    match rustix::net::connect(&inner, target) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => bail!(error),
    }
    let mut ends = [(outer, PollFlags::empty()), (&inner, PollFlags::OUT)]
        .map(|(socket, awaited)| PollFd::new(socket, awaited));
    retry_on_intr(|| poll(&mut ends, None))?;
    ensure!(ends[0].revents().is_empty(), "its client has given up");
    rustix::net::sockopt::socket_error(&inner)??;
    inner.set_nonblocking(false)?;
    Ok(inner)
}

/// Carries bytes both ways. The end of a direction is passed on as such, and so is a reset, after
/// the bytes that came before it.
fn join(ends: [&TcpStream; 2]) -> Result<()> {
    let is_shut = [const { AtomicBool::new(false) }; 2];
    let carry = |side: usize| {
        let (mut from, mut to, mut bytes) = (ends[side], ends[1 - side], vec![0; BUFFER_BYTES]);
        let has_ended = loop {
            match from.read(&mut bytes) {
                // The other direction may have taken the error that told of a reset.
                Ok(0) => break from.peer_addr().is_ok() || is_shut[side].load(SeqCst),
                Ok(count) if to.write_all(&bytes[..count]).is_ok() => {}
                // The other direction passes that on.
                Ok(_) if !is_shut[side].load(SeqCst) => return,
                _ => break false,
            }
        };
        if has_ended {
            is_shut[1 - side].store(true, SeqCst);
            to.shutdown(Shutdown::Write).ok();
        } else {
            ends.into_iter().for_each(reset);
        }
    };
    // The two programs have already decided whether to hold small writes back.
    ends.iter().try_for_each(|end| end.set_nodelay(true))?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || carry(0))?;
        carry(1);
        Ok(())
    })
}

/// Sends a reset, and wakes whatever waits for the socket. It may have been reset already.
fn reset(stream: &TcpStream) {
    rustix::net::connect_unspec(stream).ok();
}
