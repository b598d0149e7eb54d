//! What the history services of two CNs say to each other. Any message may be lost.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skewlab_contract::{BlockId, CnId, Cursor, Seq, Serial, Topic};

use super::config::{Ballot, Config, Status};
use super::descriptor::{Block, Descriptor, Revision, Update};
use super::disk::Summary;
use super::record::{Entry, Record, ViewKey};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// The configuration that the sender has adopted.
    pub config: Ballot,
    pub body: Body,
}

#[derive(Debug)]
pub struct Outgoing {
    pub to: CnId,
    pub message: Message,
    /// It asks again what may have been lost.
    pub resend: bool,
}

/// A message, by the machine that it is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Configurator(ToConfigurator),
    Finder(Topic, ToFinder),
    Chain(Topic, ToChain),
    Head(Topic, ToHead),
    Storage(BlockId, ToStorage),
    Publisher(Topic, ToPublisher),
    /// For the subscriber or the restoration that the serial names.
    Reader(Serial, ToReader),
    /// Which of the views asked about are archived, and which are not.
    Archive {
        stored: Vec<ViewKey>,
        missing: Vec<ViewKey>,
    },
    /// Asks for the receiver's `Usage`.
    Survey,
    Usage(Usage),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToConfigurator {
    Prepare(Ballot),
    Promise(Ballot, Config),
    Accept(Config),
    Accepted(Ballot),
    Outbid(Ballot),
    /// A configuration that a majority has stored.
    Adopt(Config),
    Status(Status),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToFinder {
    Lookup { origin: CnId, hops: u16 },
    Found { head: CnId, tail: CnId, hops: u16 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToChain {
    Update(Update),
    /// A new head asks a member of an earlier chain for anything later than what it has.
    Recall(Revision),
    /// The head has the topic under the current configuration.
    HandedOver,
    /// Asks the tail for the blocks from a cursor on. It holds the question while there is no news.
    Locate {
        reader: Serial,
        from: Cursor,
        /// The open block, if the reader knows it already.
        known: Option<BlockId>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToHead {
    Publish(Publish),
    /// From the tail, with the CNs on which subscribers follow the topic live.
    Committed(Revision, BTreeSet<CnId>),
    Recalled(Option<Descriptor>),
    /// The sender has metadata of the topic from an earlier configuration.
    HandOver,
    /// A member of the chain cannot write its journal.
    ChainBroken(String),
    /// A storage node subscribes to an open block, from the end of what it has made durable.
    Subscribe(BlockId, Subscription),
    /// A storage node cannot take the block, or no more of it.
    Declined(BlockId, String),
    Fenced(BlockId, Summary),
    /// A storage node asks what to do with its copy.
    Holding(BlockId, Holding),
    AreArchived(Vec<ViewKey>),
}

/// Entries of a stream, from index `from`. With none, it asks whether all before have arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Publish {
    pub stream: Serial,
    /// How many entries the publisher has had acknowledged.
    pub acked: u64,
    pub from: u64,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub durable: Seq,
    /// The size of its file.
    pub bytes: u64,
    /// A reader waits for records that are not known there to be acknowledged.
    pub has_waiting_reader: bool,
    /// Records were lost on the way, from here on.
    pub missing: Option<Seq>,
    pub usage: Usage,
}

/// What a storage node says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// In bytes, with half of what its open blocks may take yet.
    pub used: u64,
    pub free: u64,
    /// The election's measure: how long its queued jobs will take.
    pub load: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub next: Seq,
    pub condition: Condition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// It takes records from its sequencer.
    Open,
    /// It takes no more, and is sound.
    Closed,
    Damaged,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToStorage {
    /// Asks the receiver to subscribe to a new block. It is never repeated, so that a copy that was
    /// closed cannot open again.
    Open { room: u64 },
    /// Records, and how far readers may read.
    Records { records: Vec<Record>, acked: Seq },
    /// Asks whether every record before `sent` has arrived.
    Probe { sent: Seq, acked: Seq },
    /// The block ends here.
    Sealed(Seq),
    /// Stop taking records, and say what the copy holds.
    Fence,
    /// Fetch a whole copy.
    Restore { end: Seq, sources: Vec<CnId> },
    /// Leave the copy as it is.
    Keep,
    /// Remove the copy, if it is still as it was reported.
    Discard(Holding),
    /// Without `end` the block is open, and the question is held until there is a record to read.
    Read {
        reader: Serial,
        from: Cursor,
        end: Option<Seq>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToPublisher {
    /// So many entries of the stream are durable.
    Acked(Serial, u64),
    /// Entries were lost on the way, from this index on.
    Missing(Serial, u64),
    Refused(Serial, String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToReader {
    Located(Vec<Block>),
    /// The records from `from` up to `next`, less those older than the cursor's time.
    Excerpt {
        from: Seq,
        next: Seq,
        records: Vec<Record>,
    },
    /// The sender cannot supply this record.
    Unavailable(Seq),
}

impl Body {
    pub fn topic(&self) -> Option<Topic> {
        match self {
            Self::Finder(topic, _)
            | Self::Chain(topic, _)
            | Self::Head(topic, _)
            | Self::Publisher(topic, _) => Some(*topic),
            Self::Storage(block, _) => Some(block.topic),
            Self::Configurator(_)
            | Self::Reader(..)
            | Self::Archive { .. }
            | Self::Survey
            | Self::Usage(_) => None,
        }
    }
}

impl Message {
    /// Its name in `messages.csv`.
    pub fn kind(&self) -> &'static str {
        match &self.body {
            Body::Configurator(message) => match message {
                ToConfigurator::Prepare(_) => "prepare",
                ToConfigurator::Promise(..) => "promise",
                ToConfigurator::Accept(_) => "accept",
                ToConfigurator::Accepted(_) => "accepted",
                ToConfigurator::Outbid(_) => "outbid",
                ToConfigurator::Adopt(_) => "adopt",
                ToConfigurator::Status(_) => "status",
            },
            Body::Finder(_, ToFinder::Lookup { .. }) => "lookup",
            Body::Finder(_, ToFinder::Found { .. }) => "found",
            Body::Chain(_, message) => match message {
                ToChain::Update(_) => "update",
                ToChain::Recall(_) => "recall",
                ToChain::HandedOver => "handed_over",
                ToChain::Locate { .. } => "locate",
            },
            Body::Head(_, message) => match message {
                ToHead::Publish(_) => "publish",
                ToHead::Committed(..) => "committed",
                ToHead::Recalled(_) => "recalled",
                ToHead::HandOver => "hand_over",
                ToHead::ChainBroken(_) => "chain_broken",
                ToHead::Subscribe(..) => "subscribe",
                ToHead::Declined(..) => "declined",
                ToHead::Fenced(..) => "fenced",
                ToHead::Holding(..) => "holding",
                ToHead::AreArchived(_) => "are_archived",
            },
            Body::Storage(_, message) => match message {
                ToStorage::Open { .. } => "open",
                ToStorage::Records { .. } => "records",
                ToStorage::Probe { .. } => "probe",
                ToStorage::Sealed(_) => "sealed",
                ToStorage::Fence => "fence",
                ToStorage::Restore { .. } => "restore",
                ToStorage::Keep => "keep",
                ToStorage::Discard(_) => "discard",
                ToStorage::Read { .. } => "read",
            },
            Body::Publisher(_, ToPublisher::Acked(..)) => "acked",
            Body::Publisher(_, ToPublisher::Missing(..)) => "missing",
            Body::Publisher(_, ToPublisher::Refused(..)) => "refused",
            Body::Reader(_, ToReader::Located(_)) => "located",
            Body::Reader(_, ToReader::Excerpt { .. }) => "excerpt",
            Body::Reader(_, ToReader::Unavailable(_)) => "unavailable",
            Body::Archive { .. } => "archived",
            Body::Survey => "survey",
            Body::Usage(_) => "usage",
        }
    }
}
