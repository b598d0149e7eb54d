//! Messages between skewlab's processes: one JSON value to a packet or a stream, with open files beside it.

use std::io::{BufReader, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Result, ensure};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MOST_BYTES: usize = 8 << 10;
/// For as many files as the kernel takes.
const FILES_SPACE: usize = rustix::cmsg_space!(ScmRights(253));

/// A message, and the open files that came with it.
pub type Received<T> = (T, Vec<OwnedFd>);

/// The two ends of a conversation.
pub fn pair() -> Result<(OwnedFd, OwnedFd)> {
    let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
    Ok(rustix::net::socketpair(
        AddressFamily::UNIX,
        kind,
        flags,
        None,
    )?)
}

pub fn send(socket: impl AsFd, message: &impl Serialize, files: &[BorrowedFd]) -> Result<()> {
    let bytes = serde_json::to_vec(message)?;
    ensure!(bytes.len() <= MOST_BYTES, "a message is too long");
    Ok(write(socket.as_fd(), &bytes, files)?)
}

/// Sends the only message in this direction of a stream, which may have any length.
pub fn send_whole(
    mut stream: &UnixStream,
    message: &impl Serialize,
    files: &[BorrowedFd],
) -> Result<()> {
    let bytes = serde_json::to_vec(message)?;
    let (first, rest) = bytes.split_at(bytes.len().min(MOST_BYTES));
    write(stream.as_fd(), first, files)?;
    stream.write_all(rest)?;
    Ok(stream.shutdown(Shutdown::Write)?)
}

/// Receives what [`send_whole`] sent, unless that is far longer than `most_bytes`.
pub fn receive_whole<T: DeserializeOwned>(
    stream: &UnixStream,
    most_bytes: u64,
) -> Result<Received<T>> {
    let (first, files) = read(stream.as_fd(), RecvFlags::empty())?.ok_or(Errno::AGAIN)?;
    let bytes = first.chain(BufReader::new(stream.take(most_bytes)));
    Ok((serde_json::from_reader(bytes)?, files))
}

/// Sends the message `()`. It allocates nothing, so a child may call it between fork and exec.
pub fn send_files(socket: impl AsFd, files: &[BorrowedFd]) -> std::io::Result<()> {
    Ok(write(socket.as_fd(), b"null", files)?)
}

fn write(socket: BorrowedFd, bytes: &[u8], files: &[BorrowedFd]) -> Result<(), Errno> {
    let mut space = [MaybeUninit::uninit(); FILES_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() && !control.push(SendAncillaryMessage::ScmRights(files)) {
        return Err(Errno::MSGSIZE);
    }
    let parts = [IoSlice::new(bytes)];
    retry_on_intr(|| rustix::net::sendmsg(socket, &parts, &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// Waits for the next message. It fails if the other end is closed.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd) -> Result<Received<T>> {
    parse(read(socket.as_fd(), RecvFlags::empty())?.ok_or(Errno::AGAIN)?)
}

/// The next message, if it has come.
pub fn try_receive<T: DeserializeOwned>(socket: impl AsFd) -> Result<Option<Received<T>>> {
    read(socket.as_fd(), RecvFlags::DONTWAIT)?
        .map(parse)
        .transpose()
}

fn parse<T: DeserializeOwned>((bytes, files): Received<Vec<u8>>) -> Result<Received<T>> {
    Ok((serde_json::from_slice(&bytes)?, files))
}

fn read(socket: BorrowedFd, flags: RecvFlags) -> Result<Option<Received<Vec<u8>>>> {
    let mut bytes = [0; MOST_BYTES];
    let mut space = [MaybeUninit::uninit(); FILES_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = flags | RecvFlags::CMSG_CLOEXEC;
    let packet = match retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut bytes)],
            &mut control,
            flags,
        )
    }) {
        Err(Errno::AGAIN) => return Ok(None),
        packet => packet?,
    };
    let files = control.drain().filter_map(|attached| match attached {
        RecvAncillaryMessage::ScmRights(files) => Some(files),
        _ => None,
    });
    let files = files.flatten().collect();
    if packet.flags.contains(ReturnFlags::CTRUNC) {
        return Err(std::io::Error::from(Errno::MFILE).into());
    }
    ensure!(packet.bytes > 0, "the other end is gone");
    Ok(Some((bytes[..packet.bytes].to_vec(), files)))
}
