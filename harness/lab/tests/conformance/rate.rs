//! The rate, its buffer, and the MTU.

use nix::errno::Errno;
use skewlab_net::network::{Direction, LinkId, Role};
use skewlab_net::shape::{Buffer, Shape};
use skewlab_net::units::{Rate, Size};

use crate::flow::Flow;
use crate::rig::*;

skewlab_suite::cases![
    case_03_the_buffer_takes_a_burst_and_bounds_the_delay needs [ExactClock, Patience],
    case_14_the_rate_counts_the_ip_length_plus_14 needs [ExactClock],
    a_rate_can_be_added_and_lifted_under_traffic needs [ExactClock],
    packets_that_wait_go_at_a_new_rate needs [ExactClock],
    each_direction_has_its_own_mtu_which_can_change,
];

fn case_03_the_buffer_takes_a_burst_and_bounds_the_delay(rig: &Rig) {
    let shape = Shape {
        buffer: Some(Buffer::Time(ms(50.0))),
        ..limited(10.0, 1.0)
    };
    assert_eq!(
        Flow::over_pair(&mut rig.pair(shape), 20, 100, 0.0)
            .arrivals
            .len(),
        20
    );

    // A frame of 250 bytes takes 2 ms.
    let mut site = rig.pair(shape);
    let flow = Flow::over_pair(&mut site, 2_000, 236, 1.0);
    let counters = site.counters(THERE);
    assert_eq!(counters.dropped_queue, 2_000 - flow.arrivals.len() as u64);
    assert_eq!(counters.dropped_loss, 0);
    assert_within(counters.dropped_queue, 850..);
    rig.assert_if_exact(counters.dropped_queue as f64, 965.0..=985.0);
    rig.assert_if_exact(quantile(&flow.delays(), 0.5), 57.0..=60.5);
    rig.assert_if_exact(quantile(&flow.delays(), 1.0), ..=60.5);
}

fn case_14_the_rate_counts_the_ip_length_plus_14(rig: &Rig) {
    for (ip_length, apart_ms) in [(1_500, 1.2112), (100, 0.0912)] {
        let flow = Flow::over_pair(&mut rig.pair(limited(20.0, 10.0)), 61, ip_length, 0.0);
        let arrivals = &flow.arrivals;
        assert_eq!(arrivals.len(), 61);
        rig.assert_takes(arrivals[0].took_ms, 20.0 + apart_ms, 0.15);
        let since_first_sent = |at: usize| {
            (arrivals[at].at - arrivals[0].at).as_secs_f64() * 1e3 + arrivals[0].took_ms
        };
        rig.assert_takes(since_first_sent(60), 20.0 + 61.0 * apart_ms, 0.15);
        let gaps = arrivals
            .windows(2)
            .map(|pair| (pair[1].at - pair[0].at).as_secs_f64() * 1e3);
        let gap = quantile(&gaps.collect::<Vec<_>>(), 0.5);
        rig.assert_if_exact(gap, apart_ms - 0.001..=apart_ms + 0.001);
    }
}

fn a_rate_can_be_added_and_lifted_under_traffic(rig: &Rig) {
    let mut site = rig.pair(delayed(30.0));
    let mut flow = Flow::open(&site, A, B);
    for rate in [Some(Rate(4_000_000)), None, None] {
        flow.send(40, 986, 5.0);
        site.change(THERE, |shape| shape.rate = rate);
    }
    flow.settle(&mut site);
    assert_eq!(flow.numbers(), Vec::from_iter(0..120));
    for (delays, planned) in flow.delays().chunks(40).zip([30.0, 32.0, 30.0]) {
        rig.assert_takes(quantile(delays, 0.5), planned, 0.2);
    }
}

fn packets_that_wait_go_at_a_new_rate(rig: &Rig) {
    let buffer = Some(Buffer::Bytes(Size(200_000)));
    let mut site = rig.pair(Shape {
        buffer,
        ..limited(1.0, 0.02)
    });
    let mut flow = Flow::open(&site, A, B);
    // At the old rate these would take 40 s.
    flow.send(100, 986, 0.0);
    site.change(THERE, |shape| shape.rate = Some(Rate(8_000_000)));
    flow.await_arrivals(100);
    assert_eq!(flow.numbers(), Vec::from_iter(0..100));
    rig.assert_takes(flow.arrivals[99].took_ms, 99.0, 900.0);
}

fn each_direction_has_its_own_mtu_which_can_change(rig: &Rig) {
    let roles = [Role::Host, Role::Host, Role::Router];
    let mut network = network(&roles, &[(0, 2, 1.0), (2, 1, 1.0)]);
    for link in &mut network.links {
        link.shapes.iter_mut().for_each(|shape| shape.mtu = 9_000);
    }
    network.links[1].shapes[0].mtu = 1_300;
    let mut site = rig.build(&network);
    let narrow = Direction {
        link: LinkId(1),
        side: 0,
    };

    let mut back = Flow::open(&site, B, A);
    back.send(1, 9_000, 0.0);
    back.await_arrivals(1);
    assert_eq!(site.counters(narrow.reverse()).packets, 1);

    // The router refuses the first, and the sender then splits the second.
    let mut there = Flow::open(&site, A, B);
    there.send(1, 1_500, 0.0);
    there.sender.set_read_timeout(Some(ms(10_000.0))).unwrap();
    let refusal = there.sender.recv(&mut [0]).unwrap_err();
    assert_eq!(refusal.raw_os_error(), Some(Errno::EMSGSIZE as i32));
    there.send(1, 1_500, 0.0);
    there.await_arrivals(1);
    assert_eq!(site.counters(narrow).packets, 2);

    site.change(narrow.reverse(), |shape| shape.mtu = 5_000);
    back.send(1, 9_000, 0.0);
    back.await_arrivals(2);
    site.change(narrow.reverse(), |shape| shape.mtu = 12_000);
    back.send(1, 9_000, 0.0);
    back.await_arrivals(3);
    assert_eq!(site.counters(narrow.reverse()).packets, 1 + 2 + 1);
}
