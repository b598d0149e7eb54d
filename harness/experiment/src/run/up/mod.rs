//! A lab that stays up, and can be reached from outside.
//!
//! The lab lives in a worker. This process stays outside the sandbox, where it holds the lab's name
//! and its published ports. So the lab has no socket of the machine's, and both are free again as
//! soon as this process ends.

mod publish;
mod resident;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::geteuid;
use serde_json::Value;
use skewlab_lab::runner::{self, Received, Worker, path_to, receive_whole};
use skewlab_net::BadInput;

use self::publish::Port;
use self::resident::Resident;
use super::exec::Visit;
pub use super::live::names::from_text as name_from;
use super::live::{MAX_REQUEST_BYTES, Publication, Reply, Request, exchange, names};
use super::sandboxed;
use crate::Status;
use crate::trial::is_any_readable;

/// How long a caller may take to send its request.
const PATIENCE: Duration = Duration::from_secs(5);

/// The longest sleep, in case a signal comes just before it.
const IDLE: Duration = Duration::from_millis(500);

pub struct Options<'a> {
    pub name: &'a str,
    pub publications: &'a [Publication],
    /// The lab ends once this can be read.
    pub lifeline: Option<BorrowedFd<'a>>,
}

/// What is known once the lab's background is ready.
pub struct Ready<'a> {
    pub shaper: String,
    /// The abstract address of its control socket.
    pub control: String,
    pub ports: Vec<(SocketAddr, &'a Publication)>,
}

/// The way from this process to the control socket inside the sandbox.
#[derive(Clone, Default)]
struct Door(Arc<OnceLock<OwnedFd>>);

impl Door {
    /// Waits until the lab is ready.
    fn ask(&self, request: &Request) -> Result<Received<Value>> {
        exchange(UnixStream::connect(path_to(self.0.wait())), request)
    }
}

/// What waits outside the sandbox.
struct Front<'a> {
    visit: &'a Visit,
    control: UnixListener,
    ports: Vec<Port>,
    door: Door,
    /// The callers of `down`.
    leaving: Vec<UnixStream>,
}

/// Keeps the lab up until it is told to end. Also gives its last report, if it got ready.
pub fn run(
    visit: &Visit,
    options: &Options,
    announce: impl FnOnce(Ready) -> Result<()>,
) -> Result<(Status, Value)> {
    let open = |it: &Publication| Port::open(&visit.plan, it.clone());
    let mut front = Some(Front {
        visit,
        control: names::claim(options.name)?,
        ports: options
            .publications
            .iter()
            .map(open)
            .collect::<Result<_>>()?,
        door: Door::default(),
        leaving: Vec::new(),
    });
    let (news, theirs) = UnixStream::pair()?;
    let worker = sandboxed::start_without(&mut front, || {
        Ok((Resident::stay(visit, theirs)?, Vec::new()))
    })?;
    let mut front = front.context("only the worker gives the sockets up")?;
    // Each published connection takes two files.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let mut announce = Some(announce);
    while !is_readable(&worker)? {
        let lifeline = options.lifeline.filter(|_| front.leaving.is_empty());
        let is_cut = lifeline.map(is_readable).transpose()? == Some(true);
        if is_cut || runner::interrupted() || !front.leaving.is_empty() {
            worker.interrupt();
            break;
        }
        if announce.is_some() && is_readable(&news)? {
            // A lab that fails to start closes the socket, and its worker says why.
            let Ok((shaper, files)) = receive_whole(&news, u64::MAX) else {
                break;
            };
            files
                .into_iter()
                .for_each(|door| drop(front.door.0.set(door)));
            let ready = Ready {
                shaper,
                control: names::address(options.name),
                ports: front.ports.iter().map(Port::describe).collect(),
            };
            announce
                .take()
                .map(|announce| announce(ready))
                .transpose()?;
        }
        let news = announce.is_some().then(|| news.as_fd());
        front.serve([Some(worker.as_fd()), news, lifeline].into_iter().flatten())?;
    }
    front.close(worker)
}

fn is_readable(file: impl AsFd) -> Result<bool> {
    is_any_readable([file.as_fd()], Duration::ZERO)
}

impl Front<'_> {
    /// Waits for a caller, a connection or one of the `others`, and serves what has come.
    fn serve<'b>(&mut self, others: impl Iterator<Item = BorrowedFd<'b>>) -> Result<()> {
        let ports = self.ports.iter().map(AsFd::as_fd);
        let others = Vec::from_iter(others);
        is_any_readable(ports.chain([self.control.as_fd()]).chain(others), IDLE)?;
        let mut taken = self.ports.iter().try_for_each(|it| it.accept(&self.door));
        if is_readable(&self.control)? {
            taken = taken.and(self.control.accept().and_then(|it| self.attend(it.0)));
        }
        match taken {
            Err(error) if error.kind() != ErrorKind::ConnectionAborted => {
                // As when files or threads have run out, which the end of a connection mends.
                tracing::warn!("cannot take a connection: {error}");
                thread::sleep(IDLE);
            }
            _ => {}
        }
        Ok(())
    }

    fn attend(&mut self, caller: UnixStream) -> std::io::Result<()> {
        if !names::peer(&caller).is_ok_and(|user| user.is_root() || user == geteuid()) {
            let refusal = BadInput("only the lab's owner and root may control it".into());
            Reply::send(Reply::of(Err(refusal.into())), &caller);
            return Ok(());
        }
        caller.set_read_timeout(Some(PATIENCE))?;
        match receive_whole(&caller, MAX_REQUEST_BYTES) {
            // A caller that has only looked which labs are up is gone by now.
            Err(error) => {
                let refusal = BadInput(format!("the request is malformed: {error:#}"));
                Reply::send(Reply::of(Err(refusal.into())), &caller);
            }
            Ok((Request::Down, _)) => self.leaving.push(caller),
            Ok((Request::Publish(publication), _)) => {
                let port = self.publish(publication).map(|it| (it.into(), Vec::new()));
                Reply::send(Reply::of(port), &caller);
            }
            Ok((request, _)) => {
                let door = self.door.clone();
                let relay = move || match door.ask(&request) {
                    // A caller that gets no answer says that the lab is ending.
                    Err(error) if Status::of(&error) == Status::Inconclusive => {}
                    answer => Reply::send(Reply::of(answer), &caller),
                };
                thread::Builder::new().spawn(relay)?;
            }
        }
        Ok(())
    }

    /// Gives the port on the machine, which is the same for the same request.
    fn publish(&mut self, wanted: Publication) -> Result<u16> {
        let mut known = self.ports.iter().map(Port::describe);
        if let Some((address, _)) = known.find(|it| *it.1 == wanted) {
            return Ok(address.port());
        }
        let port = Port::open(&self.visit.plan, wanted)?;
        Ok(self.ports.push_mut(port).describe().0.port())
    }

    /// The callers of `down` hear of it once the programs are gone, and the name and the ports free.
    fn close(self, worker: Worker) -> Result<(Status, Value)> {
        drop((self.control, self.ports));
        let ended = sandboxed::answer(worker);
        for caller in self.leaving {
            Reply::send((Reply::Done(Value::Null), Vec::new()), &caller);
        }
        Ok(ended?.0)
    }
}
