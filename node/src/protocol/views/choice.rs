//! How the PCN chooses the RSCN.

use std::time::Duration;

use skewlab_contract::{CnId, RscnRule};

use crate::protocol::round_trips::RoundTrips;
use crate::protocol::standing::Member;

/// The best live SCN but `avoid`, or the PCN itself if there is none. Ties go to the lowest id.
pub fn choose_rscn(
    rule: RscnRule,
    round_trips: &RoundTrips,
    pcn: CnId,
    members: &[Member],
    avoid: Option<CnId>,
) -> CnId {
    let round_trip = |a, b| round_trips.between(a, b);
    let scns = || members.iter().filter(|member| member.id != pcn);
    let delays = |rscn: CnId| {
        let jscns = scns().filter(|member| member.id != rscn);
        let collection = jscns.map(|jscn| round_trip(rscn, jscn.id)).max();
        round_trip(pcn, rscn) + collection.unwrap_or_default()
    };
    let cost = |member: &Member| match rule {
        RscnRule::Load => Duration::from(member.status.load),
        RscnRule::Delay => Duration::from(member.status.load) + delays(member.id),
    };
    scns()
        .filter(|member| Some(member.id) != avoid)
        .min_by_key(|member| (cost(member), member.id))
        .map_or(pcn, |member| member.id)
}
