//! The one wire format: a 32-bit big-endian length, then that many bytes of postcard.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest body of a frame.
pub const LIMIT: usize = 32 << 20;

pub const HEADER: usize = 4;

/// The whole frame. It is for the sender to keep to [`LIMIT`].
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(128);
    frame.extend([0; HEADER]);
    let mut frame = postcard::to_extend(value, frame).expect("plain data always encodes");
    let length = u32::try_from(frame.len() - HEADER).unwrap_or(u32::MAX);
    frame[..HEADER].copy_from_slice(&length.to_be_bytes());
    frame
}

/// Decodes a frame's body, all of it.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    let invalid = |why: String| io::Error::new(io::ErrorKind::InvalidData, why);
    match postcard::take_from_bytes(body) {
        Ok((value, [])) => Ok(value),
        Ok((_, rest)) => Err(invalid(format!(
            "a frame has {} bytes too many",
            rest.len()
        ))),
        Err(error) => Err(invalid(format!("a frame is garbled: {error}"))),
    }
}
