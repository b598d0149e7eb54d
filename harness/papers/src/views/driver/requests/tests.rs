use std::time::Duration;

use skewlab_contract::{Epoch, Stamp};

use super::*;
use crate::cluster::rows::Outcome;
use crate::views::model::tests::figure1;
use crate::views::rows::RequestRow;
use crate::views::transfer::Path;

const LINK: u32 = 7;

fn at(ms: u64) -> TrueTime {
    TrueTime(1_000_000_000) + Duration::from_millis(ms)
}

/// The CNs of the paper's Figure 1, and one router.
struct Script(RequestLog);

impl Script {
    fn new(algorithm: Algorithm) -> Self {
        let setup = Setup {
            trial: TrialId(1),
            clock: Clock { start: at(0) },
            algorithm,
            election: ElectionRule::Safe,
            cns: ["cn1", "cn2", "cn3", "cn4"].map(String::from).into(),
            routers: vec!["r1".into()],
            neighbours: [(LINK, "r2".into())].into(),
        };
        Self(RequestLog::new(setup, figure1()))
    }

    fn say(&mut self, cn: u16, ms: u64, fact: Fact) {
        self.0
            .record(Peer::Cn(CnId(cn)), &Record { at: at(ms), fact });
    }

    fn ask(&mut self, ticket: u64, cn: u16, ms: u64) {
        let (requester, ticket) = (CnId(cn), Ticket(ticket));
        self.0.issued(Request {
            requester,
            ticket,
            issued: at(ms),
            granularity: Granularity::Device,
            fresh: false,
        });
        for cn in 0..4 {
            self.say(
                cn,
                ms,
                Fact::Sampled {
                    purpose: Purpose::Request {
                        requester,
                        ticket,
                        attempt: 0,
                    },
                },
            );
        }
    }

    /// A round of `cn1`, with `cn2` as its RSCN.
    fn round(&mut self, round: u64, ms: u64) -> Option<Version> {
        let task = Version {
            epoch: Epoch(1),
            round,
        };
        self.say(
            0,
            ms,
            Fact::RoundStarted {
                task,
                rscn: CnId(1),
            },
        );
        (0..4).for_each(|cn| {
            self.say(
                cn,
                ms,
                Fact::Sampled {
                    purpose: Purpose::Round(task),
                },
            )
        });
        Some(task)
    }

    fn answer(
        &mut self,
        (ticket, cn): (u64, u16),
        ms: u64,
        task: Option<Version>,
        sequence: u64,
        down: &[u32],
    ) {
        let (digest, stamp) = (
            Digest(sequence),
            Stamp {
                incarnation: 1,
                sequence,
            },
        );
        let part = RouterSummary {
            router: RouterId(0),
            reachable: true,
            stamp,
            down: down.into(),
        };
        self.say(
            cn,
            ms,
            Fact::Content {
                digest,
                routers: vec![part],
            },
        );
        let (pcn, rscn) = (task.and(Some(CnId(0))), task.and(Some(CnId(1))));
        let answer = Answer::View {
            digest,
            granularity: Granularity::Device,
            version: task,
            task,
            pcn,
            rscn,
            attempt: 0,
        };
        self.say(
            cn,
            ms,
            Fact::Answered {
                ticket: Ticket(ticket),
                answer,
            },
        );
    }

    fn column<T>(&self, pick: impl Fn(&RequestRow) -> Option<T>) -> Vec<T> {
        let mut column = Vec::new();
        let take = |row| {
            column.extend(pick(&row));
            Ok(())
        };
        self.0.close(at(5000), take).unwrap();
        column
    }
}

#[test]
fn the_later_and_older_view_of_figure_1_is_inverted_and_stale() {
    let mut script = Script::new(Algorithm::Scm);
    script.ask(1, 0, 0);
    script.ask(2, 2, 20);
    script.0.carrier_changed(at(60), RouterId(0), LINK, false);
    script.answer((1, 0), 161, None, 2, &[LINK]);
    script.answer((2, 2), 221, None, 1, &[]);
    assert_eq!(script.column(|row| row.inverted), [false, true]);
    assert_eq!(script.column(|row| row.floor_ms), [160.0, 200.0]);
    assert_eq!(script.column(|row| row.staleness_ms), [0.0, 161.0]);
}

#[test]
fn an_older_stamp_on_the_same_devices_is_no_inversion() {
    let mut script = Script::new(Algorithm::Scm);
    script.ask(1, 0, 0);
    script.ask(2, 2, 20);
    script.answer((1, 0), 161, None, 2, &[]);
    script.answer((2, 2), 221, None, 1, &[]);
    assert_eq!(script.column(|row| row.inverted), [false, false]);
}

#[test]
fn floors_tell_opening_joining_and_waiting_for_the_next_round_apart() {
    let mut script = Script::new(Algorithm::Scvca);
    [(1, 0, 0), (2, 2, 20), (3, 2, 30)]
        .into_iter()
        .for_each(|(ticket, cn, ms)| script.ask(ticket, cn, ms));
    let (first, second) = (script.round(1, 1), script.round(2, 263));
    script.answer((1, 0), 263, first, 1, &[]);
    script.answer((2, 2), 344, first, 1, &[]);
    script.answer((3, 2), 606, second, 1, &[]);
    assert_eq!(
        script.column(|row| row.floor_ms),
        [260.0, 260.0 + 80.0 - 20.0, 261.0 + 260.0 + 80.0 - 30.0]
    );
}

#[test]
fn a_floor_follows_a_change_of_delay() {
    let mut script = Script::new(Algorithm::Scm);
    let mut slower = figure1();
    slower.0[0][2] = Some(Path::with_delay(Duration::from_millis(90)));
    script.0.paths_changed(at(100), at(101), slower);
    script.ask(1, 0, 0);
    script.ask(2, 0, 200);
    script.answer((1, 0), 161, None, 1, &[]);
    script.answer((2, 0), 371, None, 1, &[]);
    assert_eq!(script.column(|row| row.floor_ms), [160.0, 170.0]);
}

#[test]
fn an_unanswered_request_is_a_timeout_and_counts_toward_the_gap() {
    let mut script = Script::new(Algorithm::Scm);
    [(1, 0), (2, 1000), (3, 2000)]
        .into_iter()
        .for_each(|(ticket, ms)| script.ask(ticket, 0, ms));
    script.answer((1, 0), 160, None, 1, &[]);
    script
        .0
        .ended(CnId(0), Ticket(2), at(1500), &Answer::Timeout);
    script.answer((3, 0), 2160, None, 1, &[]);
    assert_eq!(
        script.column(|row| Some(row.outcome)),
        [Outcome::Ok, Outcome::Timeout, Outcome::Ok]
    );
    assert_eq!(
        script.0.close(at(5000), |_| Ok(())).unwrap().longest_gap_ms,
        Some(1160.0)
    );
}
