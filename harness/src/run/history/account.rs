//! Turns a trial's ledger into rows, and into the trial's columns.

use std::collections::HashMap;

use skewlab_node::contract::{Cluster, TrueTime};
use skewlab_node::protocol::history::names::{Topic, VIEWS};
use skewlab_node::protocol::history::workload;
use skewlab_node::protocol::ids::CnId;

use super::ledger::{End, Ledger, Publish, Reader};
use crate::check::history::lost;
use crate::plan::history::HistoryLoad;
use crate::report::stats::Sorted;
use crate::results::history_rows::{BlockRow, HistoryRow, Operation, Purpose, StorageRow};
use crate::results::rows::{Outcome, TrialId, TrialRow};
use crate::run::Clock;
use crate::units::millis;

pub struct TopicNames(HashMap<Topic, String>);

impl TopicNames {
    pub fn new(load: &HistoryLoad) -> Self {
        let known = load.topic_names().into_iter().chain([VIEWS.to_owned()]);
        Self(known.map(|name| (Topic::named(&name), name)).collect())
    }

    /// A topic of the user's own is shown by its hash, which is all that a node knows of it.
    pub fn of(&self, topic: Topic) -> String {
        let name = self.0.get(&topic).cloned();
        name.unwrap_or_else(|| format!("{:016x}", topic.0))
    }
}

pub struct Account<'a> {
    pub trial: TrialId,
    pub clock: Clock,
    pub load: &'a HistoryLoad,
    pub cluster: &'a Cluster,
    pub ledger: &'a Ledger,
}

