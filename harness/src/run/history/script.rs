//! The course of the history workload: publish and follow, time some replays, then read all back.
//! It does no I/O, so that simulated schedules run the same script as a lab.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::time::Duration;

use skewlab_node::contract::{
    Action, Command, HistoryAction, HistorySettings, ReaderId, RecordId, Timers, TrueTime,
};
use skewlab_node::protocol::history::names::{Cursor, Seq, Topic};
use skewlab_node::protocol::history::record::CHUNK;
use skewlab_node::protocol::ids::CnId;

use super::ledger::{End, Ledger, Publish, Reader};
use crate::plan::history::{Batch, HistoryLoad, Replay};
use crate::results::history_rows::Purpose;

/// Commands are sent this far ahead, so that the harness's own wake-up is no part of a latency.
const LEAD: Duration = Duration::from_millis(100);

/// [`Script::poll`] must be called at least this often.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The audit is tried on so many CNs before the records that it lacks count as lost.
const AUDIT_ATTEMPTS: usize = 3;

/// By then every CN has reported the final size of its store.
const SHORTEST_AUDIT: Duration = Duration::from_millis(200);

pub struct Script {
    pub ledger: Ledger,
    start: TrueTime,
    topics: Vec<Topic>,
    record_size: usize,
    batches: VecDeque<Batch>,
    /// The live readers that are yet to start, or to go on after a restart.
    followers: Vec<(CnId, usize, Seq)>,
    replays: Vec<Replay>,
    replay_length: u64,
    alive: BTreeSet<CnId>,
    stage: Stage,
    /// How long a stage may make no progress.
    patience: Duration,
    stage_began: TrueTime,
    commands: Vec<(CnId, Command)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Publishing,
    Replaying,
    Auditing { attempt: usize },
    Done,
}

