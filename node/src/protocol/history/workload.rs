//! The records of the harness's workload. A node makes them itself, so that they cross only the
//! shaped links, and reports a checksum of each that it reads.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::record::{Entry, Record};
use crate::contract::{Checksum, ReadRecord, RecordId};

/// A record begins with its id, so it cannot be shorter.
pub const SMALLEST: usize = size_of::<u64>();

pub fn entry(id: RecordId, size: usize) -> Entry {
    let mut payload = vec![0; size.max(SMALLEST)];
    let (start, rest) = payload.split_at_mut(SMALLEST);
    start.copy_from_slice(&id.0.to_le_bytes());
    ChaCha8Rng::seed_from_u64(id.0).fill_bytes(rest);
    Entry::plain(payload)
}

pub fn checksum(entry: &Entry) -> Checksum {
    Checksum(crc32fast::hash(&entry.payload))
}

pub fn describe(record: &Record) -> ReadRecord {
    let start = record.entry.payload.first_chunk();
    ReadRecord {
        seq: record.seq,
        id: RecordId(start.map_or(0, |&start| u64::from_le_bytes(start))),
        checksum: checksum(&record.entry),
    }
}
