//! What can be done to a simulated cluster.

use std::time::Duration;

use skewlab_contract::{Action, CnId, Peer, RouterId};

use crate::protocol::standing::Load;

#[derive(Clone, Debug)]
pub enum Fault {
    /// It keeps only what it has persisted.
    Kill(Target),
    /// Starts it, after killing it if it runs.
    Restart(Target),
    /// Its clocks go on, and what is sent to it waits.
    Pause(Target),
    Resume(Target),
    /// Drops all that is sent this way. The other way still works.
    Cut {
        from: Target,
        to: Target,
    },
    /// Cuts both ways between each of these and every other CN.
    Isolate(Vec<Target>),
    /// Gives the path between two CNs this delay each way, as a `set` event would. Their
    /// configurations keep the planned one, and their routers' paths too.
    SetDelay(CnId, CnId, Duration),
    /// The share of messages that are lost.
    Loss(f64),
    /// Each message takes up to this much longer, so messages overtake each other.
    Jitter(Duration),
    /// Changes the link from this router to the next in their ring. No path depends on it.
    Carrier {
        link: RouterId,
        up: bool,
    },
    /// Gives a CN work outside its job queue, until it restarts.
    Load(CnId, Load),
    Act(CnId, Action),
    /// Ends every cut.
    Heal,
    /// Ends every cut, loss, jitter and pause, and starts whatever is dead.
    Recover,
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Peer(Peer),
    /// The PCN of that moment. If there is none, the fault does nothing.
    Pcn,
}

impl From<CnId> for Target {
    fn from(cn: CnId) -> Self {
        Self::Peer(Peer::Cn(cn))
    }
}

impl From<RouterId> for Target {
    fn from(router: RouterId) -> Self {
        Self::Peer(Peer::Router(router))
    }
}
