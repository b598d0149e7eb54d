//! What CNs say to construct a view. The steps are the paper's.

use serde::{Deserialize, Serialize};
use skewlab_contract::{CnId, Granularity, Purpose, Stamp, Ticket, Version, WallTime};

use crate::protocol::content::{RouterView, View};
use crate::protocol::standing::Roster;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// Step 1, to the PCN.
    Request(Request),
    /// Step 2, to the RSCN. It brings the PCN's own part (V1) and, in that, the round's roster.
    Assign {
        task: Version,
        granularity: Granularity,
        part: Part,
    },
    /// Step 3, to each JSCN; and under the baselines, from the requester to every CN.
    Collect(Collect),
    /// Step 4.
    Part { purpose: Purpose, part: Part },
    /// The answer to `Collect` under `scm-raw`: all records, whatever the granularity.
    Raw { purpose: Purpose, part: Part },
    /// Step 5, to the PCN: the view, or why there is none.
    Result {
        task: Version,
        view: Result<View, String>,
    },
    /// Step 6, to each requester.
    Reply {
        ticket: Ticket,
        attempt: u32,
        result: Result<(View, Provenance), String>,
    },
    /// I am not the PCN. The packet's epoch tells how old the requester's knowledge is (V11).
    Redirect {
        ticket: Ticket,
        attempt: u32,
        pcn: Option<CnId>,
    },
    /// Under `push`, to the PCN: my part has changed.
    Update(Part),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Request {
    pub ticket: Ticket,
    /// From 0. It rises each time that the request is sent again.
    pub attempt: u32,
    pub granularity: Granularity,
    pub fresh: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Collect {
    pub purpose: Purpose,
    pub granularity: Granularity,
    pub roster: Roster,
}

/// A local view: the routers that one CN owns under a roster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub roster: Roster,
    /// Orders the parts of one CN: its incarnation, and the changes to its database.
    pub revision: Stamp,
    pub routers: Vec<RouterView>,
}

/// With the view, this makes the paper's five-tuple. The times are on the PCN's wall clock, and
/// are information only (V2).
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Provenance {
    pub pcn: CnId,
    pub version: Version,
    pub requested_at: WallTime,
    pub generated_at: WallTime,
    /// The TaskID and the RSCN, if the request waited for a round.
    pub round: Option<(Version, CnId)>,
}

/// How a request ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    View(Delivery),
    Timeout,
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub view: View,
    /// None under the baselines.
    pub provenance: Option<Provenance>,
    pub attempt: u32,
}

impl Message {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Request(_) => "request",
            Self::Assign { .. } => "assign",
            Self::Collect(_) => "collect",
            Self::Part { .. } => "part",
            Self::Raw { .. } => "raw",
            Self::Result { .. } => "result",
            Self::Reply { .. } => "reply",
            Self::Redirect { .. } => "redirect",
            Self::Update(_) => "update",
        }
    }
}
