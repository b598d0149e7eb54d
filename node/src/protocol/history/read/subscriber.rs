//! Reads a topic with one cursor, from its history on into its live records.
//!
//! It asks for one message's worth at a time, and only when the last has been taken, so a slow
//! subscriber costs no memory anywhere.

use std::collections::{BTreeSet, VecDeque};

use skewlab_contract::{CnId, Cursor, Seq, Serial, Topic};

use crate::protocol::history::context::Context;
use crate::protocol::history::context::timing::backed_off;
use crate::protocol::history::descriptor::Block;
use crate::protocol::history::membership::finder::Finder;
use crate::protocol::history::message::{Body, ToChain, ToReader, ToStorage};
use crate::protocol::history::record::Record;
use crate::protocol::time::Instant;

/// How often every holder must say that it cannot supply a record before that is believed.
const ROUNDS: u32 = 3;

#[derive(Debug)]
pub struct Subscriber {
    serial: Serial,
    pub topic: Topic,
    cursor: Cursor,
    /// The first has the cursor.
    blocks: VecDeque<Block>,
    /// When to ask the chain's tail next, if there is then a need.
    locate_at: Instant,
    doubts_holders: bool,
    reading: Reading,
    /// The holders of the first block that have failed in this round, and those that said so.
    failed: BTreeSet<CnId>,
    lacking: BTreeSet<CnId>,
    /// The rounds in which every holder failed, and those in which every one said so.
    failed_rounds: u32,
    lacking_rounds: u32,
    /// Has timed out, and is asked last until it answers.
    slow: Option<CnId>,
    /// The last records have not been taken yet.
    pub paused: bool,
}

#[derive(Clone, Copy, Debug)]
enum Reading {
    NotBefore(Instant),
    From { holder: CnId, until: Instant },
}

pub enum Delivery {
    Records(Vec<Record>),
    /// No copy of this record is sound.
    Unreadable(Seq),
}

impl Subscriber {
    pub fn new(cx: &Context, serial: Serial, topic: Topic, cursor: Cursor) -> Self {
        Self {
            serial,
            topic,
            cursor,
            blocks: VecDeque::new(),
            locate_at: cx.now,
            doubts_holders: false,
            reading: Reading::NotBefore(cx.now),
            failed: BTreeSet::new(),
            lacking: BTreeSet::new(),
            failed_rounds: 0,
            lacking_rounds: 0,
            slow: None,
            paused: false,
        }
    }

    pub fn reconfigured(&mut self, cx: &Context) {
        (self.doubts_holders, self.locate_at) = (true, cx.now);
        if matches!(self.reading, Reading::From { holder, .. } if !cx.is_member(holder)) {
            self.reading = Reading::NotBefore(cx.now);
        }
    }

    pub fn handle(&mut self, cx: &Context, sender: CnId, message: ToReader) -> Option<Delivery> {
        let awaited = matches!(self.reading, Reading::From { holder, .. } if holder == sender);
        match message {
            ToReader::Located(blocks) => self.located(cx, blocks),
            ToReader::Excerpt {
                from,
                next,
                records,
            } if from == self.cursor.seq && !self.paused && (awaited || next > from) => {
                self.slow.take_if(|slow| *slow == sender);
                self.cursor.seq = next;
                self.start_afresh(cx);
                self.drop_blocks_behind(cx);
                return (!records.is_empty()).then_some(Delivery::Records(records));
            }
            ToReader::Unavailable(seq) if seq == self.cursor.seq && awaited => {
                self.lacking.insert(sender);
                self.fail(cx, sender);
                return (self.lacking_rounds >= ROUNDS).then_some(Delivery::Unreadable(seq));
            }
            _ => {}
        }
        None
    }

    fn start_afresh(&mut self, cx: &Context) {
        self.reading = Reading::NotBefore(cx.now);
        self.failed.clear();
        self.lacking.clear();
        (self.failed_rounds, self.lacking_rounds) = (0, 0);
    }

