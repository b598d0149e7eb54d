//! Checks C5 in every run of three CNs within a bound, with `stateright`.
//!
//! The CNs are the real [`Election`](super::Election). The model supplies only their clocks, disks,
//! random waits and network. `SKEWLAB_BOUND=large` chooses the larger bounds.

mod bounds;
mod claims;
mod cluster;
mod host;
mod memo;
mod story;
mod ticks;
mod world;

use skewlab_contract::ElectionRule;
use stateright::{Checker, Expectation, HasDiscoveries, Model};

use self::bounds::Bound;
use self::claims::ONE_LEASE;
use self::cluster::Cluster;

/// Depth first, because a frontier of the large bounds would not fit in memory.
fn assert_c5(bound: Bound) {
    let search = Cluster::new(ElectionRule::Safe, bound)
        .checker()
        .finish_when(HasDiscoveries::AnyFailures)
        .spawn_dfs()
        .join();
    println!(
        "{} states, {} steps, depth {}",
        search.unique_state_count(),
        search.state_count(),
        search.max_depth()
    );
    // Those that must always hold come first, since a violation ends the search.
    for property in search.model().properties() {
        let claim = property.name;
        match (property.expectation, search.discovery(claim)) {
            (Expectation::Always, Some(path)) => {
                panic!("it is false that {claim}:\n{}", story::tell(path))
            }
            (Expectation::Sometimes, None) => panic!("the bound has no run in which {claim}"),
            _ => {}
        }
    }
}

#[test]
fn c5_holds_through_a_failover_with_a_restart() {
    assert_c5(bounds::failover());
}

#[test]
fn c5_holds_when_polls_renew_the_lease() {
    assert_c5(bounds::renewal());
}

#[test]
fn c5_holds_when_two_cns_ask_for_one_epoch() {
    assert_c5(bounds::rivals());
}

#[test]
fn c5_holds_when_messages_overtake_each_other() {
    assert_c5(bounds::reordering());
}

#[test]
fn as_published_two_cns_serve_at_once() {
    // Breadth first, for a short counterexample.
    let search = Cluster::new(ElectionRule::AsPublished, bounds::failover())
        .checker()
        .finish_when(HasDiscoveries::AnyFailures)
        .spawn_bfs()
        .join();
    println!("{}", story::tell(search.assert_any_discovery(ONE_LEASE)));
}
