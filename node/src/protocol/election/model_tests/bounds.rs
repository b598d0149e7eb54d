//! Which runs are searched.
//!
//! Losses, delays and pauses are not counted, so a run may have any number. The states multiply
//! with each tick and each message in flight, and no bound that a test can afford has many of both.
//! So there are four, each large enough for one way in which C5 could break.

use super::claims::Sight;
use super::ticks::Tick;

#[derive(Clone, Copy)]
pub struct Bound {
    /// When CNs may act. They all start at tick 0.
    pub ticks: &'static [Tick],
    /// How many messages may be on their way. The network loses any more.
    pub in_flight: usize,
    /// Any one CN may restart, once.
    pub restart: bool,
    /// The highest epoch.
    pub epochs: u64,
    /// By CN. They settle the ranks.
    pub loads: [u64; 3],
    pub sights: &'static [Sight],
}

/// A voter of tick 0 stands at 5, and asks for votes at 6.
pub fn failover() -> Bound {
    let small = Bound {
        ticks: &[0, 5, 6],
        in_flight: 1,
        restart: true,
        epochs: 2,
        loads: [0, 0, 0],
        sights: &[
            Sight::FailoverAfterVoterRestart,
            Sight::FailoverPastPausedPcn,
        ],
    };
    let large = Bound {
        ticks: &[0, 1, 2, 3, 4, 5, 6],
        ..small
    };
    choose(small, large)
}

/// A lease that is renewed at tick 2 still runs at 5. A candidate that hears both others need not
/// wait for T1, so it can win at that tick.
pub fn renewal() -> Bound {
    let small = Bound {
        ticks: &[0, 2, 5],
        in_flight: 2,
        restart: false,
        epochs: 2,
        loads: [2, 1, 0],
        sights: &[Sight::Renewal, Sight::Failover],
    };
    let large = Bound {
        ticks: &[0, 2, 5, 6],
        restart: true,
        ..small
    };
    choose(small, large)
}

/// CNs that have heard nothing stand at 8, and a voter that restarts then may vote again at 12.
pub fn rivals() -> Bound {
    let small = Bound {
        ticks: &[8, 12],
        in_flight: 1,
        restart: true,
        epochs: 1,
        loads: [0, 0, 0],
        sights: &[Sight::RivalsAndRestart],
    };
    let large = Bound {
        ticks: &[8, 9, 12, 13],
        epochs: 2,
        ..small
    };
    choose(small, large)
}

/// A voter that restarts at tick 0 can win at 4, the first at which the lease is over. The large
/// bound has room for a poll of epoch 1 to arrive in epoch 2, and for an election after that.
pub fn reordering() -> Bound {
    let small = Bound {
        ticks: &[0, 4],
        in_flight: 2,
        restart: true,
        epochs: 2,
        loads: [2, 1, 0],
        sights: &[Sight::Reordering, Sight::FailoverAfterVoterRestart],
    };
    let large = Bound {
        ticks: &[0, 5, 10],
        in_flight: 3,
        restart: false,
        epochs: 3,
        loads: [0, 0, 0],
        sights: &[Sight::Reordering, Sight::Failover],
    };
    choose(small, large)
}

fn choose(small: Bound, large: Bound) -> Bound {
    match std::env::var_os("SKEWLAB_BOUND") {
        None => small,
        Some(size) if size == "small" => small,
        Some(size) if size == "large" => large,
        Some(size) => panic!("SKEWLAB_BOUND must be small or large, not {size:?}"),
    }
}
