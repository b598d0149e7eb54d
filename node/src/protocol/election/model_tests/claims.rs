//! What must hold in every state, and what some state must show for that to mean anything.

use stateright::{Model, Property};

use super::world::World;

const ONE_PCN: &str = "an epoch has at most one PCN";
pub const ONE_LEASE: &str = "leases do not overlap";

/// A state that a search must reach, or its bound is too tight to test the rule in question.
#[derive(Clone, Copy)]
pub enum Sight {
    Failover,
    FailoverAfterVoterRestart,
    FailoverPastPausedPcn,
    RivalsAndRestart,
    Renewal,
    Reordering,
}

/// The two halves of C5, and `sights`.
pub fn properties<M: Model<State = World>>(sights: &[Sight]) -> Vec<Property<M>> {
    let mut properties = vec![
        Property::always(ONE_PCN, |_, world| one_pcn(world)),
        Property::always(ONE_LEASE, |_, world| one_lease(world)),
    ];
    properties.extend(sights.iter().map(|sight| sight.property()));
    properties
}

impl Sight {
    fn property<M: Model<State = World>>(self) -> Property<M> {
        match self {
            Self::Failover => Property::sometimes("another CN wins a later epoch", |_, world| {
                failed_over(world)
            }),
            Self::FailoverAfterVoterRestart => Property::sometimes(
                "a voter restarts while a lease rests on it, and there is a failover",
                |_, world: &World| world.restarted_under_lease && failed_over(world),
            ),
            Self::FailoverPastPausedPcn => Property::sometimes(
                "a PCN is elected while the last is paused in office",
                |_, world: &World| several(world.hosts.map(|host| host.standing().serving)),
            ),
            Self::RivalsAndRestart => Property::sometimes(
                "two CNs ask for one epoch, and the voter who settles it restarts",
                |_, world: &World| world.restarted_under_lease && has_rivals(world),
            ),
            Self::Renewal => Property::sometimes("a lease is renewed", |_, world: &World| {
                world.hosts.iter().any(|host| host.renewed)
            }),
            Self::Reordering => Property::sometimes(
                "two messages are on one link, and either may arrive first",
                |_, world: &World| {
                    let mut links = world.letters().map(|it| (it.from, it.to));
                    links.next().is_some_and(|a| links.any(|b| a == b))
                },
            ),
        }
    }
}

pub fn one_pcn(world: &World) -> bool {
    let [a, b, c] = reigns(world);
    (a & b) | (a & c) | (b & c) == 0
}

pub fn one_lease(world: &World) -> bool {
    !several(world.hosts.map(|host| host.holds_lease(world.now)))
}

fn several([a, b, c]: [bool; 3]) -> bool {
    u8::from(a) + u8::from(b) + u8::from(c) > 1
}

/// The published election has no epochs, and gives every reign the number 0.
fn reigns(world: &World) -> [u32; 3] {
    let [a, b, c] = &world.hosts;
    [a.reigns & !1, b.reigns & !1, c.reigns & !1]
}

fn failed_over(world: &World) -> bool {
    let [a, b, c] = reigns(world);
    several([a != 0, b != 0, c != 0])
}

fn has_rivals(world: &World) -> bool {
    let stored = world.hosts.map(|host| host.stored);
    let chose_itself = |cn: usize| stored[cn].voted_for.is_some_and(|it| it.index() == cn);
    stored.iter().all(|it| it.epoch == stored[0].epoch) && several([0, 1, 2].map(chose_itself))
}
