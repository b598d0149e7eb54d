//! Fetches a whole copy of a block, each record from whichever source has it sound.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use skewlab_contract::{BlockId, CnId, Cursor, Seq, Serial};

use crate::protocol::history::context::Context;
use crate::protocol::history::context::timing::backed_off;
use crate::protocol::history::message::{Body, ToReader, ToStorage};
use crate::protocol::history::record::Record;
use crate::protocol::time::Instant;

/// A block is gathered in memory, so only a few are fetched at a time.
const CONCURRENT: usize = 4;

#[derive(Debug, Default)]
pub struct Restorations {
    ordered: BTreeMap<BlockId, Order>,
    running: BTreeMap<BlockId, Fetch>,
}

#[derive(Debug)]
struct Order {
    end: Seq,
    /// The one to ask is in front.
    sources: VecDeque<CnId>,
}

#[derive(Debug)]
struct Fetch {
    order: Order,
    reader: Serial,
    records: Vec<Record>,
    next: Seq,
    /// Since the last progress.
    misses: u32,
    deadline: Instant,
    installing: bool,
}

impl Restorations {
    pub fn order(&mut self, cx: &Context, block: BlockId, end: Seq, mut sources: Vec<CnId>) {
        if !self.is_running(block) && !sources.is_empty() {
            sources.sort_by_key(|&cn| (!cx.is_member(cn), cx.round_trips.between(cx.me, cn)));
            let sources = sources.into();
            self.ordered.insert(block, Order { end, sources });
        }
    }

    pub fn is_running(&self, block: BlockId) -> bool {
        self.running.contains_key(&block)
    }

    pub fn start(&mut self, cx: &mut Context) {
        while self.running.len() < CONCURRENT
            && let Some((block, order)) = self.ordered.pop_first()
        {
            let mut fetch = Fetch {
                order,
                reader: cx.serial(),
                records: Vec::new(),
                next: block.first,
                misses: 0,
                deadline: cx.now,
                installing: false,
            };
            fetch.ask(cx, block);
            self.running.insert(block, fetch);
        }
    }

    pub fn handle(&mut self, cx: &mut Context, reader: Serial, message: ToReader) {
        let Some((&block, fetch)) = self.running.iter_mut().find(|(_, f)| f.reader == reader)
        else {
            return;
        };
        match message {
            ToReader::Excerpt {
                from,
                next,
                records,
            } if from == fetch.next && next > from => {
                fetch.records.extend(records);
                (fetch.next, fetch.misses) = (next, 0);
                fetch.ask(cx, block);
            }
            ToReader::Unavailable(seq) if seq == fetch.next => fetch.miss(cx, block),
            _ => {}
        }
    }

    /// The blocks that are complete, of those that `may_install` allows.
    pub fn fetched(
        &mut self,
        may_install: impl Fn(BlockId) -> bool,
    ) -> Vec<(BlockId, Seq, Vec<Record>)> {
        (self.running.iter_mut())
            .filter(|(block, fetch)| {
                fetch.is_complete() && !fetch.installing && may_install(**block)
            })
            .map(|(&block, fetch)| {
                fetch.installing = true;
                (block, fetch.order.end, mem::take(&mut fetch.records))
            })
            .collect()
    }

    pub fn installed(&mut self, block: BlockId) {
        self.running.remove(&block);
    }

    /// Passes over silent sources, and returns the blocks for which every source has failed.
    pub fn give_up(&mut self, cx: &mut Context) -> Vec<BlockId> {
        for (&block, fetch) in &mut self.running {
            if !fetch.is_complete() && cx.now >= fetch.deadline {
                fetch.miss(cx, block);
            }
        }
        let hopeless = self.running.extract_if(.., |_, fetch| fetch.is_hopeless());
        hopeless.map(|(block, _)| block).collect()
    }

    pub fn is_waiting(&self) -> bool {
        !self.running.is_empty() || !self.ordered.is_empty()
    }
}

impl Fetch {
    fn is_complete(&self) -> bool {
        self.next >= self.order.end
    }

    fn is_hopeless(&self) -> bool {
        self.misses as usize >= self.order.sources.len() + 3
    }

    fn miss(&mut self, cx: &mut Context, block: BlockId) {
        self.misses += 1;
        self.order.sources.rotate_left(1);
        self.ask(cx, block);
    }

    fn ask(&mut self, cx: &mut Context, block: BlockId) {
        if self.is_complete() || self.is_hopeless() {
            return;
        }
        self.deadline = cx.now + backed_off(cx.timing.read(), self.misses, 5);
        let read = ToStorage::Read {
            reader: self.reader,
            from: Cursor {
                seq: self.next,
                ..Cursor::default()
            },
            end: Some(self.order.end),
        };
        let source = self.order.sources[0];
        cx.ask(source, Body::Storage(block, read), self.misses > 0);
    }
}
