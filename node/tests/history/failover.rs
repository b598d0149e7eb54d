//! Deaths, restarts and partitions.

use std::time::Duration;

use skewlab_contract::{CnId, Cursor, Peer, Seq, Topic};
use skewlab_node::protocol::history::Wish;
use skewlab_node::sim::{Fate, Fault, Target};

use crate::scene::{SECOND, Scene, numbered};

#[test]
fn any_two_of_six_cns_may_die_at_once() {
    for (a, b) in (0..6).flat_map(|a| (0..a).map(move |b| (CnId(a), CnId(b)))) {
        let mut scene = Scene::new(6);
        scene.publish(a, "t", 0..100);
        scene.kill(a);
        scene.kill(b);
        let survivor = scene.any_but(&[a, b]);
        scene.publish(survivor, "t", 100..150);
        scene.assert_reads(survivor, "t", 0..150);
    }
}

#[test]
fn records_in_flight_when_the_sequencer_dies_are_stored_once() {
    for after_ms in (0..60).step_by(3) {
        let mut scene = Scene::new(5);
        scene.publish(CnId(0), "t", 0..10);
        let sequencer = scene.sequencer("t");
        let publisher = scene.any_but(&[sequencer]);
        let client = scene.start_publishing(publisher, "t", numbered(10..120));
        scene.run_for(Duration::from_millis(after_ms));
        scene.kill(sequencer);
        assert_eq!(scene.outcome(client), Ok(()));
        scene.assert_reads(publisher, "t", 0..120);
    }
}

#[test]
fn a_record_on_one_disk_is_neither_acknowledged_nor_served() {
    let mut scene = Scene::new(3);
    scene.publish(CnId(0), "t", 0..1);
    let sequencer = scene.sequencer("t");
    scene.intercept(|flight| match flight.kind() {
        "records" => Fate::Drop,
        _ => Fate::Deliver,
    });
    let client = scene.start_publishing(sequencer, "t", numbered(1..2));
    scene.assert_reads(sequencer, "t", 0..1);
    assert!(scene.notices(client).is_empty());
    scene.intercept(|_| Fate::Deliver);
    assert_eq!(scene.outcome(client), Ok(()));
    scene.assert_reads(sequencer, "t", 0..2);
}

#[test]
fn a_deposed_sequencer_acknowledges_nothing_of_its_own() {
    let mut scene = Scene::new(5);
    scene.publish(CnId(0), "t", 0..10);
    let old = scene.sequencer("t");
    let other = scene.any_but(&[old]);
    scene.apply(Fault::Pause(old.into()));
    scene.publish(other, "t", 10..20);
    // It reaches its replicas, but never hears that the ring has changed.
    scene.intercept(move |flight| match (flight.to, flight.kind()) {
        (to, "adopt") if to == Peer::Cn(old) => Fate::Drop,
        _ => Fate::Deliver,
    });
    let client = scene.start_publishing(old, "t", numbered(20..30));
    scene.apply(Fault::Resume(old.into()));
    scene.run_for(SECOND * 5);
    assert!(scene.notices(client).is_empty());
    scene.intercept(|_| Fate::Deliver);
    assert_eq!(scene.outcome(client), Ok(()));
    scene.assert_reads(other, "t", 0..30);
}

#[test]
fn a_restart_of_every_cn_loses_nothing_and_copies_nothing() {
    let mut scene = Scene::new(6);
    scene.publish(CnId(0), "t", 0..200);
    scene.run_for(SECOND);
    for cn in scene.setup().cns() {
        scene.apply(Fault::Restart(cn.into()));
    }
    scene.assert_reads(CnId(1), "t", 0..200);
    scene.publish(CnId(2), "t", 200..250);
    scene.assert_reads(CnId(3), "t", 0..250);
    assert_eq!(scene.copies_made(), 0);
}

#[test]
fn a_subscriber_whose_block_ends_at_its_cursor_waits_quietly_for_the_next() {
    let mut scene = Scene::new(5);
    scene.publish(CnId(0), "t", 0..10);
    let sequencer = scene.sequencer("t");
    let cn = scene.any_but(&[sequencer]);
    let from = Cursor {
        seq: Seq(10),
        ..Cursor::default()
    };
    let client = scene.start(cn, Wish::Subscribe(Topic::named("t"), from));
    scene.run_for(SECOND);
    scene.kill(sequencer);
    scene.run_for(SECOND * 5);
    let before = scene.messages() - scene.pings();
    scene.run_for(SECOND * 10);
    assert!(scene.messages() - scene.pings() - before <= 5);
    scene.publish(cn, "t", 10..11);
    assert!(scene.run_until(SECOND / 10, |sim| !sim.notices(client).is_empty()));
}

#[test]
fn metadata_and_blocks_outlive_all_their_first_holders() {
    let mut scene = Scene::new(7);
    scene.publish(CnId(0), "t", 0..200);
    let mut dead = Vec::new();
    for _ in 0..3 {
        dead.push(scene.sequencer("t"));
        scene.kill(dead[dead.len() - 1]);
        scene.run_for(SECOND * 10);
    }
    let survivor = scene.any_but(&dead);
    scene.publish(survivor, "t", 200..210);
    scene.assert_reads(survivor, "t", 0..210);
}

#[test]
fn an_outage_of_one_cn_copies_nothing() {
    for cn in (0..6).map(CnId) {
        let mut scene = Scene::new(6);
        let publisher = scene.any_but(&[cn]);
        scene.publish(publisher, "t", 0..200);
        scene.kill(cn);
        scene.publish(publisher, "t", 200..300);
        scene.run_for(SECOND * 10);
        scene.apply(Fault::Recover);
        scene.assert_reads(cn, "t", 0..300);
        assert_eq!(scene.copies_made(), 0);
    }
}

#[test]
fn only_blocks_that_fall_below_two_copies_are_repaired_and_then_to_three() {
    let mut scene = Scene::new(6);
    scene.publish(CnId(0), "t", 0..1000);
    let before = scene.files();
    let dead = scene.holders(before[0].0)[..2].to_vec();
    dead.iter().for_each(|&cn| scene.kill(cn));
    scene.run_for(SECOND * 15);

    let mut repaired = 0;
    for copies in before.chunk_by(|a, b| a.0 == b.0) {
        let left = copies.iter().filter(|copy| !dead.contains(&copy.1)).count();
        let mut now = scene.holders(copies[0].0);
        now.retain(|cn| !dead.contains(cn));
        assert_eq!(now.len(), if left < 2 { 3 } else { left });
        repaired += usize::from(left < 2);
    }
    assert!((1..before.len() / 3).contains(&repaired));
    assert_eq!(scene.copies_made(), 2 * repaired);
}

#[test]
fn a_minority_waits_and_its_records_are_stored_after_the_partition_heals() {
    let mut scene = Scene::new(5);
    scene.publish(CnId(0), "t", 0..10);
    let sequencer = scene.sequencer("t");
    let other = scene.any_but(&[sequencer]);
    scene.apply(Fault::Isolate(vec![Target::from(sequencer)]));
    let client = scene.start_publishing(sequencer, "t", numbered(20..30));
    scene.publish(other, "t", 10..20);
    assert!(scene.notices(client).is_empty());
    scene.apply(Fault::Heal);
    assert_eq!(scene.outcome(client), Ok(()));
    scene.assert_reads(sequencer, "t", 0..30);
}
