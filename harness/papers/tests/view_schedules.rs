//! Random fault schedules in virtual time, judged by the same checker as real trials.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rand::RngExt;
use skewlab_contract::{Action, ElectionRule, Fact, Granularity, Peer, TrueTime};
use skewlab_experiment::results::rows::TrialId;
use skewlab_node::protocol::views;
use skewlab_node::sim::schedule::{Dice, for_each_seed};
use skewlab_node::sim::{Entry, Fault, Sim};
use skewlab_papers::cluster::Clock;
use skewlab_papers::cluster::rows::Outcome;
use skewlab_papers::views::check::{History, check};
use skewlab_papers::views::driver::{Request, RequestLog, Setup};
use skewlab_papers::views::model::Paths;
use skewlab_papers::views::rows::RequestRow;
use skewlab_papers::views::transfer::Path;

const REQUESTS: usize = 30;

/// Plays a seed's schedule up to the recovery from its faults.
fn play(seed: u64, election: ElectionRule) -> Sim {
    let mut dice = Dice::new(seed);
    let cns = [1, 2, 3, 3, 3, 3, 4, 5, 5, 7][dice.0.random_range(0..10)];
    let mut sim = Sim::new(dice.setup(cns, 3).election(election));
    // Faults may strike before the first election too.
    sim.apply(Fault::Recover);
    let t2 = sim.setup().timers().t2;
    let span = t2 * 7;
    dice.plan_faults(&mut sim, span, 8);
    dice.plan_flaps(&mut sim, span, 20);
    let mut at = Duration::ZERO;
    for _ in 0..REQUESTS {
        // Often close behind the one before, so that rounds are shared.
        at = if dice.0.random() {
            dice.span(span)
        } else {
            span.min(at + dice.span(t2 / 10))
        };
        let granularity = if dice.0.random() {
            Granularity::Device
        } else {
            Granularity::Protocol
        };
        let request = Action::Request {
            ticket: sim.next_ticket(),
            granularity,
            fresh: dice.0.random_bool(0.25),
        };
        sim.apply_after(at, Fault::Act(dice.cn(sim.setup()), request));
    }
    sim.run_for(span);
    sim
}

fn history(sim: &Sim) -> (History, Vec<RequestRow>) {
    let (cluster, config) = (sim.setup().cluster(), &sim.setup().configs[0]);
    let setup = Setup {
        trial: TrialId(1),
        clock: Clock { start: TrueTime(0) },
        algorithm: config.views.algorithm,
        election: config.election,
        cns: cluster.cns.iter().map(|cn| cn.name.clone()).collect(),
        routers: cluster
            .routers
            .iter()
            .map(|router| router.name.clone())
            .collect(),
        neighbours: HashMap::new(),
    };
    let paths = cluster.cns.iter().map(|cn| {
        cn.delays
            .iter()
            .map(|&delay| Some(Path::with_delay(delay)))
            .collect()
    });
    let mut log = RequestLog::new(setup, Paths(paths.collect()));
    for entry in sim.log() {
        match *entry {
            Entry::Record(from, ref record) => log.record(from, record),
            Entry::Acted {
                at,
                cn,
                action:
                    Action::Request {
                        ticket,
                        granularity,
                        fresh,
                    },
            } => {
                log.issued(Request {
                    requester: cn,
                    ticket,
                    issued: at,
                    granularity,
                    fresh,
                });
            }
            Entry::Killed {
                at,
                peer: Peer::Cn(cn),
            } => log.killed(at, cn),
            Entry::Carrier {
                at,
                router,
                interface,
                up,
            } => log.carrier_changed(at, router, interface, up),
            _ => {}
        }
    }
    let mut requests = Vec::new();
    let keep = |row| {
        requests.push(row);
        Ok(())
    };
    (log.close(sim.now(), keep).unwrap().history, requests)
}

