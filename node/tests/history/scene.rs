//! A simulated cluster, as its publishers and subscribers see it.

use std::ops::{Deref, DerefMut, Range};
use std::time::Duration;

use skewlab_contract::{
    BlockId, Class, CnId, Cursor, Fact, HistoryFact, HistorySettings, Peer, Topic,
};
use skewlab_node::protocol::history::record::{Payload, Record};
use skewlab_node::protocol::history::{ClientId, Notice, Wish};
use skewlab_node::sim::{Fault, Setup, Sim};
use skewlab_node::store::{Disk, block};

pub const BLOCK: u64 = 8 << 10;
pub const SECOND: Duration = Duration::from_secs(1);

/// No operation of a cluster that works takes this long.
const LIMIT: Duration = Duration::from_secs(30);

pub struct Scene {
    sim: Sim,
    clients: u64,
}

/// Records of 200 bytes, each with its number and every kind of byte.
pub fn numbered(numbers: Range<u32>) -> Vec<Payload> {
    let record = |n: u32| {
        let filler = (0..196).map(|i| (n + i * 7) as u8);
        Payload::from(
            n.to_le_bytes()
                .into_iter()
                .chain(filler)
                .collect::<Vec<u8>>(),
        )
    };
    numbers.map(record).collect()
}

impl Scene {
    pub fn new(cns: usize) -> Self {
        Self::with(cns, |_| {})
    }

    pub fn with(cns: usize, change: impl Fn(&mut HistorySettings)) -> Self {
        Self::of(Setup::uniform(cns, cns, Duration::from_millis(5)), change)
    }

    pub fn of(setup: Setup, change: impl Fn(&mut HistorySettings)) -> Self {
        let sim = Sim::ready(setup.configure(|config| {
            config.history.block_size = BLOCK;
            change(&mut config.history);
        }));
        Self { sim, clients: 0 }
    }

    pub fn start(&mut self, cn: CnId, wish: Wish) -> ClientId {
        self.clients += 1;
        self.sim.wish(cn, ClientId(self.clients), wish);
        ClientId(self.clients)
    }

    pub fn start_publishing(&mut self, cn: CnId, topic: &str, records: Vec<Payload>) -> ClientId {
        self.start(cn, Wish::Publish(Topic::named(topic), records))
    }

    pub fn outcome(&mut self, client: ClientId) -> Result<(), String> {
        self.run_until(LIMIT, |sim| !sim.notices(client).is_empty());
        match self.notices(client) {
            [Notice::Acked(_)] => Ok(()),
            [Notice::Failed(reason)] => Err(reason.clone()),
            other => Err(format!("the publisher was told {other:?}")),
        }
    }

    #[track_caller]
    pub fn publish(&mut self, cn: CnId, topic: &str, numbers: Range<u32>) {
        let client = self.start_publishing(cn, topic, numbered(numbers));
        self.outcome(client).unwrap();
    }

    /// Reads until nothing has come for a while, or the subscription fails.
    pub fn read_from(
        &mut self,
        cn: CnId,
        topic: &str,
        from: Cursor,
    ) -> (Vec<Record>, Option<String>) {
        let client = self.start(cn, Wish::Subscribe(Topic::named(topic), from));
        let mut all = Vec::new();
        for seen in 0.. {
            self.run_until(SECOND * 8, |sim| sim.notices(client).len() > seen);
            match self.notices(client).get(seen) {
                Some(Notice::Records(records)) => all.extend_from_slice(records),
                Some(Notice::Failed(reason)) => return (all, Some(reason.clone())),
                _ => break,
            }
            self.wish(cn, client, Wish::More);
        }
        self.wish(cn, client, Wish::Leave);
        (all, None)
    }

    #[track_caller]
    pub fn assert_reads(&mut self, cn: CnId, topic: &str, numbers: Range<u32>) {
        let (records, error) = self.read_from(cn, topic, Cursor::default());
        assert_eq!((records.len(), error), (numbers.len(), None));
        assert!((records.iter().map(|r| &r.entry.payload)).eq(&numbered(numbers)));
    }

    pub fn history(&self) -> impl Iterator<Item = (CnId, &HistoryFact)> {
        self.facts()
            .filter_map(|(peer, _, fact)| match (peer, fact) {
                (Peer::Cn(cn), Fact::History(fact)) => Some((cn, fact)),
                _ => None,
            })
    }

    pub fn messages(&self) -> usize {
        let is_history = |fact: &Fact| {
            matches!(
                fact,
                Fact::Sent {
                    class: Class::History,
                    ..
                }
            )
        };
        self.facts().filter(|(_, _, fact)| is_history(fact)).count()
    }

    /// With their answers.
    pub fn pings(&self) -> usize {
        let is_ping = |fact: &Fact| matches!(fact, Fact::Sent { kind, .. } if kind == "ping" || kind == "pong");
        self.facts().filter(|(_, _, fact)| is_ping(fact)).count()
    }

    pub fn copies_made(&self) -> usize {
        let is_copy = |fact: &HistoryFact| matches!(fact, HistoryFact::Copied { .. });
        self.history().filter(|(_, fact)| is_copy(fact)).count()
    }

    /// The latest.
    pub fn sequencer(&self, name: &str) -> CnId {
        let sequences = |fact: &HistoryFact| matches!(fact, HistoryFact::Sequencing { topic } if *topic == Topic::named(name));
        let all = self.history().filter(|(_, fact)| sequences(fact));
        all.last().expect("the topic has had a sequencer").0
    }

    /// Every block file in the cluster, in the order of the blocks.
    pub fn files(&mut self) -> Vec<(BlockId, CnId, u64)> {
        let mut files = Vec::new();
        for cn in self.setup().cns() {
            let listed = self.disk(cn).list().unwrap().into_iter();
            files.extend(listed.filter_map(|(name, size)| Some((block::named(&name)?, cn, size))));
        }
        files.sort();
        files
    }

    pub fn holders(&mut self, block: BlockId) -> Vec<CnId> {
        let copies = self.files().into_iter().filter(|file| file.0 == block);
        copies.map(|file| file.1).collect()
    }

    pub fn kill(&mut self, cn: CnId) {
        self.apply(Fault::Kill(cn.into()));
    }

    pub fn any_but(&self, cns: &[CnId]) -> CnId {
        self.setup().cns().find(|cn| !cns.contains(cn)).unwrap()
    }
}

impl Deref for Scene {
    type Target = Sim;

    fn deref(&self) -> &Sim {
        &self.sim
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Sim {
        &mut self.sim
    }
}
