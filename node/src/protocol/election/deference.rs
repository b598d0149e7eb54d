//! For how long a CN gives way to better ones (E11).

use std::collections::BTreeSet;
use std::time::Duration;

use skewlab_contract::CnId;

use crate::protocol::message::election::Rank;
use crate::protocol::time::Instant;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Deference {
    /// The best CN that this one gives way to, and since when.
    favourite: Option<(Rank, Instant)>,
    /// Favourites that did not win in their time. Only the best is blamed: the others were giving
    /// way too, and still deserve a turn.
    passed_over: BTreeSet<CnId>,
}

impl Deference {
    /// Since when this CN gives way, or None if `better` has had its turn. A turn lasts `turn`,
    /// however often its holder announces or objects.
    pub fn give_way(&mut self, now: Instant, turn: Duration, better: Rank) -> Option<Instant> {
        if let Some((failed, _)) = self.favourite.take_if(|(_, since)| now >= *since + turn) {
            self.passed_over.insert(failed.id);
        }
        if self.passed_over.contains(&better.id) {
            return None;
        }
        self.favourite
            .take_if(|(favourite, _)| favourite.id != better.id && better < *favourite);
        Some(self.favourite.get_or_insert((better, now)).1)
    }
}
