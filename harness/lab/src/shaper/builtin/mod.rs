//! The project's own shaper, for kernels without netem: one thread that takes every frame off the
//! wire, holds it until it is due, and sends it on. A second helps to send while the first is behind.

mod bottleneck;
mod codel;
mod engine;
mod frame;
mod ip;
mod link;
mod meter;
mod outlet;
mod pace;
mod port;
mod queue;
mod split;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow, bail};
use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};
use skewlab_net::network::{Direction, LinkId, Network};
use skewlab_net::shape::Shape;

use super::Shaping;
use super::lateness::Lateness;
use crate::observe::Observer;
use crate::observe::counters::Counters;
use crate::sys::interface::Status;
use crate::sys::moment::Moment;
use crate::sys::netlink::Netlink;
use crate::sys::packet::filter::Filter;
use crate::sys::priority::{Priority, RaisedPriority};
use crate::sys::wire_ends;
use engine::{Engine, Helper};
use outlet::Outlet;
use pace::Pace;
use port::Port;

/// Work for the shaper's thread. It is handed over, because a lock could hold packets up.
type Order = Box<dyn FnOnce(&mut Engine) + Send>;

/// The engine as the thread left it, and why it ended if nobody told it to.
type Remains = (Engine, Option<String>);

pub struct Builtin {
    netlink: Netlink,
    orders: mpsc::Sender<Order>,
    bell: Arc<EventFd>,
    thread: Option<JoinHandle<Result<Remains>>>,
    remains: Option<Remains>,
    is_observed: bool,
}

impl Builtin {
    /// Starts the shaper in the calling thread's namespace. It gets ready in the background.
    pub fn start(network: &Network, seed: u64, tapped: bool) -> Result<Self> {
        let (orders, inbox) = mpsc::channel();
        let bell = Arc::new(EventFd::from_flags(
            EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
        )?);
        let (network, their_bell) = (network.clone(), Arc::clone(&bell));
        let work = move || {
            let port = Port::open(tapped)?;
            let helper = Helper::start(Outlet::of(&port.rings()[1], tapped)?)?;
            let mut engine = Engine::new(&network, seed, port, helper);
            let run = AssertUnwindSafe(|| run(&mut engine, &inbox, &their_bell));
            let failure = match catch_unwind(run) {
                Ok(ended) => ended.err().map(|error| format!("{error:#}")),
                Err(_) => Some("it panicked".into()),
            };
            Ok((engine, failure))
        };
        Ok(Self {
            netlink: Netlink::open()?,
            orders,
            bell,
            thread: Some(
                std::thread::Builder::new()
                    .name("shaper".into())
                    .spawn(work)?,
            ),
            remains: None,
            is_observed: false,
        })
    }

    /// Applies `work` to the engine, also after its thread has ended.
    fn call<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Engine) -> T + Clone + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        let theirs = work.clone();
        self.send(Box::new(move |engine| drop(answer.send(theirs(engine)))));
        match answered.recv() {
            Ok(result) => Ok(result),
            Err(_) => Ok(work(&mut self.remains()?.0)),
        }
    }

    /// Changes what the links do, which a shaper that has died cannot.
    fn direct(&mut self, work: impl FnOnce(&mut Engine) + Clone + Send + 'static) -> Result<()> {
        self.call(work)?;
        match self.death() {
            Some(death) => bail!(death),
            None => Ok(()),
        }
    }

    fn death(&self) -> Option<String> {
        let failure = self.remains.as_ref()?.1.as_ref()?;
        Some(format!("the shaper died: {failure}"))
    }

    fn send(&self, order: Order) {
        if self.orders.send(order).is_ok() {
            self.bell.write(1).ok();
        }
    }

    /// Waits for the thread, which must be about to end.
    fn remains(&mut self) -> Result<&mut Remains> {
        if let Some(thread) = self.thread.take() {
            let ended = thread.join().map_err(|_| anyhow!("the shaper panicked"));
            self.remains = Some(ended??);
        }
        self.remains
            .as_mut()
            .ok_or_else(|| anyhow!("the shaper did not start"))
    }
}

