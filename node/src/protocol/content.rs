//! What a view shows, and how it is built from routers' raw records.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skewlab_contract::{Digest, Granularity, RouterId, RouterSummary, Stamp};
use xxhash_rust::xxh3::xxh3_64;

use super::encoded::Encoded;
use super::report::{Interface, Protocols, Records};

/// A view of the whole system: every router once, in order of id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub granularity: Granularity,
    pub routers: Arc<[RouterView]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RouterView {
    pub router: RouterId,
    /// For an unreachable router, the last one known.
    pub stamp: Stamp,
    /// None if the router is unreachable.
    pub interfaces: Option<Encoded<Vec<Interface>>>,
    /// None if it is unreachable, and at device granularity.
    pub protocols: Option<Encoded<Protocols>>,
}

impl RouterView {
    /// All that the records hold. A router without any is unreachable.
    pub fn new(router: RouterId, stamp: Stamp, records: Option<&Records>) -> Self {
        Self {
            router,
            stamp,
            interfaces: records.map(|records| records.interfaces.clone()),
            protocols: records.map(|records| records.protocols.clone()),
        }
    }

    pub fn reachable(&self) -> bool {
        self.interfaces.is_some()
    }

    pub(crate) fn project(&self, granularity: Granularity) -> Self {
        let wanted = granularity == Granularity::Protocol;
        Self {
            interfaces: self.interfaces.clone(),
            protocols: self.protocols.as_ref().filter(|_| wanted).cloned(),
            ..*self
        }
    }

    pub fn decode_interfaces(&self) -> Vec<Interface> {
        self.interfaces
            .as_ref()
            .and_then(Encoded::decode)
            .unwrap_or_default()
    }
}

impl View {
    /// None unless the parts hold each of the `count` routers exactly once, so that a missing
    /// domain is never passed off as a whole view (V6).
    pub fn merge(
        granularity: Granularity,
        count: usize,
        routers: impl Iterator<Item = RouterView>,
    ) -> Option<Self> {
        let mut routers: Vec<RouterView> = routers.collect();
        routers.sort_unstable_by_key(|view| view.router);
        let whole = routers.iter().map(|view| view.router.index()).eq(0..count);
        whole.then(|| Self {
            granularity,
            routers: routers.into(),
        })
    }

    /// The same view at a granularity that is no finer.
    pub(crate) fn project(&self, granularity: Granularity) -> Self {
        if granularity >= self.granularity {
            return self.clone();
        }
        let routers = self
            .routers
            .iter()
            .map(|view| view.project(granularity))
            .collect();
        Self {
            granularity,
            routers,
        }
    }

    pub fn digest(&self) -> Digest {
        Digest(xxh3_64(Encoded::new(self).bytes()))
    }

    pub fn summary(&self) -> Vec<RouterSummary> {
        let summarise = |view: &RouterView| RouterSummary {
            router: view.router,
            reachable: view.reachable(),
            stamp: view.stamp,
            down: (view.decode_interfaces().iter())
                .filter(|interface| !interface.carrier)
                .map(|interface| interface.index)
                .collect(),
        };
        self.routers.iter().map(summarise).collect()
    }
}

/// The highest stamp that this CN has seen of each router, in any view.
pub struct LastStamps(Vec<Stamp>);

impl LastStamps {
    pub fn new(routers: usize) -> Self {
        Self(vec![Stamp::default(); routers])
    }

    pub fn note(&mut self, view: &View) {
        for (last, router) in self.0.iter_mut().zip(view.routers.iter()) {
            *last = router.stamp.max(*last);
        }
    }

    /// Gives unreachable routers their last stamp, which a new owner cannot know.
    pub fn complete(&mut self, mut view: View) -> View {
        self.note(&view);
        if !view.routers.iter().all(RouterView::reachable) {
            for (router, last) in Arc::make_mut(&mut view.routers).iter_mut().zip(&self.0) {
                if !router.reachable() {
                    router.stamp = *last;
                }
            }
        }
        view
    }
}
