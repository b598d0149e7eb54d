//! Cuts a topic into blocks: opens one, feeds it, seals it, and opens the next.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use super::chain::Chain;
use super::context::Context;
use super::descriptor::{Change, Descriptor, MAX_BLOCKS, Revision};
use super::feed::Feed;
use super::intake::Intake;
use super::message::Subscription;
use super::names::{BlockId, Topic};
use super::opening::{Opened, Opening};
use super::placement;
use super::span::{Fill, Span};
use super::timing::backed_off;
use crate::contract::HistoryFact;
use crate::protocol::ids::CnId;

/// After so many blocks in a row that took no record, a storage node's error goes to the publishers.
const TOLERATED_SETBACKS: u32 = 3;

#[derive(Debug)]
pub struct Sequencer {
    topic: Topic,
    pub intake: Intake,
    stage: Stage,
    span: Span,
    /// Attempts at a block since a record was last stored. Each is given more time.
    setbacks: u32,
    last_error: Option<String>,
}

#[derive(Debug)]
enum Stage {
    Idle,
    Opening(Opening),
    /// No record is sent until the descriptor that names the block is committed.
    Describing(Feed, Revision),
    Filling(Feed, Fill),
    /// The block takes no more records, and waits for its replicas to catch up.
    Draining(Feed),
}

impl Sequencer {
    /// Continues a committed descriptor that has no open block.
    pub fn new(cx: &Context, topic: Topic, descriptor: &Descriptor) -> Self {
        Self {
            topic,
            intake: Intake::new(topic, descriptor.sealed_end(), descriptor.ledger.clone()),
            stage: Stage::Idle,
            span: Span::new(cx.settings.block_size),
            setbacks: 0,
            last_error: None,
        }
    }

    pub fn subscribed(&mut self, cx: &Context, from: CnId, block: BlockId, what: Subscription) {
        match &mut self.stage {
            Stage::Opening(opening) if opening.block == block => opening.subscribed(from),
            Stage::Filling(feed, _) | Stage::Draining(feed) if feed.block == block => {
                for record in feed.subscribed(cx, from, what) {
                    self.intake.stored(record);
                    (self.setbacks, self.last_error) = (0, None);
                }
            }
            _ => {}
        }
    }

    /// A storage node takes no more of the block, because of `error` or because it closed its copy.
    pub fn lose(&mut self, cx: &Context, from: CnId, block: BlockId, error: Option<&str>) {
        match &mut self.stage {
            Stage::Opening(opening) if opening.block == block => {
                opening.declined(cx, from, error.unwrap_or("closed its copy"));
            }
            Stage::Describing(feed, _) | Stage::Filling(feed, _) | Stage::Draining(feed)
                if feed.block == block =>
            {
                feed.lose(from);
                if let Some(error) = error {
                    self.last_error = Some(format!("{}: {error}", cx.name(from)));
                }
            }
            _ => {}
        }
    }

