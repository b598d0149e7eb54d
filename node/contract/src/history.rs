//! The history service's part of the contract.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use crate::{BlockId, Cursor, ReadRecord, RecordId, Seq, Topic};

/// The largest record, in bytes.
pub const MAX_RECORD: usize = 4 << 20;

/// How many bytes of records go into one message, unless a single record is larger.
pub const CHUNK: u64 = 256 << 10;

/// How records are replicated and cut into blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct HistorySettings {
    pub placement: Placement,
    /// A record is acknowledged once it is durable on so many CNs, and repaired when fewer are left.
    pub required: usize,
    /// How many copies of a block are made.
    pub keep: usize,
    /// The size that blocks aim for, in bytes.
    pub block_size: u64,
    /// The most bytes of blocks on one CN, if less than its disk takes.
    pub capacity: Option<u64>,
    /// The rate of the slowest link, if any link has one. Timeouts allow for it.
    pub slowest_rate_bps: Option<NonZero<u64>>,
    /// Whether topics will be used from the start, so that a CN measures its round trips before it
    /// is ready. Otherwise it begins with the first use.
    #[serde(default)]
    pub has_workload: bool,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self {
            placement: Placement::default(),
            required: 2,
            keep: 3,
            block_size: 1 << 20,
            capacity: None,
            slowest_rate_bps: None,
            has_workload: false,
        }
    }
}

impl HistorySettings {
    /// The values that `block_size` may have.
    pub const BLOCK_SIZES: RangeInclusive<u64> = 4 << 10..=16 << 20;

    /// Refuses what the service could not run on.
    pub fn validate(&self) -> anyhow::Result<()> {
        ensure!(
            (1..=self.keep).contains(&self.required),
            "history needs 1 <= required <= keep"
        );
        ensure!(
            Self::BLOCK_SIZES.contains(&self.block_size),
            "history's block size must be from 4 KiB to 16 MiB"
        );
        Ok(())
    }

    /// How long the slowest link takes to carry one message of records to each replica.
    pub fn transfer_time(&self) -> Duration {
        let bits = 8 * CHUNK.min(2 * self.block_size) * self.keep as u64;
        let seconds = |rate: NonZero<u64>| bits as f64 / rate.get() as f64;
        Duration::from_secs_f64(self.slowest_rate_bps.map_or(0.0, seconds))
    }

    /// A CN holds at most one copy of a block.
    pub fn for_cluster_of(self, cns: usize) -> Self {
        let required = self.required.clamp(1, cns);
        Self {
            required,
            keep: self.keep.clamp(required, cns),
            ..self
        }
    }
}

/// How the CNs that store a block are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// The thesis's: each block goes to the CNs that are fittest by fill, network cost and load.
    #[default]
    Fitness,
    /// Its baseline: every block of a topic goes to the same CNs.
    Static,
}

/// Names a subscription of the workload within a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReaderId(pub u32);

/// What the workload asks of the history service.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum HistoryAction {
    /// Publish `count` records of `size` bytes, with the ids from `first` on. At most one
    /// `Published` follows.
    Publish {
        topic: Topic,
        first: RecordId,
        count: u32,
        size: usize,
    },
    Subscribe {
        reader: ReaderId,
        topic: Topic,
        from: Cursor,
        /// Stop after so many records.
        count: Option<u64>,
    },
}

/// What the history service of one CN did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum HistoryFact {
    /// The records were acknowledged, unless there is an error.
    Published {
        first: RecordId,
        count: u32,
        error: Option<String>,
    },
    Read {
        reader: ReaderId,
        records: Vec<ReadRecord>,
    },
    /// A lookup of this CN found a topic's chain, after it was passed on `hops` times.
    LookedUp { topic: Topic, hops: u16 },
    /// This CN has become a topic's sequencer.
    Sequencing { topic: Topic },
    /// This CN, as sequencer, ended a block.
    Sealed {
        block: BlockId,
        end: Seq,
        /// The size of its file, if it ended because it was full and not because of a fault.
        full_bytes: Option<u64>,
    },
    /// The size of this CN's block files. It lags by up to a tenth of a second.
    Holds { bytes: u64 },
    /// This CN found its copy damaged or missing.
    Damaged { block: BlockId },
    /// This CN fetched a copy from others.
    Copied { block: BlockId, bytes: u64 },
}
