//! Checksummed frames, of which blocks and the journal are made.
//!
//! A frame is the body's length, a CRC-32 of that length, a CRC-32 of the body, and the body in
//! postcard. All numbers are little-endian. The length has its own checksum so that a reader can
//! find the next frame after damage.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::disk::File;

const HEADER: usize = 12;

/// The first read of a scan is small, for the sake of seeks. Later ones double up to the largest.
const FIRST_READ: usize = 8 << 10;
const LARGEST_READ: usize = 256 << 10;

/// Starts each checksum of a file, so that frames of another file never pass for its own.
#[derive(Clone, Copy, Debug)]
pub struct Salt(u32);

impl Salt {
    pub fn of(name: &str) -> Self {
        Self(crc32fast::hash(name.as_bytes()))
    }

    pub fn checksum(self, bytes: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.0);
        hasher.update(bytes);
        hasher.finalize().to_le_bytes()
    }

    pub fn frame(self, value: &impl Serialize, into: &mut Vec<u8>) {
        let body = postcard::to_stdvec(value).expect("plain data always encodes");
        let length = (body.len() as u32).to_le_bytes();
        into.extend_from_slice(&[length, self.checksum(&length), self.checksum(&body)].concat());
        into.extend_from_slice(&body);
    }
}

/// Reads the sound frames of a file in order, and passes over what lies between them.
pub struct Frames<'a, F> {
    file: &'a F,
    salt: Salt,
    size: u64,
    buffer: Vec<u8>,
    buffer_offset: u64,
    read_size: usize,
    /// Just past the last sound frame.
    pub end: u64,
    /// Something had to be passed over to reach a sound frame.
    pub skipped: bool,
    /// After the last sound frame comes one of full length, with a wrong body.
    pub ends_in_bad_frame: bool,
}

impl<'a, F: File> Frames<'a, F> {
    pub fn new(file: &'a F, salt: Salt, offset: u64) -> io::Result<Self> {
        Ok(Self {
            file,
            salt,
            size: file.size()?,
            buffer: Vec::new(),
            buffer_offset: offset,
            read_size: FIRST_READ,
            end: offset,
            skipped: false,
            ends_in_bad_frame: false,
        })
    }

    /// The next sound frame, and its offset.
    pub fn read<T: DeserializeOwned>(&mut self) -> io::Result<Option<(u64, T)>> {
        let (salt, mut offset, mut met_bad_frame) = (self.salt, self.end, false);
        while let Some(header) = self.bytes(offset, HEADER)? {
            let [length, length_sum, body_sum] = *header.as_chunks::<4>().0 else {
                unreachable!("a header is three words");
            };
            let size = u32::from_le_bytes(length) as usize;
            if salt.checksum(&length) == length_sum
                && let Some(frame) = self.bytes(offset, HEADER + size)?
            {
                let body = &frame[HEADER..];
                if salt.checksum(body) == body_sum
                    && let Ok(value) = postcard::from_bytes(body)
                {
                    self.skipped |= offset != self.end;
                    self.end = offset + (HEADER + size) as u64;
                    return Ok(Some((offset, value)));
                }
                met_bad_frame = true;
            }
            offset += 1;
        }
        self.ends_in_bad_frame = met_bad_frame;
        Ok(None)
    }

    /// Whether anything follows the last sound frame.
    pub fn has_tail(&self) -> bool {
        self.end < self.size
    }

    /// `None` if the file ends before.
    fn bytes(&mut self, offset: u64, length: usize) -> io::Result<Option<&[u8]>> {
        let end = offset + length as u64;
        if end > self.size {
            return Ok(None);
        }
        if offset < self.buffer_offset || end > self.buffer_offset + self.buffer.len() as u64 {
            let wanted = length.max(self.read_size) as u64;
            self.buffer = vec![0; wanted.min(self.size - offset) as usize];
            self.buffer_offset = offset;
            self.file.read(offset, &mut self.buffer)?;
            self.read_size = (self.read_size * 2).min(LARGEST_READ);
        }
        let start = (offset - self.buffer_offset) as usize;
        Ok(Some(&self.buffer[start..start + length]))
    }
}