    /// Does all that can be done now, and says whether anything is left to wait for.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        chain: &mut Chain,
        committed: Revision,
        readers: &BTreeSet<CnId>,
    ) -> bool {
        self.intake.acknowledge(cx);
        loop {
            let before = mem::discriminant(&self.stage);
            self.stage = match mem::replace(&mut self.stage, Stage::Idle) {
                Stage::Idle => self.open(cx, chain, readers),
                Stage::Opening(opening) => self.describe(cx, chain, opening),
                Stage::Describing(feed, revision) if committed < revision => {
                    Stage::Describing(feed, revision)
                }
                Stage::Describing(feed, _) => {
                    let first = self.intake.waiting.front();
                    let began = first.map_or(self.intake.ledger.last_time, |record| record.time);
                    Stage::Filling(feed, Fill { bytes: 0, began })
                }
                Stage::Filling(feed, fill) => self.fill(cx, feed, fill),
                Stage::Draining(feed) => self.drain(cx, chain, feed),
            };
            if before == mem::discriminant(&self.stage) {
                break;
            }
        }
        match &self.stage {
            Stage::Idle => false,
            Stage::Filling(feed, _) => !feed.is_drained(),
            _ => true,
        }
    }

    fn patience(&self, cx: &Context, wait: Duration) -> Duration {
        backed_off(wait + cx.timing.transfer, self.setbacks, 5)
    }

    fn open(&mut self, cx: &mut Context, chain: &Chain, readers: &BTreeSet<CnId>) -> Stage {
        let Some(first) = self.intake.waiting.front() else {
            return Stage::Idle;
        };
        if chain
            .get(self.topic)
            .is_some_and(|d| d.blocks.len() >= MAX_BLOCKS)
        {
            return self.reject(
                cx,
                &format!("the topic has its limit of {MAX_BLOCKS} blocks"),
            );
        }
        if self.setbacks >= TOLERATED_SETBACKS
            && let Some(error) = self.last_error.take()
        {
            return self.reject(cx, &error);
        }
        let block = BlockId {
            topic: self.topic,
            first: first.seq,
            serial: cx.serial(),
        };
        Stage::Opening(Opening::new(
            block,
            self.span.cap().max(first.entry.weight()),
            placement::for_new_block(cx, self.topic, readers),
            self.patience(cx, cx.timing.retry * 2),
        ))
    }

    fn reject(&mut self, cx: &mut Context, reason: &str) -> Stage {
        self.intake.reject(cx, reason);
        self.setbacks = 0;
        Stage::Idle
    }

    fn describe(&mut self, cx: &mut Context, chain: &mut Chain, mut opening: Opening) -> Stage {
        match opening.advance(cx) {
            None => Stage::Opening(opening),
            Some(Opened::Refused(reason)) => self.reject(cx, &reason),
            Some(Opened::Unanswered) => {
                self.setbacks += 1;
                Stage::Idle
            }
            Some(Opened::On(replicas)) => {
                let block = opening.block;
                let feed = Feed::new(cx, block, &replicas, self.patience(cx, cx.timing.patience));
                chain.change(cx, self.topic, Change::Open { block, replicas });
                Stage::Describing(feed, chain.revision(self.topic))
            }
        }
    }

    fn fill(&mut self, cx: &mut Context, mut feed: Feed, mut fill: Fill) -> Stage {
        let mut is_full = false;
        while !feed.has_lost_a_replica()
            && let Some(record) = self.intake.waiting.pop_front()
        {
            is_full = self.span.is_over(fill, record.entry.weight(), record.time);
            if is_full {
                self.span.learn(fill, record.time);
                self.intake.waiting.push_front(record);
                break;
            }
            fill.bytes += record.entry.weight();
            feed.push(record);
        }
        feed.send(cx);
        // With a replica gone, one more loss could leave the block's end unknowable.
        if is_full || feed.has_lost_a_replica() {
            placement::survey(cx);
            return Stage::Draining(feed);
        }
        Stage::Filling(feed, fill)
    }

    /// Only this sequencer acknowledges the block's records, so it needs no fence to seal it.
    fn drain(&mut self, cx: &mut Context, chain: &mut Chain, mut feed: Feed) -> Stage {
        feed.send(cx);
        if !feed.is_drained() {
            return Stage::Draining(feed);
        }
        let (block, end) = (feed.block, feed.acked);
        cx.report(HistoryFact::Sealed {
            block,
            end,
            full_bytes: (!feed.has_lost_a_replica()).then_some(feed.bytes),
        });
        let (holders, mut unacked) = feed.seal(cx);
        unacked.append(&mut self.intake.waiting);
        self.intake.waiting = unacked;
        if end == block.first {
            self.setbacks += 1;
        }
        let ledger = self.intake.ledger.clone();
        let seal = Change::Seal {
            end,
            holders,
            ledger,
            recovered: false,
        };
        chain.change(cx, self.topic, seal);
        Stage::Idle
    }
}