impl Script {
    /// Every CN is alive at `start`.
    pub fn new(
        load: &HistoryLoad,
        (settings, timers): (&HistorySettings, &Timers),
        seed: u64,
        start: TrueTime,
    ) -> Self {
        let largest_message = load.table.record_size.0.div_ceil(CHUNK) as u32;
        let transfers = settings.transfer_time() * largest_message * load.table.topics;
        let readers = load.readers(seed).into_iter().enumerate();
        let follow =
            |(topic, cns): (usize, Vec<CnId>)| cns.into_iter().map(move |cn| (cn, topic, Seq(0)));
        Self {
            ledger: Ledger::default(),
            start,
            topics: load
                .topic_names()
                .iter()
                .map(|name| Topic::named(name))
                .collect(),
            record_size: load.table.record_size.0 as usize,
            batches: load.batches(seed).into(),
            followers: readers.flat_map(follow).collect(),
            replays: load.replays(seed),
            replay_length: load.table.replay_length,
            alive: (0..load.cns).map(CnId).collect(),
            stage: match load.table.topics {
                0 => Stage::Done,
                _ => Stage::Publishing,
            },
            patience: Duration::from_secs(5) + (timers.t2 + transfers) * 10,
            stage_began: start + load.table.duration.0,
            commands: Vec::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    /// Comes after the CN's last record.
    pub fn killed(&mut self, cn: CnId) {
        self.alive.remove(&cn);
        let here = self
            .ledger
            .readers
            .iter()
            .filter(|r| r.cn == cn && !r.is_gone);
        let live = here.filter(|reader| reader.purpose == Purpose::Live);
        self.followers
            .extend(live.map(|reader| (cn, reader.topic, reader.next_seq())));
        self.ledger.killed(cn);
    }

    pub fn restarted(&mut self, cn: CnId) {
        self.alive.insert(cn);
    }

    /// The commands to send now. `is_calm` says that no more faults will come.
    pub fn poll(&mut self, now: TrueTime, is_calm: bool) -> Vec<(CnId, Command)> {
        let back = self
            .followers
            .extract_if(.., |(cn, ..)| self.alive.contains(cn));
        for (cn, topic, from) in back.collect::<Vec<_>>() {
            self.read(now, cn, Purpose::Live, topic, (from, None));
        }
        if !is_calm {
            self.stage_began = self.stage_began.max(now);
        }
        let is_stuck = now >= self.stage_began.max(self.ledger.last_progress) + self.patience;
        match self.stage {
            Stage::Publishing => {
                self.publish(now);
                let mut latest_first = self.ledger.publishes.iter().rev();
                let may_end = self.batches.is_empty() && is_calm;
                if may_end && (is_stuck || latest_first.all(|publish| publish.end.is_some())) {
                    self.replay(now);
                }
            }
            Stage::Replaying if is_stuck || self.has_replayed() => self.audit(now, 0),
            Stage::Auditing { .. } if now < self.stage_began + SHORTEST_AUDIT => {}
            Stage::Auditing { attempt } => {
                let is_last = attempt + 1 >= AUDIT_ATTEMPTS.min(self.alive.len());
                if self.unaudited().is_empty() || (is_stuck && is_last) {
                    (self.stage, self.ledger.is_closed) = (Stage::Done, true);
                } else if is_stuck {
                    self.audit(now, attempt + 1);
                }
            }
            Stage::Replaying | Stage::Done => {}
        }
        std::mem::take(&mut self.commands)
    }

    fn publish(&mut self, now: TrueTime) {
        while let Some(batch) = self
            .batches
            .pop_front_if(|b| self.start + b.at <= now + LEAD)
        {
            let is_alive = self.alive.contains(&batch.cn);
            let end = (!is_alive).then_some(End::Orphaned);
            self.ledger.publishes.push(Publish { batch, end });
            if is_alive {
                let publish = HistoryAction::Publish {
                    topic: self.topics[batch.topic],
                    first: batch.first,
                    count: batch.count,
                    size: self.record_size,
                };
                self.command(self.start + batch.at, batch.cn, publish);
            }
        }
    }

    /// Each replay starts at a random stored record, so a topic is read as much as it was written.
    fn replay(&mut self, now: TrueTime) {
        (self.stage, self.stage_began) = (Stage::Replaying, now);
        let mut stored = vec![0; self.topics.len()];
        let place = |(topic, _): (usize, RecordId)| {
            stored[topic] += 1;
            (topic, stored[topic] - 1)
        };
        let places: Vec<(usize, u64)> = self.ledger.acked().map(place).collect();
        let alive: Vec<CnId> = self.alive.iter().copied().collect();
        let pick = |share: f64, among: usize| (share * among as f64) as usize;
        for Replay { at, cn, record } in std::mem::take(&mut self.replays) {
            let (Some(&(topic, position)), Some(&cn)) = (
                places.get(pick(record, places.len())),
                alive.get(pick(cn, alive.len())),
            ) else {
                break;
            };
            let count = self.replay_length.min(stored[topic]);
            let from = Seq(position.min(stored[topic] - count));
            self.read(
                now + LEAD + at,
                cn,
                Purpose::Replay,
                topic,
                (from, Some(count)),
            );
        }
    }

    fn has_replayed(&self) -> bool {
        let mut replays = self
            .ledger
            .readers
            .iter()
            .filter(|r| r.purpose == Purpose::Replay);
        replays.all(|replay| replay.is_gone || replay.finished().is_some())
    }

    /// A CN that is alive may still be paused or cut off, so each attempt takes other ones.
    fn audit(&mut self, now: TrueTime, attempt: usize) {
        (self.stage, self.stage_began) = (Stage::Auditing { attempt }, now);
        self.ledger.audit_began.get_or_insert(now);
        let alive: Vec<CnId> = self.alive.iter().copied().collect();
        let topics = match attempt {
            0 => (0..self.topics.len()).collect(),
            _ => self.unaudited(),
        };
        let stride = (alive.len() / AUDIT_ATTEMPTS).max(1);
        for topic in topics.into_iter().filter(|_| !alive.is_empty()) {
            let cn = alive[(topic + attempt * stride) % alive.len()];
            self.read(now, cn, Purpose::Audit, topic, (Seq(0), None));
        }
    }

    /// The topics with an acknowledged record that no audit has read.
    fn unaudited(&self) -> BTreeSet<usize> {
        let audits = self
            .ledger
            .readers
            .iter()
            .filter(|r| r.purpose == Purpose::Audit);
        let read: HashSet<RecordId> = audits.flat_map(|r| &r.got).map(|(_, r)| r.id).collect();
        let missing = self.ledger.acked().filter(|(_, id)| !read.contains(id));
        missing.map(|(topic, _)| topic).collect()
    }

    fn read(
        &mut self,
        at: TrueTime,
        cn: CnId,
        purpose: Purpose,
        topic: usize,
        (from, count): (Seq, Option<u64>),
    ) {
        let subscribe = HistoryAction::Subscribe {
            reader: ReaderId(self.ledger.readers.len() as u32),
            topic: self.topics[topic],
            from: Cursor {
                seq: from,
                ..Cursor::default()
            },
            count,
        };
        self.command(at, cn, subscribe);
        self.ledger.readers.push(Reader {
            cn,
            topic,
            purpose,
            from,
            count,
            began: at,
            got: Vec::new(),
            is_gone: false,
        });
    }

    fn command(&mut self, at: TrueTime, cn: CnId, action: HistoryAction) {
        let action = Action::History(action);
        self.commands.push((cn, Command { at, action }));
    }
}