/// Once the faults are over there is one PCN, and every CN is shown the network as it now is.
fn assert_recovery(sim: &mut Sim) {
    // Delayed messages arrive for two more T2, and each can cost an election.
    sim.run_for(sim.setup().timers().t2 * 6);
    assert_eq!(sim.pcns().len(), 1);
    let mut really_down = BTreeSet::new();
    for entry in sim.log() {
        match *entry {
            Entry::Carrier {
                interface,
                up: true,
                ..
            } => really_down.remove(&interface),
            Entry::Carrier {
                interface,
                up: false,
                ..
            } => really_down.insert(interface),
            _ => continue,
        };
    }
    let tickets: Vec<_> = sim
        .setup()
        .cns()
        .map(|cn| sim.request(cn, Granularity::Device, false))
        .collect();
    for ticket in tickets {
        let views::Outcome::View(delivery) = sim.await_outcome(ticket) else {
            panic!("no view came after the faults had ended");
        };
        let routers = delivery.view.summary();
        assert!(routers.iter().all(|router| router.reachable), "{routers:?}");
        let shown_down: BTreeSet<u32> =
            routers.into_iter().flat_map(|router| router.down).collect();
        assert_eq!(shown_down, really_down);
    }
}

/// Each request ends exactly once, unless its CN was dead or died with it.
fn assert_requests_end(sim: &mut Sim) {
    let open = |sim: &Sim| {
        let (mut open, mut dead) = (BTreeSet::new(), BTreeSet::new());
        for entry in sim.log() {
            match entry {
                &Entry::Acted {
                    cn,
                    action: Action::Request { ticket, .. },
                    ..
                } if !dead.contains(&Peer::Cn(cn)) => {
                    open.insert((Peer::Cn(cn), ticket));
                }
                Entry::Killed { peer, .. } => {
                    dead.insert(*peer);
                    open.retain(|(asker, _)| asker != peer);
                }
                Entry::Record(from, record) => {
                    dead.remove(from);
                    if let Fact::Answered { ticket, .. } = record.fact {
                        assert!(
                            sim.outcome(ticket).is_some_and(|(at, _)| *at == record.at),
                            "{ticket:?} ended twice"
                        );
                        open.remove(&(*from, ticket));
                    }
                }
                _ => {}
            }
        }
        open
    };
    if !open(sim).is_empty() {
        sim.run_for(sim.setup().timers().qt);
        assert_eq!(open(sim), BTreeSet::new());
    }
}

#[test]
fn random_faults_violate_nothing_and_views_resume_after_them() {
    let (schedules, served, failovers) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    for_each_seed(2000, |seed| {
        let mut sim = play(seed, ElectionRule::Safe);
        assert_recovery(&mut sim);
        assert_requests_end(&mut sim);
        let (history, requests) = history(&sim);
        if let Some(violation) = check(&history).first() {
            panic!("{violation}");
        }
        let views = requests
            .iter()
            .filter(|request| request.outcome == Outcome::Ok);
        for request in views.clone() {
            assert!(
                request.latency_ms.map(|ms| ms + 0.002) >= request.floor_ms,
                "below its floor: {request:?}"
            );
        }
        schedules.fetch_add(1, Relaxed);
        served.fetch_add(views.count() as u64, Relaxed);
        failovers.fetch_add(history.leases.len().saturating_sub(1) as u64, Relaxed);
    });
    let (schedules, served, failovers) = (
        schedules.into_inner(),
        served.into_inner(),
        failovers.into_inner(),
    );
    println!("{schedules} schedules, {served} views, {failovers} changes of PCN");
    // A checker that saw few views, or no failover, would have had nothing to reject.
    assert!(schedules < 100 || (served > schedules * 15 && failovers > schedules / 4));
}

#[test]
fn the_same_schedules_catch_the_published_election() {
    let violated: BTreeSet<&str> = (0..100)
        .flat_map(|seed| check(&history(&play(seed, ElectionRule::AsPublished)).0))
        .map(|violation| violation.property)
        .collect();
    assert!(
        violated.is_superset(&["C2", "C3", "C5"].into()),
        "{violated:?}"
    );
}

#[test]
fn a_seed_replays_exactly() {
    let log = |seed| format!("{:?}", play(seed, ElectionRule::Safe).log());
    assert_eq!(log(7), log(7));
    assert_ne!(log(7), log(8));
}
