//! What a protocol may know and do during one step of its CN.

use skewlab_contract::{CnId, WallTime};

use super::outbox::Outbox;
use super::round_trips::RoundTrips;
use super::standing::Standing;
use super::time::Instant;

pub struct Context<'a> {
    pub me: CnId,
    pub now: Instant,
    pub wall: WallTime,
    pub standing: &'a Standing,
    pub round_trips: &'a RoundTrips,
    pub out: &'a mut Outbox,
}
