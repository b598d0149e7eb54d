//! Batched rtnetlink requests in the namespace where the socket was opened.
//!
//! The kernel carries a request out before `send` returns. So a reply that is not there at once is
//! lost, and is reported instead of awaited.
//!
//! The messages and the socket are `rtnetlink`'s, but its connection is not used. To add 25 routes
//! through each of 117 sockets, it takes 44 ms of CPU time where batches take 16 ms, and that
//! difference is 8% of building 117 hosts. Nor can it tell which namespace an announcement is from.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use anyhow::{Context, Error, Result};
use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_ECHO, NLM_F_EXCL, NLM_F_REPLACE, NLM_F_REQUEST,
    NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkMessage, NlasIterator,
};
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};

/// Well within the stock size of a socket's buffer.
const BATCH_BYTES: usize = 64 * 1024;
/// So few that the socket's buffer holds a refusal of each.
const BATCH_REQUESTS: usize = 128;
const REPLY_BYTES: usize = 32 * 1024;
/// The machine's `rmem_max` may allow less.
const LISTENER_BYTES: usize = 4 << 20;
const HEADER_BYTES: usize = 16;

pub const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;
pub const CREATE_OR_REPLACE: u16 = NLM_F_CREATE | NLM_F_REPLACE;
pub const EXISTING: u16 = 0;

pub struct Request {
    /// Completes "cannot ...".
    pub purpose: &'static str,
    pub flags: u16,
    pub message: Message,
}

/// A reply or an announcement.
pub struct Received<'a> {
    /// The number of the namespace that it is about, unless that is the socket's own.
    pub namespace: Option<u32>,
    pub kind: u16,
    pub payload: &'a [u8],
    /// Of the request that it answers, within its batch.
    number: usize,
}

thread_local! {
    /// Most sockets live for one batch, and would each have to clear a buffer of their own.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; REPLY_BYTES]);
}

pub struct Netlink {
    socket: Socket,
}

impl Netlink {
    pub fn open() -> Result<Self> {
        Self::open_for(NETLINK_ROUTE)
    }

    /// A socket of another netlink protocol, for [`Self::send_raw`].
    pub fn open_for(protocol: isize) -> Result<Self> {
        let socket = Socket::new(protocol).context("cannot open a netlink socket")?;
        socket.set_cap_ack(true)?;
        socket.set_ext_ack(true)?;
        Ok(Self { socket })
    }

    /// A socket that hears of changes in every namespace that its own has numbered. `groups` is a
    /// mask of `RTMGRP_*`.
    pub fn listen(groups: i32) -> Result<Self> {
        let Self { mut socket } = Self::open()?;
        socket.set_listen_all_namespaces(true)?;
        setsockopt(&socket, sockopt::RcvBuf, &LISTENER_BYTES)?;
        socket.bind(&SocketAddr::new(0, groups as u32))?;
        Ok(Self { socket })
    }

