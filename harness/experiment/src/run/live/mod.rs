//! Live control: what `skewlab do` and its kin, and the Python package, ask of a running lab.
//!
//! A connection carries one [`Request`] and one reply, each as JSON.

mod admission;
mod client;
mod inspection;
pub(super) mod names;
mod server;
mod socket;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skewlab_lab::runner::{Received, send_whole};
use skewlab_net::BadInput;
use skewlab_net::change::{Form, KINDS, Kind};

pub(super) use self::client::exchange;
pub use self::client::{ask, is_own_lab};
pub(super) use self::server::Server;
pub(super) use self::socket::{MAX_REQUEST_BYTES, path as socket_path};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// One of the [`kinds`] by its key, with the words that follow that on the command line.
    Change {
        key: String,
        words: Vec<String>,
        one_way: bool,
    },
    Status,
    /// What has failed, the events so far and the end of each log.
    Report,
    Verdict,
    /// A new socket of the host's. The numbers are those of `socket(2)`.
    Socket {
        host: String,
        family: u16,
        kind: u32,
        protocol: u32,
    },
    /// The host's name, and the files with which to start a program there.
    Enter {
        host: String,
    },
    /// Publishes a port, and gives its number on the machine. `up` serves this outside the sandbox.
    Publish(Publication),
    /// The reply comes from `up`, once the lab is gone.
    Down,
}

/// A TCP port of a host that is to be reached on the machine's loopback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Publication {
    /// The port on the machine, or 0 for any free one.
    pub outer_port: u16,
    pub host: String,
    pub port: u16,
    /// The host in which connections start.
    pub origin: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Done(Value),
    /// Nothing was changed.
    Refused(String),
    Failed(String),
}

impl Reply {
    /// Bad input is a refusal, and any other error a failure.
    pub(super) fn of(outcome: anyhow::Result<Received<Value>>) -> Received<Self> {
        match outcome {
            Ok((answer, files)) => (Self::Done(answer), files),
            Err(error) if error.is::<BadInput>() => (Self::Refused(error.to_string()), Vec::new()),
            Err(error) => (Self::Failed(format!("{error:#}")), Vec::new()),
        }
    }

    /// A caller may be gone, and may even have asked for that.
    pub(super) fn send((reply, files): Received<Self>, caller: &UnixStream) {
        send_whole(
            caller,
            &reply,
            &Vec::from_iter(files.iter().map(AsFd::as_fd)),
        )
        .ok();
    }
}

/// What can be asked of a running lab.
pub fn kinds() -> impl Iterator<Item = Kind> {
    let mark = Kind::new(
        "mark",
        Form::Note,
        "Note this instant in events.csv and in figures",
    );
    KINDS.iter().copied().chain([mark])
}
