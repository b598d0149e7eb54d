//! PID 1 of the sandbox. Besides reaping orphans, it holds the hosts' private namespaces, starts
//! supervisors and answers DNS queries.
//!
//! It is small and has one thread, so a start costs the same however large the harness has grown.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, setns};
use nix::unistd::Pid;

use super::signals::Reaper;
use crate::host::private::run_folder::RunFolder;
use crate::host::private::{PrivateNamespaces, Shared};
use crate::host::resolver::{Resolver, Tap};
use crate::process::request::{Answer, Request, SOCKET};
use crate::process::supervisor;
use crate::storage;
use crate::sys::fork::{apart, leave, split};
use crate::sys::ipc;
use crate::sys::limits::name_limit;
use crate::sys::mounts::PRIVATE;

pub struct Init {
    socket: UnixDatagram,
    run: RunFolder,
    shared: Vec<Shared>,
    /// A host gets one when it first runs something.
    hosts: HashMap<String, PrivateNamespaces>,
    resolver: Resolver,
    /// The hosts whose programs use the resolver.
    resolving: HashSet<String>,
    crashed: HashSet<String>,
}

impl Init {
    pub fn open(run: RunFolder) -> Result<Self> {
        let socket = UnixDatagram::bind(SOCKET)?;
        // A program that has dropped its privileges must not get them back here.
        fs::set_permissions(SOCKET, PermissionsExt::from_mode(0o600))?;
        Ok(Self {
            socket,
            run,
            shared: Vec::new(),
            hosts: HashMap::new(),
            resolver: Resolver::new(format!("{PRIVATE}/hosts").into())?,
            resolving: HashSet::new(),
            crashed: HashSet::new(),
        })
    }

    /// Serves until `inner` ends, and gives its exit status.
    pub fn serve(mut self, inner: Pid) -> Result<i32> {
        let reaper = Reaper::of(inner)?;
        loop {
            let mut sources = [reaper.as_fd(), self.socket.as_fd(), self.resolver.as_fd()]
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut sources, PollTimeout::NONE)?;
            let [has_signal, has_request, has_query] = sources.map(|it| it.any() == Some(true));
            if has_query && let Err(error) = self.resolver.answer() {
                tracing::error!("cannot answer a DNS query: {error:#}");
            }
            if has_signal {
                if let Some(status) = reaper.take_signal()? {
                    return Ok(status);
                }
            } else if has_request && let Err(error) = self.answer() {
                // Whoever asked sees the socket close.
                tracing::error!("{:#}", name_limit(error));
            }
        }
    }

    fn answer(&mut self) -> Result<()> {
        let (request, files) = ipc::receive(&self.socket)?;
        let mut files = files.into_iter();
        let client = files.next().context("a request has no socket")?;
        self.grant(request, &client, files).or_else(|error| {
            let refusal: Answer = Err(format!("{:#}", name_limit(error)));
            ipc::send(&client, &refusal, &[])
        })
    }

    fn grant(
        &mut self,
        request: Request,
        client: &OwnedFd,
        mut files: impl Iterator<Item = OwnedFd>,
    ) -> Result<()> {
        let granted = |files: &[BorrowedFd]| ipc::send(client, &Answer::Ok(()), files);
        let mut network = || files.next().context("a request names no network");
        match request {
            Request::Reset(shared) => {
                self.hosts.clear();
                self.resolving.clear();
                self.crashed.clear();
                self.resolver.clear();
                self.shared = shared;
                granted(&[])
            }
            Request::Enter { host } => {
                self.prepare(&host, network()?, true)?;
                granted(&self.hosts[&host].files())
            }
            Request::Supervise { host, resolves } => {
                self.prepare(&host, network()?, resolves)?;
                // SAFETY: PID 1 has one thread, since it joins each that it starts.
                if unsafe { split() }?.is_none() {
                    self.resolver.disown();
                    let namespaces = &self.hosts[&host];
                    let ran = granted(&[])
                        .and_then(|()| supervisor::run(client, (&host, namespaces), files));
                    leave(ran.is_err().into());
                }
                Ok(())
            }
            Request::Storage => {
                // SAFETY: as for a supervisor.
                if unsafe { split() }?.is_none() {
                    self.resolver.disown();
                    self.hosts.clear();
                    leave(
                        granted(&[])
                            .and_then(|()| storage::serve(client))
                            .is_err()
                            .into(),
                    );
                }
                Ok(())
            }
            Request::Power { host, is_on: true } => {
                self.crashed.remove(&host);
                granted(&[])
            }
            Request::Power { host, is_on: false } => {
                // Freeing its memory can take a while, and nobody need wait for that.
                granted(&[])?;
                self.hosts.remove(&host);
                self.resolving.remove(&host);
                self.crashed.insert(host);
                Ok(())
            }
            Request::Resolve { host } => {
                tap(&mut self.resolver, &host, &network()?)?;
                granted(&[])
            }
        }
    }

    /// Gives the host its private namespaces, and the resolver if it is wanted, unless it has them.
    fn prepare(&mut self, host: &str, network: OwnedFd, resolves: bool) -> Result<()> {
        ensure!(
            !self.crashed.contains(host),
            "{host} has crashed, and has not been restarted"
        );
        let context = || format!("cannot prepare the host {host}");
        if !self.hosts.contains_key(host) {
            let namespaces = PrivateNamespaces::create(host, network, &self.run, &self.shared);
            self.hosts
                .insert(host.into(), namespaces.with_context(context)?);
        }
        if resolves && !self.resolving.contains(host) {
            let namespaces = &self.hosts[host];
            tap(&mut self.resolver, host, namespaces.network())?;
            if self.resolver.serves(host) {
                namespaces.use_resolver().with_context(context)?;
            }
            self.resolving.insert(host.into());
        }
        Ok(())
    }
}

fn tap(resolver: &mut Resolver, host: &str, network: &OwnedFd) -> Result<()> {
    if resolver.serves(host) {
        return Ok(());
    }
    let tap = apart(|| {
        setns(network, CloneFlags::CLONE_NEWNET)?;
        Tap::open()
    });
    let tap = tap.with_context(|| format!("cannot give {host} its resolver"))?;
    tap.map_or(Ok(()), |tap| resolver.add(host, tap))
}