impl Account<'_> {
    fn host(&self, cn: CnId) -> String {
        self.cluster.cns[cn.index()].name.clone()
    }

    fn issued(&self, publish: &Publish) -> TrueTime {
        self.clock.start + publish.batch.at
    }

    fn latency_ms(&self, from: TrueTime, until: TrueTime) -> f64 {
        ((self.clock.ms(until) - self.clock.ms(from)) * 1e3).round() / 1e3
    }

    /// Every publish, then every reader's reads.
    pub fn rows(&self) -> Vec<HistoryRow> {
        let topics = self.load.topic_names();
        let mut rows = Vec::new();
        for publish in &self.ledger.publishes {
            rows.extend(self.publish_rows(publish, &topics[publish.batch.topic]));
        }
        for (id, reader) in (0..).zip(&self.ledger.readers) {
            rows.extend(self.read_rows(id, reader, &topics[reader.topic]));
        }
        rows
    }

    fn publish_rows(&self, publish: &Publish, topic: &str) -> impl Iterator<Item = HistoryRow> {
        let issued = self.issued(publish);
        let (outcome, latency_ms, reason) = match &publish.end {
            Some(End::Acked(at)) => (Outcome::Ok, Some(self.latency_ms(issued, *at)), None),
            Some(End::Refused(reason)) => (Outcome::Failed, None, Some(reason.as_str())),
            Some(End::Orphaned) => (Outcome::Failed, None, Some("the publisher's CN was killed")),
            None => (Outcome::Timeout, None, None),
        };
        let size = self.load.table.record_size.0 as usize;
        publish.batch.ids().map(move |id| HistoryRow {
            trial: self.trial,
            operation: Operation::Publish,
            topic: topic.to_owned(),
            host: self.host(publish.batch.cn),
            record: id.0,
            checksum: workload::checksum(&workload::entry(id, size)).0,
            issued_ms: Some(self.clock.ms(issued)),
            outcome,
            latency_ms,
            reader: None,
            purpose: None,
            from_seq: None,
            seq: None,
            reason: reason.map(str::to_owned),
        })
    }

    fn read_rows(&self, id: u32, reader: &Reader, topic: &str) -> impl Iterator<Item = HistoryRow> {
        reader.got.iter().map(move |&(at, record)| {
            let issued = match reader.purpose {
                Purpose::Live => self.ledger.publish_of(record.id).map(|p| self.issued(p)),
                Purpose::Replay | Purpose::Audit => Some(reader.began),
            };
            HistoryRow {
                trial: self.trial,
                operation: Operation::Read,
                topic: topic.to_owned(),
                host: self.host(reader.cn),
                record: record.id.0,
                checksum: record.checksum.0,
                issued_ms: issued.map(|issued| self.clock.ms(issued)),
                outcome: Outcome::Ok,
                latency_ms: issued.map(|issued| self.latency_ms(issued, at)),
                reader: Some(id),
                purpose: Some(reader.purpose),
                from_seq: Some(reader.from.0),
                seq: Some(record.seq.0),
                reason: None,
            }
        })
    }

    pub fn blocks(&self, names: &TopicNames) -> Vec<BlockRow> {
        let mut rows: Vec<BlockRow> = (self.ledger.sealed.iter())
            .filter(|sealed| sealed.end > sealed.block.first)
            .map(|sealed| BlockRow {
                trial: self.trial,
                topic: names.of(sealed.block.topic),
                first_seq: sealed.block.first.0,
                records: sealed.end - sealed.block.first,
                bytes: sealed.full_bytes,
                sealed_ms: self.clock.ms(sealed.at),
                sequencer: self.host(sealed.sequencer),
            })
            .collect();
        rows.sort_by(|a, b| a.sealed_ms.total_cmp(&b.sealed_ms));
        rows
    }

    pub fn storage(&self) -> Vec<StorageRow> {
        let row = |cn| StorageRow {
            trial: self.trial,
            host: self.host(cn),
            ..self.ledger.storage.get(&cn).cloned().unwrap_or_default()
        };
        (0..self.load.cns).map(CnId).map(row).collect()
    }

    /// `rows` are this account's.
    pub fn summarise(&self, rows: &[HistoryRow], trial: &mut TrialRow) {
        trial.placement = Some(self.load.settings.placement);
        self.summarise_storage(trial);
        self.summarise_traffic(trial);
        if self.load.table.topics == 0 {
            return;
        }
        let latencies = |purpose| {
            let rows = rows.iter().filter(|row| row.purpose == purpose);
            Sorted::new(rows.filter_map(|row| row.latency_ms))
        };
        let acks = latencies(None);
        let acked = acks.values().len();
        trial.records_published = Some(rows.iter().filter(|r| r.reader.is_none()).count() as u64);
        trial.records_acked = Some(acked as u64);
        trial.records_lost = Some(lost(rows).len() as u64);
        (trial.publish_median_ms, trial.publish_p99_ms) = (acks.median(), acks.quantile(0.99));
        trial.delivery_median_ms = latencies(Some(Purpose::Live)).median();

        let last_ack = self.ledger.publishes.iter().filter_map(|p| match p.end {
            Some(End::Acked(at)) => Some(at - self.clock.start),
            _ => None,
        });
        let took = last_ack.fold(self.load.table.duration.0, Ord::max);
        trial.records_per_s = Some(acked as f64 / took.as_secs_f64());

        let replays = self
            .ledger
            .readers
            .iter()
            .filter(|r| r.purpose == Purpose::Replay);
        let times = (replays.clone()).filter_map(|r| Some(self.latency_ms(r.began, r.finished()?)));
        let times = Sorted::new(times);
        trial.replay_median_ms = times.median();
        trial.replays_failed = Some((replays.count() - times.values().len()) as u64);
    }

    fn summarise_storage(&self, trial: &mut TrialRow) {
        let storage = self.storage();
        let stored = storage.iter().map(|row| row.stored_bytes);
        let mean = stored.clone().sum::<u64>() as f64 / storage.len() as f64;
        trial.load_max_over_mean = stored
            .max()
            .filter(|&most| most > 0)
            .map(|most| most as f64 / mean);
        trial.repair_bytes = Some(storage.iter().map(|row| row.repair_bytes).sum());
        let sizes = self
            .ledger
            .sealed
            .iter()
            .filter_map(|sealed| sealed.full_bytes);
        let over_target = |bytes| bytes as f64 / self.load.settings.block_size as f64;
        trial.block_min_over_target = sizes.clone().min().map(over_target);
        trial.block_max_over_target = sizes.max().map(over_target);
    }

    fn summarise_traffic(&self, trial: &mut TrialRow) {
        let (traffic, hops) = (&self.ledger.traffic, &self.ledger.lookup_hops);
        trial.history_messages = Some(traffic.values().map(|sent| sent.messages).sum());
        trial.history_bytes = Some(traffic.values().map(|sent| sent.bytes).sum());
        let costs = traffic.iter().map(|((from, to), sent)| {
            sent.bytes as f64 / 1e6 * millis(self.cluster.cns[from.index()].delays[to.index()])
        });
        trial.network_cost_mb_ms = Some(costs.sum());
        let total_hops: f64 = hops.iter().copied().map(f64::from).sum();
        trial.lookup_hops_mean = (!hops.is_empty()).then(|| total_hops / hops.len() as f64);
    }
}
