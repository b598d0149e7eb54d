//! What the shaper needs to know of a frame.

use std::net::Ipv4Addr;

use crate::lab::ring::OFFLOAD_HEADER;
use crate::plan::shape::FRAME_HEADER;

const IP: usize = OFFLOAD_HEADER + FRAME_HEADER as usize;

/// An Ethernet frame behind its offload header. It may stand for a batch of TCP segments.
#[derive(Clone)]
pub struct Frame(pub Vec<u8>);

/// Tells a packet from others, and stays the same when a router forwards it.
pub type Fingerprint = [u8; 22];

/// The packets that a frame stands for, and their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub packets: u64,
    pub bytes: u64,
}

impl Frame {
    pub fn extent(&self) -> Extent {
        let field = |at: usize| usize::from(u16::from_ne_bytes([self.0[at], self.0[at + 1]]));
        let length = self.0.len() - OFFLOAD_HEADER;
        let (is_batch, segment, tcp) = (self.0[1] != 0, field(4), field(6));
        let (packets, headers) = match self.0.get(OFFLOAD_HEADER + tcp + 12) {
            Some(data_offset) if is_batch && segment > 0 => {
                let headers = tcp + usize::from(data_offset >> 4) * 4;
                (
                    length.saturating_sub(headers).div_ceil(segment).max(1),
                    headers,
                )
            }
            _ => (1, 0),
        };
        Extent {
            packets: packets as u64,
            bytes: (length + (packets - 1) * headers) as u64,
        }
    }

    pub fn ether_type(&self) -> u16 {
        u16::from_be_bytes([self.0[IP - 2], self.0[IP - 1]])
    }

    /// The source and the destination, if it is IPv4.
    pub fn addresses(&self) -> Option<(Ipv4Addr, Ipv4Addr)> {
        let header: &[u8; 20] = self.ipv4()?.first_chunk()?;
        let at = |i: usize| Ipv4Addr::new(header[i], header[i + 1], header[i + 2], header[i + 3]);
        Some((at(12), at(16)))
    }

    /// The length, id and fragment offset, the addresses, and the first bytes of the payload.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        let packet: &[u8; 28] = self.ipv4()?.first_chunk()?;
        let mut fingerprint = [0; 22];
        fingerprint[..6].copy_from_slice(&packet[2..8]);
        fingerprint[6..].copy_from_slice(&packet[12..]);
        Some(fingerprint)
    }

    /// Flips one bit, which `choice` picks.
    pub fn corrupt(&mut self, choice: u32) {
        let bytes = &mut self.0[OFFLOAD_HEADER..];
        let bit = choice as usize % (8 * bytes.len());
        bytes[bit / 8] ^= 1 << (bit % 8);
        // The kernel must not vouch for the checksum any more.
        self.0[0] &= 1;
    }

    fn ipv4(&self) -> Option<&[u8]> {
        (self.ether_type() == libc::ETH_P_IP as u16).then(|| &self.0[IP..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_counts_as_the_segments_that_it_would_be_split_into() {
        let mut bytes = vec![0; OFFLOAD_HEADER + 66 + 3_000];
        bytes[1] = 1;
        bytes[4..6].copy_from_slice(&1_448u16.to_ne_bytes());
        bytes[6..8].copy_from_slice(&34u16.to_ne_bytes());
        bytes[OFFLOAD_HEADER + 34 + 12] = 8 << 4;
        let extent = Frame(bytes).extent();
        assert_eq!((extent.packets, extent.bytes), (3, 3_000 + 3 * 66));
    }
}
