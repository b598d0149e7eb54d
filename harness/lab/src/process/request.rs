//! What a lab asks of the sandbox's PID 1, which holds the hosts' private namespaces.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::host::private::Shared;
use crate::sys::ipc;

pub const SOCKET: &str = "/run/skewlab/init";

/// Each comes with the socket for its [`Answer`], and those for a host then with its network.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Forgets every host, and so all that it has written.
    Reset(Vec<Shared>),
    /// The answer has the files of the host's private namespaces.
    Enter { host: String },
    /// The socket goes to a new supervisor, with the remaining files.
    Supervise { host: String, resolves: bool },
    /// Has the resolver answer in the host's network, for code that runs there without its other namespaces.
    Resolve { host: String },
    /// The socket goes to a new process that serves the hosts' storage.
    Storage,
    /// Without power, a host forgets all that it has written, and runs nothing.
    Power { host: String, is_on: bool },
}

pub type Answer = Result<(), String>;

/// Gives the socket on which the request was granted, and the answer's files.
pub fn ask(request: &Request, files: &[BorrowedFd]) -> Result<(OwnedFd, Vec<OwnedFd>)> {
    ask_at(SOCKET.as_ref(), request, files)
}

/// The same for a caller outside the sandbox, who has another path to its socket.
pub fn ask_at(
    init: &Path,
    request: &Request,
    files: &[BorrowedFd],
) -> Result<(OwnedFd, Vec<OwnedFd>)> {
    let (ours, theirs) = ipc::pair()?;
    let socket = UnixDatagram::unbound()?;
    socket.connect(init)?;
    ipc::send(socket, request, &[&[theirs.as_fd()], files].concat())?;
    drop(theirs);
    let (answer, files) = ipc::receive::<Answer>(&ours).context("the sandbox did not answer")?;
    answer.map_err(|why| anyhow!(why))?;
    Ok((ours, files))
}
