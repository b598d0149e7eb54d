//! The same traffic through netem and through builtin gives the same distributions.

use skewlab_lab::Shaper;
use skewlab_net::queue::Discipline;
use skewlab_net::shape::{Buffer, Distribution, Loss, Shape};
use skewlab_net::units::Share;

use crate::flow::Flow;
use crate::queues::{APART, markable, queued, with_ecn};
use crate::rig::*;

skewlab_suite::cases![
    jitter_gives_the_same_delays needs [ExactClock],
    jitter_that_keeps_order_under_load_gives_the_same_delays needs [ExactClock],
    a_full_buffer_behind_loss_gives_the_same_delays_and_drops needs [ExactClock],
    bursty_loss_with_reordering_gives_the_same_shares needs [ExactClock],
    codel_gives_the_same_delays_drops_and_marks needs [ExactClock],
    fq_codel_gives_each_flow_the_same_share needs [ExactClock],
];

const PACKETS: usize = 2_000;

/// Sends the same traffic through each shaper, and compares the delays and the counters.
fn compare(shape: Shape, gap_ms: f64, tolerance: f64) {
    let [(ours, our_counters), (theirs, their_counters)] =
        [Shaper::Builtin, Shaper::Netem].map(|shaper| {
            let mut site = Rig::new(shaper).pair(shape);
            let flow = Flow::over_pair(&mut site, PACKETS, 236, gap_ms);
            (flow.delays(), site.counters(THERE))
        });
    for (ours, theirs) in [
        (our_counters.packets, their_counters.packets),
        (our_counters.dropped_loss, their_counters.dropped_loss),
        (our_counters.dropped_queue, their_counters.dropped_queue),
    ] {
        assert_within(ours.abs_diff(theirs) as f64 / PACKETS as f64, ..tolerance);
    }
    // Kolmogorov and Smirnov's distance, with room for each shaper's own few microseconds.
    let mut slack = if has_exact_clock() { 0.06 } else { 1.0 };
    if our_counters.dropped_queue > 0 {
        // A buffer is exact to one packet.
        slack += shape.time_to_send(250).as_secs_f64() * 1e3;
    }
    let below = |values: &[f64], limit: f64| {
        values.iter().filter(|&&value| value <= limit).count() as f64 / values.len() as f64
    };
    for (one, other) in [(&ours, &theirs), (&theirs, &ours)] {
        for delay in (0..=50).map(|step| quantile(one, f64::from(step) / 50.0)) {
            assert_within(below(one, delay) - below(other, delay + slack), ..tolerance);
        }
    }
}

fn jitter_gives_the_same_delays(_: &Rig) {
    for distribution in [
        Distribution::Uniform,
        Distribution::Normal,
        Distribution::Pareto,
    ] {
        let shape = Shape {
            jitter: ms(5.0),
            distribution,
            keep_order: false,
            ..delayed(25.0)
        };
        compare(shape, 0.5, 0.07);
    }
}

fn jitter_that_keeps_order_under_load_gives_the_same_delays(_: &Rig) {
    // Neighbours share their delays here, so the sample is worth less.
    compare(
        Shape {
            jitter: ms(5.0),
            ..limited(20.0, 10.0)
        },
        1.0,
        0.1,
    );
}

fn a_full_buffer_behind_loss_gives_the_same_delays_and_drops(_: &Rig) {
    let (loss, buffer) = (Loss::Independent(Share(0.1)), Some(Buffer::Time(ms(50.0))));
    compare(
        Shape {
            loss,
            buffer,
            ..limited(10.0, 1.0)
        },
        0.73,
        0.1,
    );
}

fn bursty_loss_with_reordering_gives_the_same_shares(_: &Rig) {
    let [to_bad, to_good, in_bad, in_good] = [0.2, 0.5, 0.7, 0.05].map(Share);
    let loss = Loss::Bursty {
        to_bad,
        to_good,
        in_bad,
        in_good,
    };
    compare(
        Shape {
            loss,
            reorder: Share(0.3),
            ..delayed(10.0)
        },
        0.5,
        0.08,
    );
}

fn codel_gives_the_same_delays_drops_and_marks(rig: &Rig) {
    let codel = queued(Discipline::Codel, 5.0, 1_000.0);
    for shape in [codel, with_ecn(codel)] {
        let [ours, theirs] = [Shaper::Builtin, Shaper::Netem].map(|shaper| {
            let mut site = Rig::new(shaper).pair(shape);
            let mut flow = markable(&site);
            // A tenth above the rate, at which a frame takes 2 ms.
            flow.send(1_000, 1_236, 1.8);
            flow.settle(&mut site);
            (flow.delays(), site.counters(THERE))
        });
        eprintln!("{:?}\n{:?}", ours.1, theirs.1);
        for (ours, theirs) in [
            (ours.1.dropped_queue, theirs.1.dropped_queue),
            (ours.1.marked, theirs.1.marked),
        ] {
            assert_eq!(ours == 0, theirs == 0);
            rig.assert_if_exact(ours.abs_diff(theirs) as f64, ..=0.1 * theirs as f64);
        }
        for share in [0.1, 0.5, 0.9] {
            let apart = quantile(&ours.0, share) - quantile(&theirs.0, share);
            // The kernel's bucket holds a frame or two where CoDel does not see them.
            rig.assert_if_exact(apart.abs(), ..4.5);
        }
    }
}

fn fq_codel_gives_each_flow_the_same_share(rig: &Rig) {
    let mut shape = queued(Discipline::FqCodel, 4.0, 300.0);
    shape.queue.flows = APART;
    let [ours, theirs] = [Shaper::Builtin, Shaper::Netem].map(|shaper| {
        let mut site = Rig::new(shaper).pair(shape);
        // Two that would each fill the link, of unlike packets, and a sparse one.
        let mut flows = [(4, 1_500), (12, 500), (1, 100)].map(|it| (Flow::open(&site, A, B), it));
        for _ in 0..100 {
            for (flow, (count, length)) in &mut flows {
                flow.send(*count, *length, 0.0);
                flow.collect();
            }
            std::thread::sleep(ms(10.0));
        }
        let done = |it: skewlab_lab::Counters| it.packets + it.dropped_queue == 1_700;
        eventually(|| done(site.counters(THERE)));
        std::thread::sleep(ms(20.0));
        flows.map(|(mut flow, _)| (flow.collect() as f64, quantile(&flow.delays(), 0.5)))
    });
    eprintln!("{ours:?}\n{theirs:?}");
    for (ours, theirs) in ours.into_iter().zip(theirs) {
        rig.assert_if_exact(ours.0 / theirs.0, 0.9..1.1);
        rig.assert_if_exact((ours.1 - theirs.1).abs(), ..6.5 + 0.15 * theirs.1);
    }
    assert_eq!((ours[2].0, theirs[2].0), (100.0, 100.0));
}
