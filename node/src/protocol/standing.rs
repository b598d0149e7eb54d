//! The plain values that the election hands to the other protocols.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skewlab_contract::{CnId, Epoch, Stamp};

/// Where this CN stands in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Standing {
    /// The highest epoch that this CN has seen.
    pub epoch: Epoch,
    /// The PCN of that epoch, while this CN follows one or is it.
    pub pcn: Option<CnId>,
    /// This CN is the PCN, and its lease holds at this step's time.
    pub serving: bool,
    /// Who is alive, as a PCN last declared it.
    pub roster: Roster,
    /// The live CNs by id, the PCN among them, as they last answered a poll. Empty before the first.
    pub members: Vec<Member>,
}

/// The paper's T = p·λ, in whole microseconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Load(pub u64);

impl From<Duration> for Load {
    fn from(work: Duration) -> Self {
        Self(work.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Load> for Duration {
    fn from(load: Load) -> Self {
        Self::from_micros(load.0)
    }
}

/// What a CN says of itself when it is polled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Status {
    pub load: Load,
    /// Under `push`, the revision of the last part that it sent.
    pub pushed: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub id: CnId,
    pub status: Status,
}

/// The live CNs. It settles who owns each router: the first of the router's owners that is on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Roster {
    pub id: RosterId,
    /// In order.
    pub live: Arc<[CnId]>,
}

/// Orders rosters. Only the PCN of an epoch makes that epoch's rosters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RosterId {
    pub epoch: Epoch,
    pub generation: u64,
}

impl RosterId {
    /// Everyone starts with it, so a cold start needs no word from a PCN to fill the databases.
    pub(crate) const FIRST: Self = Self {
        epoch: Epoch(1),
        generation: 0,
    };
}

impl Roster {
    pub fn first(cns: usize) -> Self {
        Self {
            id: RosterId::FIRST,
            live: (0..cns as u16).map(CnId).collect(),
        }
    }

    pub fn contains(&self, cn: CnId) -> bool {
        self.live.contains(&cn)
    }
}
