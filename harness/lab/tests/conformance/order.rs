//! Whether packets keep their order while several cores handle them.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::socket::{setsockopt, sockopt};
use nix::unistd::Pid;
use skewlab_net::network::{Network, Role};

use crate::flow::Flow;
use crate::rig::*;

skewlab_suite::cases![
    no_packet_overtakes_on_a_plain_delay needs [SeveralCores],
    no_packet_overtakes_through_a_router_a_switch_and_a_rate needs [SeveralCores],
    no_packet_overtakes_while_the_shaper_is_behind needs [SeveralCores],
    no_change_overtakes_what_was_sent_before_it needs [SeveralCores],
    a_flood_is_delivered_or_counted_as_dropped_by_the_machine,
    no_packet_overtakes_or_vanishes_for_an_ordinary_user needs [Program("ip"), SeveralCores, Linux("5.17")],
];

/// Moves the calling thread to its next core at every step.
fn from_core_to_core() -> impl Iterator<Item = ()> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cores = (0..CpuSet::count()).filter(move |&core| allowed.is_set(core).unwrap());
    cores.cycle().map(|core| {
        let mut one = CpuSet::new();
        one.set(core).unwrap();
        sched_setaffinity(Pid::from_raw(0), &one).unwrap();
    })
}

/// The sender changes its core between bursts, while earlier packets fall due on the other.
fn assert_keeps_order(rig: &Rig, network: &Network, bursts: usize) {
    const EACH: usize = 40;
    let site = rig.build(network);
    let mut flow = Flow::open(&site, A, B);
    for () in from_core_to_core().take(bursts) {
        flow.send(EACH, 100, 0.0);
        // So few are under way that even a stock socket's buffer holds them.
        flow.await_arrivals(flow.sent().saturating_sub(3 * EACH));
    }
    flow.await_arrivals(bursts * EACH);
    let overtaken = flow
        .numbers()
        .windows(2)
        .filter(|pair| pair[0] > pair[1])
        .count();
    assert_eq!(overtaken, 0);
    site.assert_machine_dropped_nothing();
}

fn no_packet_overtakes_on_a_plain_delay(rig: &Rig) {
    assert_keeps_order(rig, &pair(delayed(2.0)), 200);
}

fn no_packet_overtakes_through_a_router_a_switch_and_a_rate(rig: &Rig) {
    let roles = [Role::Host, Role::Host, Role::Router, Role::Switch];
    let mut network = network(&roles, &[(0, 2, 1.0), (2, 3, 1.0), (3, 1, 1.0)]);
    network.links[1].shapes[0] = limited(1.0, 100.0);
    assert_keeps_order(rig, &network, 100);
}

/// That is when the builtin shaper sends from two threads.
fn no_packet_overtakes_while_the_shaper_is_behind(rig: &Rig) {
    let roles = [[Role::Host; 2].as_slice(), &[Role::Router; 3]].concat();
    let site = rig.build(&network(
        &roles,
        &[(0, 2, 1.0), (2, 3, 1.0), (3, 4, 1.0), (4, 1, 1.0)],
    ));
    let mut flow = Flow::open(&site, A, B);
    while flow.sent() < 3_000 {
        flow.send(20, 100, 0.0);
        // So few are under way that even a stock socket's buffer holds them.
        flow.await_arrivals(flow.sent().saturating_sub(200));
    }
    flow.await_arrivals(3_000);
    assert_eq!(flow.numbers(), Vec::from_iter(0..3_000));
}

/// The kernel splits the batches, and so hands packets to the link sooner than it takes them.
fn no_change_overtakes_what_was_sent_before_it(rig: &Rig) {
    let site = rig.pair(unbatched(1.0));
    let (mut flow, mut expected) = (Flow::open(&site, A, B), Vec::new());
    let send = |flow: &mut Flow| (0..2).for_each(|_| flow.send_batch(&[100; 60]));
    for () in from_core_to_core().take(60) {
        expected.extend(flow.sent()..flow.sent() + 120);
        send(&mut flow);
        site.block([(A, B)]);
        send(&mut flow);
        site.hit(Cut, THERE.link).unwrap();
        site.lab.heal().unwrap();
        send(&mut flow);
        site.hit(Restore, THERE.link).unwrap();
        site.block([(A, B)]);
        send(&mut flow);
        site.lab.heal().unwrap();
        flow.await_arrivals(expected.len());
    }
    assert!(flow.numbers() == expected);
}

fn a_flood_is_delivered_or_counted_as_dropped_by_the_machine(rig: &Rig) {
    let roles = [Role::Host, Role::Host, Role::Router];
    let mut network = network(&roles, &[(0, 2, 50.0), (2, 1, 1.0)]);
    network.links[0].shapes[0] = unbatched(50.0);
    network.links[1].shapes[0] = limited(1.0, 10_000.0);
    let site = rig.build(&network);
    let flow = Flow::open(&site, A, B);
    setsockopt(&flow.sender, sockopt::UdpGsoSegment, &8).unwrap();
    for _ in 0..200 {
        flow.sender.send(&[0; 8 * 50]).unwrap();
    }
    eventually(|| {
        let [first, _, second, _] = site.lab.counters().unwrap()[..] else {
            unreachable!("there are two links");
        };
        second.packets + first.dropped_host + second.dropped_host == 10_000
    });
}

/// Before Linux 6.3, order is kept by other means without root.
fn no_packet_overtakes_or_vanishes_for_an_ordinary_user(rig: &Rig) {
    for case in [
        "no_packet_overtakes_on_a_plain_delay",
        "no_packet_overtakes_through_a_router_a_switch_and_a_rate",
        "a_flood_is_delivered_or_counted_as_dropped_by_the_machine",
        "what_a_bounced_interface_misses_is_lost_and_not_the_machines_doing",
    ] {
        crate::as_ordinary_user(case, rig.shaper);
    }
}
