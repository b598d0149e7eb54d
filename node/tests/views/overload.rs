//! More requests than can be answered. Work takes no time here, so a slow link stands in for a busy CN.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use skewlab_contract::Algorithm::{Push, Scm, Scvca};
use skewlab_contract::{Peer, Ticket, TrueTime};
use skewlab_node::protocol::views::Outcome;
use skewlab_node::sim::{Fate, Fault, Sim, Target};

use crate::scene::*;

/// B asks once in each `interval`.
fn offer(
    sim: &mut Sim,
    clock: &Cell<TrueTime>,
    interval: Duration,
    count: usize,
) -> Vec<(TrueTime, Ticket)> {
    let mut ask_and_wait = || {
        clock.set(sim.now());
        let asked = (sim.now(), ask(sim, B));
        sim.run_for(interval);
        asked
    };
    (0..count).map(|_| ask_and_wait()).collect()
}

#[test]
fn at_four_times_the_capacity_the_excess_is_refused_at_once_and_the_rest_is_served() {
    for algorithm in [Scvca, Scm, Push] {
        let mut sim = Sim::ready(cluster(2, 5).algorithm(algorithm));
        let (clock, mut free) = (Rc::new(Cell::new(sim.now())), sim.now());
        let now = Rc::clone(&clock);
        // Room for 250 answers a second.
        sim.intercept(move |flight| match flight.kind() {
            "reply" | "part" if flight.to == Peer::Cn(B) => {
                free = free.max(now.get()) + ms(4);
                Fate::Delay(free - now.get())
            }
            _ => Fate::Deliver,
        });
        offer(&mut sim, &clock, ms(1), 10_000);
        let flood = offer(&mut sim, &clock, ms(1), 4000);
        let after = offer(&mut sim, &clock, ms(100), 30);

        let mut served = 0;
        for (asked, ticket) in flood {
            match sim.outcome(ticket) {
                Some((_, Outcome::View(_))) => served += 1,
                Some((at, Outcome::Failed(why))) => {
                    assert!(*at == asked && why.starts_with("overloaded"))
                }
                other => panic!("{algorithm:?}: {other:?}"),
            }
        }
        assert!((900..=1200).contains(&served), "{algorithm:?}: {served}");
        for &(asked, ticket) in &after[15..] {
            let is_prompt =
                matches!(sim.outcome(ticket), Some((at, Outcome::View(_))) if *at - asked < ms(50));
            assert!(is_prompt, "{algorithm:?}: {:?}", sim.outcome(ticket));
        }
        assert_eq!(sim.pcn(), Some(A));
    }
}

#[test]
fn requests_that_wait_out_a_failover_are_not_shed() {
    let mut sim = Sim::ready(cluster(3, 5));
    sim.apply(Fault::Kill(Target::Pcn));
    let clock = Cell::new(sim.now());
    let asked = offer(&mut sim, &clock, ms(1), 3000);
    let waited =
        |sim: &Sim, &(at, ticket): &(TrueTime, Ticket)| sim.outcome(ticket).unwrap().0 - at;
    for (_, ticket) in &asked {
        delivered(&mut sim, *ticket);
    }
    assert!(waited(&sim, &asked[0]) > ms(800));
}
