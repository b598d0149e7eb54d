//! Publishing and subscribing while nothing fails.

use std::time::Duration;

use skewlab_contract::{Action, CHUNK, CnId, Cursor, HistoryFact, MAX_RECORD, Seq, Topic};
use skewlab_node::protocol::history::{Notice, Wish};
use skewlab_node::sim::{Fault, Setup};

use crate::scene::{SECOND, Scene, numbered};

#[test]
fn every_block_has_three_copies_or_one_on_each_cn() {
    for (cns, copies) in [(1, 1), (2, 2), (3, 3), (6, 3)] {
        let mut scene = Scene::new(cns);
        scene.publish(CnId(0), "t", 0..200);
        scene.assert_reads(CnId(cns as u16 - 1), "t", 0..200);
        let files = scene.files();
        assert!(files.len() >= 4 * copies);
        assert!(
            files
                .chunk_by(|a, b| a.0 == b.0)
                .all(|same| same.len() == copies)
        );
    }
}

#[test]
fn an_unused_service_is_silent_and_a_used_one_falls_silent() {
    let mut scene = Scene::new(4);
    scene.run_for(SECOND * 20);
    assert_eq!(scene.messages(), 0);
    scene.publish(CnId(0), "t", 0..100);
    scene.run_for(SECOND);
    let before = scene.messages() - scene.pings();
    scene.run_for(SECOND * 10);
    let pings = scene.pings();
    scene.run_for(SECOND * 20);
    assert!(pings > 0);
    assert_eq!(scene.messages(), before + pings);
}

#[test]
fn a_subscriber_that_came_first_gets_each_record_live() {
    let mut scene = Scene::new(5);
    let client = scene.start(
        CnId(4),
        Wish::Subscribe(Topic::named("t"), Cursor::default()),
    );
    scene.run_for(SECOND * 5);
    for n in 0..100 {
        scene.publish(CnId(n as u16 % 4), "t", n..n + 1);
        let arrived = |sim: &skewlab_node::sim::Sim| sim.notices(client).len() > n as usize;
        assert!(
            scene.run_until(Duration::from_millis(40), arrived),
            "record {n} is late"
        );
        let Some(Notice::Records(records)) = scene.notices(client).last() else {
            panic!("the subscription failed");
        };
        assert!(
            records
                .iter()
                .map(|r| &r.entry.payload)
                .eq(&numbered(n..n + 1))
        );
        scene.wish(CnId(4), client, Wish::More);
    }
}

#[test]
fn a_read_starts_at_any_sequence_number_or_time_though_the_clock_steps_back() {
    let mut scene = Scene::new(3);
    for n in 0..15 {
        scene.publish(CnId(0), "t", n * 10..n * 10 + 10);
        if n == 7 {
            let back = Action::StepClock { by_ns: -30_000_000 };
            let sequencer = scene.sequencer("t");
            scene.apply(Fault::Act(sequencer, back));
        }
    }
    let (all, _) = scene.read_from(CnId(1), "t", Cursor::default());
    assert!(all.is_sorted_by_key(|record| record.time));
    for start in [1, 37, 80, 85, 149] {
        let (seq, time) = (Seq(start as u64), all[start].time);
        let by_seq = Cursor {
            seq,
            ..Cursor::default()
        };
        assert_eq!(scene.read_from(CnId(2), "t", by_seq).0, all[start..]);
        let by_time = Cursor {
            time,
            ..Cursor::default()
        };
        let first = all.partition_point(|record| record.time < time);
        assert_eq!(scene.read_from(CnId(2), "t", by_time).0, all[first..]);
    }
}

#[test]
fn a_subscriber_that_takes_nothing_is_sent_one_message_and_holds_up_no_one() {
    let mut scene = Scene::with(3, |settings| settings.block_size = 1 << 20);
    let client = scene.start(
        CnId(1),
        Wish::Subscribe(Topic::named("t"), Cursor::default()),
    );
    scene.publish(CnId(0), "t", 0..10_000);
    scene.run_for(SECOND * 10);
    let [Notice::Records(records)] = scene.notices(client) else {
        panic!("it got {} notices", scene.notices(client).len());
    };
    assert!(records.len() as u64 * 200 <= CHUNK);
}

#[test]
fn a_record_at_the_limit_is_stored_and_a_larger_one_is_refused() {
    let mut scene = Scene::new(3);
    let [fits, too_large] = [MAX_RECORD, MAX_RECORD + 1].map(|size| {
        let client = scene.start_publishing(CnId(0), "t", vec![vec![7; size].into()]);
        scene.outcome(client)
    });
    assert_eq!(fits, Ok(()));
    assert!(too_large.is_err_and(|error| error.contains("limit of 4194304")));
    let (records, _) = scene.read_from(CnId(1), "t", Cursor::default());
    assert!(matches!(&records[..], [only] if *only.entry.payload == *vec![7; MAX_RECORD]));
}

#[test]
fn lookups_among_64_cns_take_at_most_six_hops_and_are_cached() {
    let mut scene = Scene::of(Setup::uniform(64, 0, Duration::from_millis(1)), |_| {});
    for round in 0..2 {
        for cn in 0..64 {
            let topic = Topic::named(&format!("t{cn}"));
            scene.start(CnId(cn), Wish::Subscribe(topic, Cursor::default()));
        }
        scene.run_for(Duration::from_millis(50));
        let hops: Vec<u16> = (scene.history())
            .filter_map(|(_, fact)| match fact {
                HistoryFact::LookedUp { hops, .. } => Some(*hops),
                _ => None,
            })
            .collect();
        assert_eq!(hops.len(), 64, "in round {round}");
        assert!((3..=6).contains(hops.iter().max().unwrap()));
    }
}
