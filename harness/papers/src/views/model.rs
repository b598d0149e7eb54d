//! The floors and the message counts of the view algorithms.

use std::collections::HashMap;
use std::time::Duration;

use skewlab_contract::{Algorithm, CnId};

use super::transfer::{Path, Transfer, last_arrival};

/// The way between each two CNs. Rows are senders, and `None` means no route.
#[derive(Clone, Debug, PartialEq)]
pub struct Paths(pub Vec<Vec<Option<Path>>>);

impl Paths {
    fn between(&self, from: CnId, to: CnId) -> Option<&Path> {
        self.0[from.index()][to.index()].as_ref()
    }
}

/// A message on the way of a request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Leg {
    Request,
    Assign,
    Collect,
    Part,
    Result,
    Reply,
}

/// The smallest message of each leg from one CN to another. A record of a message does not say
/// which request it served, and with these no floor can be too high.
#[derive(Default)]
pub struct Sizes(HashMap<(Leg, CnId, CnId), u32>);

impl Sizes {
    pub fn note(&mut self, kind: &str, from: CnId, to: CnId, bytes: u32) {
        let leg = match kind {
            "request" => Leg::Request,
            "assign" => Leg::Assign,
            "collect" => Leg::Collect,
            "part" | "raw" => Leg::Part,
            "result" => Leg::Result,
            "reply" => Leg::Reply,
            _ => return,
        };
        let least = self.0.entry((leg, from, to)).or_insert(bytes);
        *least = bytes.min(*least);
    }

    fn of(&self, leg: Leg, from: CnId, to: CnId) -> u32 {
        self.0.get(&(leg, from, to)).copied().unwrap_or(0)
    }
}

#[derive(Clone, Copy)]
pub struct Floors<'a> {
    /// Those that held at some time during a request. A floor takes the quickest.
    pub paths: &'a [Paths],
    pub sizes: &'a Sizes,
}

impl Floors<'_> {
    pub fn one_way(self, leg: Leg, from: CnId, to: CnId) -> Duration {
        let (sent, bytes) = (Duration::ZERO, self.sizes.of(leg, from, to));
        let paths = self
            .paths
            .iter()
            .filter_map(|paths| paths.between(from, to));
        let times = paths.map(|path| last_arrival([Transfer { sent, bytes, path }]));
        times.min().unwrap_or_default()
    }

    /// The time that `asker` needs to hear from each of `others`.
    pub fn collection(self, asker: CnId, others: impl IntoIterator<Item = CnId>) -> Duration {
        let asked = others
            .into_iter()
            .map(|other| (other, self.one_way(Leg::Collect, asker, other)));
        let [paths] = self.paths else {
            // While routes change, there is no telling which links the parts shared.
            let heard = asked.map(|(other, at)| at + self.one_way(Leg::Part, other, asker));
            return heard.max().unwrap_or_default();
        };
        last_arrival(asked.filter_map(|(other, sent)| {
            let (bytes, path) = (
                self.sizes.of(Leg::Part, other, asker),
                paths.between(other, asker)?,
            );
            Some(Transfer { sent, bytes, path })
        }))
    }

    /// From the start of a round to its result at the PCN, whose own part rides on the assignment.
    pub fn round(
        self,
        pcn: CnId,
        rscn: CnId,
        contributors: impl IntoIterator<Item = CnId>,
    ) -> Duration {
        self.one_way(Leg::Assign, pcn, rscn)
            + self.collection(rscn, contributors.into_iter().filter(|&cn| cn != pcn))
            + self.one_way(Leg::Result, rscn, pcn)
    }
}

/// What a run asked of the protocol.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub cns: u64,
    pub requests: u64,
    /// The requests of CNs other than the PCN.
    pub remote_requests: u64,
    pub rounds: u64,
}

/// The view messages of a run without faults. Under `push`, one in which no router changes.
pub fn view_messages(algorithm: Algorithm, demand: Demand) -> u64 {
    let others = demand.cns - 1;
    match algorithm {
        Algorithm::Scm | Algorithm::ScmRaw => 2 * demand.requests * others,
        Algorithm::Scvca | Algorithm::Direct => {
            2 * demand.remote_requests + 2 * demand.rounds * others
        }
        Algorithm::Push => 2 * demand.remote_requests,
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn figure1() -> Paths {
        let millis = [
            [0, 30, 80, 80],
            [30, 0, 100, 100],
            [80, 100, 0, 10],
            [80, 100, 10, 0],
        ];
        Paths(
            millis
                .map(|row| {
                    row.map(|ms| Some(Path::with_delay(Duration::from_millis(ms))))
                        .into()
                })
                .into(),
        )
    }

    #[test]
    fn floors_of_figure_1_are_the_papers_times() {
        let (paths, sizes) = (&[figure1()], &Sizes::default());
        let (floors, all) = (Floors { paths, sizes }, [0, 1, 2, 3].map(CnId));
        assert_eq!(floors.collection(CnId(0), all).as_millis(), 160);
        assert_eq!(floors.collection(CnId(2), all).as_millis(), 200);
        assert_eq!(floors.round(CnId(0), CnId(1), all).as_millis(), 60 + 200);
        assert_eq!(floors.round(CnId(1), CnId(2), all).as_millis(), 200 + 160);
        assert_eq!(floors.round(CnId(0), CnId(0), all).as_millis(), 160);
    }

    #[test]
    fn scvca_saves_messages_only_when_requests_share_a_round() {
        let count = |algorithm, requests| {
            view_messages(
                algorithm,
                Demand {
                    cns: 12,
                    requests,
                    remote_requests: requests,
                    rounds: 1,
                },
            )
        };
        assert_eq!(
            (count(Algorithm::Scm, 1), count(Algorithm::Scvca, 1)),
            (22, 24)
        );
        assert_eq!(
            (count(Algorithm::Scm, 2), count(Algorithm::Scvca, 2)),
            (44, 26)
        );
    }
}
