//! Tokio tasks in a host.
//!
//! A socket belongs to the namespace of the thread that opens it, and a task moves between the
//! threads of its runtime. So each host has a runtime of its own, all of whose threads live there.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use skewlab_net::network::HostId;
use tokio::runtime::{self, Handle, Runtime};
use tokio::task::JoinHandle;

use super::Lab;
use super::names::ToHost;
use crate::error::{Error, Result};
use crate::sandbox::isolate::panics;

/// More than one, so that a task that blocks does not stop its host. A lab has many hosts.
const WORKERS: usize = 2;

#[derive(Default)]
pub struct Runtimes {
    /// A host gets one when it first runs a task.
    of_hosts: Mutex<HashMap<HostId, Runtime>>,
    /// A panic in a task counts until this is dropped.
    lifetime: Arc<()>,
}

/// With the feature `tokio`.
impl Lab {
    /// Starts a task whose sockets belong to `host`, as do those of all that it starts with
    /// `tokio::spawn` or `spawn_blocking`. It ends with the lab at the latest.
    ///
    /// Open the sockets inside the task. Any runtime can await the handle.
    ///
    /// A panic in the task, or in any that it starts, fails the test when the body of
    /// [`isolate`](crate::isolate()) ends, whether or not a handle is awaited.
    pub fn spawn_task<T: Send + 'static>(
        &self,
        host: impl ToHost,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Result<JoinHandle<T>> {
        let runtime = self.runtime(host.find_in(self.planned())?)?;
        Ok(runtime.spawn(panics::watch_task(task)))
    }

    /// The messages of the panics in tasks so far, oldest first, for a test that expects some.
    /// Those panics then no longer fail the test.
    pub fn take_panics(&self) -> Vec<String> {
        panics::take()
    }

    /// Runs a task in `host` on this thread until it ends. It may borrow the lab, and change it.
    ///
    /// # Panics
    ///
    /// Inside another task, as tokio's own `block_on` does.
    pub fn block_on<T>(&self, host: impl ToHost, task: impl Future<Output = T>) -> Result<T> {
        let host = host.find_in(self.planned())?;
        let runtime = self.runtime(host)?;
        self.enter(host, || runtime.block_on(task))
    }

    fn runtime(&self, host: HostId) -> Result<Handle> {
        if self.lock_links().crashed.contains(&host) {
            let name = self.planned().name(host);
            return Err(Error::invalid(format!(
                "{name} has crashed, and has not been restarted"
            )));
        }
        let mut runtimes = self
            .runtimes
            .of_hosts
            .lock()
            .expect("starting a runtime does not panic");
        let vacancy = match runtimes.entry(host) {
            Entry::Occupied(runtime) => return Ok(runtime.get().handle().clone()),
            Entry::Vacant(vacancy) => vacancy,
        };
        self.directory
            .resolve_in(&self.hosts, host)
            .map_err(Error::of)?;
        // A handle can outlive the lab, and must not keep its namespaces.
        let hosts = Arc::downgrade(&self.hosts);
        panics::install_hook();
        let lifetime = Arc::downgrade(&self.runtimes.lifetime);
        // A thread of the blocking pool is born wherever the thread is that first needs it.
        let move_in = move || {
            if let Some(hosts) = hosts.upgrade() {
                panics::watch_thread(hosts.network.name(host), &lifetime);
                let moved = hosts.namespace(host).settle_in();
                moved.expect("a thread can enter a host of its lab");
            }
        };
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(WORKERS)
            .thread_name(self.planned().name(host))
            .on_thread_start(move_in)
            .enable_all()
            .build()?;
        Ok(vacancy.insert(runtime).handle().clone())
    }
}

impl Runtimes {
    /// Ends the tasks of these hosts, each at its next `await`.
    pub(super) fn end(&self, hosts: &BTreeSet<HostId>) {
        let mut runtimes = self
            .of_hosts
            .lock()
            .expect("starting a runtime does not panic");
        let ending = hosts.iter().filter_map(|host| runtimes.remove(host));
        ending.for_each(Runtime::shutdown_background);
    }
}

impl Drop for Runtimes {
    /// A blocking task may wait for a packet that will never come.
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.lifetime));
        let runtimes = self.of_hosts.get_mut().into_iter().flat_map(HashMap::drain);
        runtimes.for_each(|(_, runtime)| runtime.shutdown_background());
    }
}
