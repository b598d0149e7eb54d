//! Whether packets keep their order while several cores handle them.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use skewlab::plan::network::{Network, Role};

use crate::flow::Flow;
use crate::rig::*;

crate::cases![
    no_packet_overtakes_on_a_plain_delay,
    no_packet_overtakes_through_a_router_a_switch_and_a_rate,
    no_packet_overtakes_for_an_ordinary_user,
];

/// The sender changes its core between bursts, while earlier packets fall due on the other.
fn assert_keeps_order(rig: &Rig, network: &Network, bursts: usize) {
    const EACH: usize = 40;
    let mut site = rig.build(network);
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core).unwrap());
    let mut flow = Flow::open(&site, A, B);
    for core in cores.cycle().take(bursts) {
        let mut one = CpuSet::new();
        one.set(core).unwrap();
        sched_setaffinity(Pid::from_raw(0), &one).unwrap();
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
    assert!(
        site.lab
            .counters()
            .unwrap()
            .iter()
            .all(|c| c.dropped_host == 0)
    );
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

fn no_packet_overtakes_for_an_ordinary_user(rig: &Rig) {
    crate::as_ordinary_user("no_packet_overtakes_on_a_plain_delay", rig.shaper);
}
