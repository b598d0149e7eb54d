//! All that can happen next in a [`World`], within a [`Bound`].

use std::sync::Mutex;
use std::time::Duration;

use skewlab_contract::{CnId, ElectionRule};
use stateright::{Model, Property};

use super::bounds::Bound;
use super::claims;
use super::memo::{Effect, Input, Memo};
use super::ticks::timers;
use super::world::{ROOM, World};
use crate::sim::Setup;

#[derive(Clone, Copy, PartialEq)]
pub struct Step {
    /// None if only time passes.
    pub cause: Option<(CnId, Input)>,
    /// Which steps there are is known only by running the election, so each brings its result.
    pub after: World,
}

pub struct Cluster {
    bound: Bound,
    memo: Mutex<Memo>,
}

impl Cluster {
    pub fn new(rule: ElectionRule, bound: Bound) -> Self {
        assert!(bound.in_flight <= ROOM);
        let setup = Setup::uniform(3, 0, Duration::ZERO)
            .election(rule)
            .choose_timers(timers());
        for config in &setup.configs {
            config.validate().expect("settings that a node accepts");
        }
        Self {
            bound,
            memo: Mutex::new(Memo::new(setup.configs, bound.loads)),
        }
    }

    fn may_restart(&self, world: &World) -> bool {
        self.bound.restart && !world.restarted
    }

    /// Neither a timer nor a message forces a step, so any CN may be paused and any message late.
    fn let_time_pass(&self, world: &World) -> Option<Step> {
        let after = world.at(*self.bound.ticks.iter().find(|&&tick| tick > world.now)?);
        Some(Step { cause: None, after })
    }

    /// Adds a step for each choice of the messages that are lost. A loss is settled at the sending:
    /// no CN can tell when it happened.
    fn act(&self, world: &World, cause: (CnId, Input), effect: &Effect, steps: &mut Vec<Step>) {
        let (cn, _) = cause;
        let (host, sent) = effect;
        let before = world.hosts[cn.index()];
        let restarts = host.stored.incarnation > before.stored.incarnation;
        if host.stored.epoch.0 > self.bound.epochs || (restarts && !self.may_restart(world)) {
            return;
        }
        let mut changed = *world;
        changed.hosts[cn.index()] = *host;
        if restarts {
            changed.restarted = true;
            changed.restarted_under_lease = world.lease_rests_on(cn);
        }
        let room = self.bound.in_flight - world.in_flight();
        // A step that changes nothing and is not heard is as good as the loss of its cause.
        let idle = *host == before;
        for kept in u32::from(idle)..1 << sent.len() {
            if kept.count_ones() as usize <= room {
                let mut after = changed;
                for (at, &letter) in sent.iter().enumerate() {
                    if kept >> at & 1 == 1 {
                        after.post(letter);
                    }
                }
                let cause = Some(cause);
                steps.push(Step { cause, after });
            }
        }
    }
}

impl Model for Cluster {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        let hosts = self.memo.lock().unwrap().cold_start();
        vec![World::new(hosts, self.bound.ticks[0])]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        let mut memo = self.memo.lock().unwrap();
        let mut give = |world: &World, cn: CnId, input| {
            for effect in memo.effects(cn, world.hosts[cn.index()], world.now, input) {
                self.act(world, (cn, input), effect, steps);
            }
        };
        for cn in [CnId(0), CnId(1), CnId(2)] {
            give(world, cn, Input::Wake);
            if self.may_restart(world) {
                give(world, cn, Input::Restart);
            }
        }
        for (at, letter) in world.letters().enumerate() {
            give(&world.without_letter(at), letter.to, Input::Take(letter));
        }
        steps.extend(self.let_time_pass(world));
    }

    fn next_state(&self, _: &World, step: Step) -> Option<World> {
        Some(step.after)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        claims::properties(self.bound.sights)
    }
}
