//! The delay rule goes by what the CNs measure, and the load rule pays nothing for that.

use skewlab_contract::{Class, CnId, Fact, Peer, RscnRule, TrueTime};
use skewlab_node::sim::{Fate, Fault, Sim, Target};

use crate::scene::*;

/// The plan has 40 ms between all. In truth there are 10 ms, and 5 ms to `near`.
fn with_near(near: CnId) -> Sim {
    let mut sim = Sim::new(cluster(4, 40).configure(|config| config.views.rscn = RscnRule::Delay));
    for (a, b) in [(A, B), (A, C), (A, D), (B, C), (B, D), (C, D)] {
        let delay = if a == near || b == near { 5 } else { 10 };
        sim.apply(Fault::SetDelay(a, b, ms(delay)));
    }
    sim.apply(Fault::Recover);
    assert!(sim.run_until(ms(10_000), Sim::is_ready));
    assert_eq!(sim.pcn(), Some(A));
    sim
}

#[test]
fn the_first_rscn_is_chosen_by_the_true_delays_and_not_the_planned() {
    for near in [B, C, D] {
        assert_eq!(rscn(&view(&mut with_near(near), A)), near);
    }
}

#[test]
fn the_rscn_follows_a_change_on_a_path_that_the_pcn_is_no_end_of() {
    let mut sim = with_near(C);
    sim.apply(Fault::SetDelay(C, D, ms(40)));
    sim.run_for(ms(5000));
    assert_eq!(rscn(&view(&mut sim, A)), B);
    sim.apply(Fault::SetDelay(C, D, ms(5)));
    sim.run_for(ms(2500));
    assert_eq!(rscn(&view(&mut sim, A)), C);
}

#[test]
fn neither_a_queue_that_passes_nor_a_long_stall_moves_the_rscn() {
    for (held_ms, lasts_ms) in [(200, 1500), (6000, 6000)] {
        let mut sim = with_near(C);
        sim.run_for(ms(3000));
        let end = sim.now() + ms(lasts_ms);
        let mut chosen = Vec::new();
        while sim.now() < end + ms(5000) {
            let held = ms(held_ms).min(end.max(sim.now()) - sim.now());
            always(&mut sim, Fate::Delay(held), |flight| {
                flight.kind() == "pong" && [flight.from, flight.to].contains(&Peer::Cn(C))
            });
            chosen.push(rscn(&view(&mut sim, A)));
        }
        assert!(chosen.iter().all(|&rscn| rscn == C), "{chosen:?}");
    }
}

#[test]
fn a_cn_is_not_ready_until_it_has_measured() {
    let mut sim = Sim::new(cluster(3, 5).configure(|config| config.views.rscn = RscnRule::Delay));
    always(&mut sim, Fate::Drop, |flight| flight.kind() == "pong");
    sim.apply(Fault::Recover);
    sim.run_for(ms(5000));
    assert!(sim.pcn().is_some());
    assert!(
        [A, B, C]
            .iter()
            .all(|&cn| !sim.node(cn).unwrap().is_ready())
    );
    sim.intercept(|_| Fate::Deliver);
    assert!(sim.run_until(ms(3000), Sim::is_ready));
}

#[test]
fn the_delay_rule_costs_a_ping_a_second_on_each_path_among_the_elections_messages() {
    let mut sim = with_near(B);
    sim.run_for(ms(1000));
    let since = sim.now();
    sim.run_for(ms(10_000) - std::time::Duration::from_nanos(1));
    let messages = sent(&sim, Class::Election, since);
    let pings = messages.iter().filter(|sent| sent.kind == "ping").count();
    assert_eq!(pings, 10 * 4 * 3);
}

#[test]
fn under_the_load_rule_nobody_pings_though_views_are_archived_and_the_pcn_restarts() {
    let mut sim = Sim::ready(cluster(5, 10));
    for _ in 0..2 {
        view(&mut sim, C);
        sim.run_for(ms(3000));
        sim.apply(Fault::Restart(Target::Pcn));
        sim.run_for(ms(5000));
    }
    let archiving = sent(&sim, Class::History, TrueTime(0));
    assert!(archiving.iter().any(|sent| sent.kind == "records"));
    let is_ping = |fact: &Fact| matches!(fact, Fact::Sent { kind, .. } if kind == "ping");
    assert!(!sim.facts().any(|(.., fact)| is_ping(fact)));
}