fn run(engine: &mut Engine, inbox: &mpsc::Receiver<Order>, bell: &EventFd) -> Result<()> {
    let (_priority, mut pace) = (RaisedPriority::ask(Priority::Shaper), Pace::new());
    loop {
        let order = inbox.try_recv();
        let mut reached = engine.receive();
        match order {
            Ok(order) => {
                // Frames that came before an order are treated as they would have been before it.
                let heard = Moment::now();
                while reached.is_some_and(|it| it < heard) {
                    engine.deliver()?;
                    reached = engine.receive();
                }
                order(engine);
            }
            Err(mpsc::TryRecvError::Disconnected) => return Ok(()),
            Err(mpsc::TryRecvError::Empty) => {
                if !engine.deliver()? && reached.is_none() {
                    let began = Moment::now();
                    pace.wait(
                        engine.next_due(),
                        engine.has_short_links,
                        &engine.port,
                        bell,
                    )?;
                    engine.meter.rest(Moment::now() - began);
                }
            }
        }
    }
}

impl Shaping for Builtin {
    fn prepare(&mut self, _entries: &[Direction]) -> Result<()> {
        Ok(())
    }

    fn attach(&mut self) -> Result<()> {
        self.call(|_| ())
    }

    fn set_shapes(&mut self, shapes: Vec<(Direction, Shape)>) -> Result<()> {
        self.direct(move |engine| {
            for (direction, shape) in shapes {
                engine.set_shape(direction, shape);
            }
        })
    }

    fn start_clock(&mut self, origin: Moment) -> Result<()> {
        // The observer must know before a program sends. Otherwise the start does not wait.
        let order = move |engine: &mut Engine| engine.start_clock(origin);
        match self.is_observed {
            true => self.call(order)?,
            false => self.send(Box::new(order)),
        }
        Ok(())
    }

    fn observe(&mut self, observer: Observer) -> Result<()> {
        self.is_observed = true;
        self.send(Box::new(|engine| engine.observer = Some(observer)));
        self.call(|_| ())
    }

    fn take_observer(&mut self) -> Result<Option<Observer>> {
        self.call(Engine::take_observer)?
    }

    fn set_filters(&mut self, filters: Vec<(Direction, Filter)>) -> Result<()> {
        self.direct(move |engine| {
            for (direction, filter) in filters {
                engine.set_filter(direction, filter);
            }
        })
    }

    fn write_off(&mut self, direction: Direction) -> Result<()> {
        self.call(move |engine| engine.write_off(direction))
    }

    fn refused(&mut self, direction: Direction) -> Result<u64> {
        self.call(move |engine| engine.refused(direction))
    }

    fn stop_early(&mut self, links: &[LinkId]) -> Result<bool> {
        // So the engine never sends to an interface that is down.
        let links = links.to_vec();
        self.direct(move |engine| engine.set_carriers(&links, false))
            .map(|()| true)
    }

    fn set_carriers(&mut self, links: &[LinkId], up: bool) -> Result<()> {
        let links = links.to_vec();
        self.netlink
            .execute_excusing(wire_ends::set_ends(&links, up), &[Errno::ENODEV])?;
        self.direct(move |engine| engine.set_carriers(&links, up))
    }

    fn counters(&mut self, interfaces: &HashMap<u32, Status>) -> Result<Vec<Counters>> {
        let (tallies, overflowed) = self.call(Engine::tallies)??;
        let counters = tallies
            .into_iter()
            .enumerate()
            .map(|(index, (mut counters, taken))| {
                // The kernel counts a ring's drops as a whole. A direction's share is what its
                // interface received and the shaper never saw.
                let status = interfaces.get(&wire_ends::entry(Direction::from_index(index)));
                let unseen = status.map_or(0, |status| status.received.saturating_sub(taken));
                counters.dropped_host += unseen.min(overflowed);
                counters
            });
        Ok(counters.collect())
    }

    fn restart(&mut self) -> Result<()> {
        self.call(Engine::restart)
    }

    fn lateness(&mut self) -> Result<Lateness> {
        self.call(Engine::lateness)?
    }

    fn defect(&mut self) -> Result<Option<String>> {
        self.call(|_| ())?;
        Ok(self.death())
    }

    fn halt(&mut self, links: &[LinkId]) -> Result<()> {
        let links = links.to_vec();
        self.call(move |engine| engine.halted.extend(links))
    }

    #[cfg(test)]
    fn sabotage(&mut self) -> Result<()> {
        self.send(Box::new(|_| panic!("it was stopped on purpose")));
        self.call(|_| ())
    }
}

impl Drop for Builtin {
    /// Closing a packet socket takes the kernel a while, so the thread is not waited for.
    fn drop(&mut self) {
        self.orders = mpsc::channel().0;
        self.bell.write(1).ok();
    }
}
