//! What a CN must remember across a restart.

use serde::{Deserialize, Serialize};
use skewlab_contract::{CnId, Epoch, JobResult};

/// The default is a CN that has never run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Durable {
    /// How often the CN has started.
    pub incarnation: u64,
    /// The highest epoch that it has seen.
    pub epoch: Epoch,
    /// Its vote in that epoch.
    pub voted_for: Option<CnId>,
}

/// Orders the PCNs' claims to accept the results of jobs. It does not rest on the election's epoch,
/// so results stay unique even when the published election makes two PCNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ballot {
    pub number: u64,
    pub pcn: CnId,
}

/// An entry of the job journal: a promise to `ballot`, and the next results of its log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobEntry {
    pub ballot: Ballot,
    pub results: Vec<JobResult>,
}
