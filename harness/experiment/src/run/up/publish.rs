//! A host's TCP port on the machine's loopback.

use std::io::{self, BufReader, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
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
            if let Err(error) = route.connect(&door).and_then(|it| join(&outer, &it)) {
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

    fn connect(&self, door: &Door) -> Result<TcpStream> {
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
            rustix::net::connect(&socket, target)?;
            Ok(socket.into())
        };
        let mut attempts = self.targets.iter().map(attempt);
        let first = attempts.next().context("the host has no address")?;
        first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))
    }
}

/// Carries bytes both ways. The end of a direction is passed on as such, and an error as a reset.
fn join(a: &TcpStream, b: &TcpStream) -> Result<()> {
    let carry = |from: &TcpStream, mut to: &TcpStream| {
        // The two programs have already decided whether to hold small writes back.
        let carried = to
            .set_nodelay(true)
            .and_then(|()| io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, from), &mut to))
            .and_then(|_| to.shutdown(Shutdown::Write));
        if carried.is_err() {
            [a, b].into_iter().for_each(reset);
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || carry(a, b))?;
        carry(b, a);
        Ok(())
    })
}

/// Sends a reset, and wakes whatever waits for the socket. It may have been reset already.
fn reset(stream: &TcpStream) {
    rustix::net::connect_unspec(stream).ok();
}