    fn located(&mut self, cx: &Context, blocks: Vec<Block>) {
        let before = self.blocks.front().map(|block| (block.id, block.seal));
        self.blocks = blocks.into();
        self.locate_at = cx.now;
        self.drop_blocks_behind(cx);
        let Some(block) = self.blocks.front() else {
            return;
        };
        // The tail leaves out only blocks that end before the cursor, in sequence or in time.
        self.cursor.seq = self.cursor.seq.max(block.id.first);
        if before != Some((block.id, block.seal)) {
            self.start_afresh(cx);
        }
    }

    fn drop_blocks_behind(&mut self, cx: &Context) {
        while let Some(block) = self.blocks.pop_front_if(|b| b.ends_before(self.cursor)) {
            let end = block.seal.map_or(self.cursor.seq, |seal| seal.end);
            self.cursor.seq = self.cursor.seq.max(end);
            self.locate_at = cx.now;
            self.start_afresh(cx);
        }
    }

    fn fail(&mut self, cx: &Context, holder: CnId) {
        self.failed.insert(holder);
        self.reading = Reading::NotBefore(cx.now);
        let Some(block) = self.blocks.front() else {
            return;
        };
        let is_left = |cn: &CnId| !self.failed.contains(cn);
        if block
            .holders
            .iter()
            .any(|cn| is_left(cn) && cx.is_member(*cn))
        {
            return;
        }
        if block.seal.is_some() && block.holders.iter().all(|cn| self.lacking.contains(cn)) {
            self.lacking_rounds += 1;
        }
        self.failed_rounds += 1;
        self.failed.clear();
        self.lacking.clear();
        self.reading = Reading::NotBefore(cx.now + cx.timing.retry);
        // Others may hold a sealed block by now. Of an open one, the tail's watch will tell.
        if block.seal.is_some() {
            (self.doubts_holders, self.locate_at) = (true, cx.now);
        }
    }

    pub fn advance(&mut self, cx: &mut Context, finder: &mut Finder) {
        if self.paused {
            return;
        }
        if let Reading::From { holder, until } = self.reading
            && cx.now >= until
        {
            self.slow = Some(holder);
            self.fail(cx, holder);
        }
        self.locate(cx, finder);
        if matches!(self.reading, Reading::NotBefore(at) if cx.now >= at) {
            self.read(cx);
        }
    }

    /// While the reader is in an open block, it has the tail watch for the seal.
    fn locate(&mut self, cx: &mut Context, finder: &mut Finder) {
        let block = self.blocks.front();
        let is_sealed = block.is_some_and(|block| block.seal.is_some());
        if cx.now < self.locate_at || (is_sealed && !self.doubts_holders) {
            return;
        }
        if let Some(route) = finder.route(cx, self.topic) {
            let locate = ToChain::Locate {
                reader: self.serial,
                from: self.cursor,
                known: block.map(|block| block.id),
            };
            cx.send(route.tail, Body::Chain(self.topic, locate));
            self.locate_at = cx.now + cx.timing.hold;
            self.doubts_holders = false;
        }
    }

    fn read(&mut self, cx: &mut Context) {
        let Some(block) = self.blocks.front() else {
            return;
        };
        let untried = (block.holders.iter().copied()).filter(|cn| !self.failed.contains(cn));
        let order = |&cn: &CnId| {
            (
                !cx.is_member(cn),
                self.slow == Some(cn),
                cx.round_trips.between(cx.me, cn),
            )
        };
        let Some(holder) = untried.min_by_key(order) else {
            return self.failed.clear();
        };
        let end = block.seal.map(|seal| seal.end);
        let read = ToStorage::Read {
            reader: self.serial,
            from: self.cursor,
            end,
        };
        let misses = self.failed_rounds + self.failed.len() as u32;
        cx.ask(holder, Body::Storage(block.id, read), misses > 0);
        let mut until = cx.now + backed_off(cx.timing.read(), self.failed_rounds, 2);
        if end.is_none() {
            until = until + cx.timing.hold;
        }
        self.reading = Reading::From { holder, until };
    }
}
