//! What a node tells the harness. The simulator writes the same records.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    CnId, Epoch, Granularity, HistoryFact, JobFact, RouterId, Stamp, Ticket, TrueTime, Version,
};

/// One line of a node's standard output.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Record {
    pub at: TrueTime,
    pub fact: Fact,
}

/// What happened at a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Fact {
    /// Once per process. A CN is connected to every other, has heard every router of its domain and
    /// follows a PCN that can serve it. An agent has delivered its first report.
    Ready,
    /// A protocol message was handed to the transport. `serial` is unique to the sender, across restarts.
    Sent {
        to: Peer,
        serial: u64,
        class: Class,
        kind: Cow<'static, str>,
        /// The whole frame.
        bytes: u32,
        /// Repeats an earlier message that may have been lost.
        resend: bool,
    },
    Received {
        from: Peer,
        serial: u64,
    },
    /// This CN's role, epoch or PCN changed.
    Role {
        role: Role,
        epoch: Epoch,
        pcn: Option<CnId>,
    },
    /// This PCN may serve until then, unless a `Role` record ends its reign first.
    Lease {
        epoch: Epoch,
        until: TrueTime,
    },
    /// This CN took on a router of another domain, or gave it back.
    Ownership {
        router: RouterId,
        owned: bool,
    },
    /// This PCN accepted a request.
    Accepted {
        requester: CnId,
        ticket: Ticket,
        /// A request that is sent again may be accepted again. Its answer names the attempt that counts.
        attempt: u32,
        /// The request found a round running and waits for its result.
        joined: bool,
    },
    /// This CN, as PCN, began a round.
    RoundStarted {
        task: Version,
        rscn: CnId,
    },
    /// This CN read its part of a view from its database.
    Sampled {
        purpose: Purpose,
    },
    /// The content of a view, before the first `Answered` of this process that names the digest.
    /// A node may repeat it.
    Content {
        digest: Digest,
        routers: Vec<RouterSummary>,
    },
    /// A request of this CN ended.
    Answered {
        ticket: Ticket,
        answer: Answer,
    },
    Job(JobFact),
    History(HistoryFact),
}

/// Either end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Peer {
    Cn(CnId),
    Router(RouterId),
}

/// What a message is for. Only `View` counts toward the paper's message load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Class {
    View,
    Election,
    Report,
    Jobs,
    History,
}

/// A CN's part in the election.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Role {
    Electing,
    Pcn,
    Scn,
}

/// What a part was sampled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Purpose {
    Round(Version),
    /// A request under `scm` or `scm-raw`.
    Request {
        requester: CnId,
        ticket: Ticket,
        /// It rises when the live CNs change, and the requester begins again.
        attempt: u32,
    },
}

/// A hash of everything that a view shows at its granularity, stamps included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub u64);

/// As much of one router's part of a view as the checker needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RouterSummary {
    pub router: RouterId,
    pub reachable: bool,
    pub stamp: Stamp,
    /// The kernel indexes of the interfaces that have no carrier, in order. Empty if unreachable.
    pub down: Vec<u32>,
}

/// How a request for a view ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Answer {
    View {
        digest: Digest,
        granularity: Granularity,
        /// None under `scm` and `scm-raw`.
        version: Option<Version>,
        /// The round that built it. It differs from `version` only under the published election.
        /// None where no round ran: under `scm`, `scm-raw`, and `push` unless the request waited for one.
        task: Option<Version>,
        pcn: Option<CnId>,
        rscn: Option<CnId>,
        /// Which `Accepted` record this answers or, under the baselines, whose parts it holds.
        attempt: u32,
    },
    Timeout,
    Failed {
        reason: String,
    },
}