    /// Carries the requests out in order. The kernel goes on after a refusal, so there may be several.
    pub fn execute(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<()> {
        self.execute_excusing(requests, &[])
    }

    /// The same, where refusals for these reasons are no errors.
    pub fn execute_excusing(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
        excuses: &[Errno],
    ) -> Result<()> {
        let mut requests = requests.into_iter().peekable();
        let (mut batch, mut purposes) = (Vec::new(), Vec::new());
        while let Some(request) = requests.next() {
            // A refusal is always reported, so only a batch's last request needs an answer.
            let is_last = requests.peek().is_none()
                || batch.len() > BATCH_BYTES
                || purposes.len() + 1 == BATCH_REQUESTS;
            let flags = request.flags | if is_last { NLM_F_ACK } else { 0 };
            append(&mut batch, request.message, flags, purposes.len());
            purposes.push(request.purpose);
            if is_last {
                self.exchange(&batch, &purposes, excuses, |_| {})?;
                batch.clear();
                purposes.clear();
            }
        }
        Ok(())
    }

    /// Gives `read` the payload of the one reply, or nothing if there is no such interface.
    pub fn get(&mut self, message: Message, read: impl FnMut(&[u8])) -> Result<()> {
        self.query(message, NLM_F_ACK, &[Errno::ENODEV], read)
    }

    /// The same for a qdisc, which the kernel announces in place of replying. It may be absent too.
    pub fn get_echoed(&mut self, message: Message, read: impl FnMut(&[u8])) -> Result<()> {
        self.query(
            message,
            NLM_F_ACK | NLM_F_ECHO,
            &[Errno::ENODEV, Errno::ENOENT],
            read,
        )
    }

    /// Gives `read` the payload of every reply.
    pub fn dump(&mut self, message: Message, read: impl FnMut(&[u8])) -> Result<()> {
        self.query(message, NLM_F_DUMP, &[], read)
    }

    /// Sends one request of any protocol, and gives `read` the payload of every reply.
    pub fn send_raw(
        &mut self,
        (purpose, kind, flags): (&str, u16, u16),
        payload: &[u8],
        excuses: &[Errno],
        read: impl FnMut(&[u8]),
    ) -> Result<()> {
        let mut bytes = [&[0; HEADER_BYTES], payload].concat();
        let length = bytes.len() as u32;
        let mut header = NetlinkBuffer::new(&mut bytes);
        header.set_length(length);
        header.set_message_type(kind);
        header.set_flags(NLM_F_REQUEST | flags);
        self.exchange(&bytes, &[purpose], excuses, read)
    }

    fn query(
        &mut self,
        message: Message,
        flags: u16,
        excuses: &[Errno],
        read: impl FnMut(&[u8]),
    ) -> Result<()> {
        let mut bytes = Vec::new();
        append(&mut bytes, message, flags, 0);
        self.exchange(&bytes, &["read the kernel's state"], excuses, read)
    }

    fn exchange(
        &mut self,
        batch: &[u8],
        purposes: &[&str],
        excuses: &[Errno],
        mut read: impl FnMut(&[u8]),
    ) -> Result<()> {
        self.socket
            .send(batch, 0)
            .context("cannot send to netlink")?;
        let (mut refusals, mut is_answered) = (Vec::new(), false);
        while !is_answered {
            self.receive(|reply| {
                if !matches!(reply.kind, NLMSG_DONE | NLMSG_ERROR) {
                    read(reply.payload);
                    return Ok(());
                }
                let purpose = purposes
                    .get(reply.number)
                    .context("a stray netlink reply")?;
                let refusal = refusal(reply.payload, excuses);
                refusals.extend(refusal.map(|error| error.context(format!("cannot {purpose}"))));
                is_answered |= reply.number + 1 == purposes.len();
                Ok(())
            })
            .context("the kernel did not acknowledge a netlink request")?;
        }
        all_of(refusals)
    }

    /// Gives `take` each message of the next datagram. It fails with `EAGAIN` if there is none.
    pub fn receive(&self, mut take: impl FnMut(Received) -> Result<()>) -> Result<()> {
        BUFFER.with_borrow_mut(|bytes| {
            let (mut parts, mut control) = ([IoSliceMut::new(bytes)], nix::cmsg_space!(i32));
            let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::MSG_DONTWAIT);
            let got = recvmsg::<()>(socket, &mut parts, Some(&mut control), flags)?;
            let namespace = match got.cmsgs()?.next() {
                Some(ControlMessageOwned::Unknown(number)) => Some(u32_at(&number.data_bytes, 0)),
                _ => None,
            };
            let length = got.bytes;
            let mut rest = &bytes[..length];
            while !rest.is_empty() {
                let message = NetlinkBuffer::new_checked(rest)?;
                let length = message.length() as usize;
                take(Received {
                    namespace,
                    kind: message.message_type(),
                    number: message.sequence_number() as usize,
                    payload: &rest[HEADER_BYTES..length],
                })?;
                rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
            Ok(())
        })
    }
}

/// One error that tells each different refusal.
fn all_of(refusals: Vec<Error>) -> Result<()> {
    let mut refusals = refusals.into_iter();
    let Some(first) = refusals.next() else {
        return Ok(());
    };
    let mut others: BTreeSet<_> = refusals.map(|error| format!("{error:#}")).collect();
    others.remove(&format!("{first:#}"));
    Err(others.into_iter().fold(first, |all, other| {
        all.context(format!("{other}; and before that"))
    }))
}

impl AsFd for Netlink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn append(batch: &mut Vec<u8>, message: Message, flags: u16, sequence: usize) {
    let mut message = NetlinkMessage::from(message);
    message.header.flags = NLM_F_REQUEST | flags;
    message.header.sequence_number = sequence as u32;
    message.finalize();
    let start = batch.len();
    batch.resize(
        start + (message.header.length as usize).next_multiple_of(4),
        0,
    );
    message.serialize(&mut batch[start..]);
}

/// An acknowledgement holds a negated errno, the request's header and perhaps an explanation.
fn refusal(payload: &[u8], excuses: &[Errno]) -> Option<Error> {
    const EXPLANATION: u16 = 1;
    let code = u32_at(payload, 0).cast_signed();
    if code == 0 || excuses.contains(&Errno::from_raw(-code)) {
        return None;
    }
    let error = Error::from(io::Error::from_raw_os_error(-code));
    Some(match attribute(payload, 4 + HEADER_BYTES, EXPLANATION) {
        Some(explanation) => error.context(text(explanation)),
        None => error,
    })
}

/// The value of an attribute among those that follow a fixed header.
///
/// Replies are picked apart like this, and not parsed whole, so that attributes which a newer
/// kernel adds or extends can do no harm.
pub fn attribute(payload: &[u8], header: usize, kind: u16) -> Option<&[u8]> {
    let found = NlasIterator::new(payload.get(header..)?)
        .map_while(Result::ok)
        .find(|attribute| attribute.kind() == kind)?;
    let length = usize::from(found.length());
    found.into_inner().get(4..length)
}

/// A string from the kernel, without the zeros that end or pad it.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "")
}

/// Zero beyond the end, as for a field that an older kernel lacks.
pub fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    let field = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    field.map_or(0, |field| u32::from_ne_bytes(*field))
}

pub fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    let field = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    field.map_or(0, |field| u64::from_ne_bytes(*field))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::interface::{Interface, LOOPBACK, Status};

    /// The kernel refuses it whoever asks, so nothing of the machine's changes.
    fn refused(purpose: &'static str) -> Request {
        Request {
            purpose,
            ..Interface::at(2_000_000_000).change()
        }
    }

    #[test]
    fn every_refusal_of_a_batch_is_told_and_none_answers_a_later_request() {
        let mut netlink = Netlink::open().unwrap();
        let batch = ["be first", "be second", "be last"].map(refused);
        let error = format!("{:#}", netlink.execute(batch).unwrap_err());
        assert_eq!(error.matches("cannot be ").count(), 3, "{error}");
        assert!(Status::of(&mut netlink, LOOPBACK).unwrap().is_some());
    }

    #[test]
    fn more_excused_refusals_than_the_socket_holds_are_no_error() {
        let requests = (0..5_000).map(|_| refused("go on"));
        let excuses = [Errno::ENODEV, Errno::EPERM];
        let mut netlink = Netlink::open().unwrap();
        netlink.execute_excusing(requests, &excuses).unwrap();
    }
}
