//! The round trips between CNs, as the nodes have measured them. No scheduler sees any other delay.

use std::sync::Arc;
use std::time::Duration;

use skewlab_contract::CnId;

/// One CN's round trip to each CN, by [`CnId`]. It is empty if that CN has measured nothing.
pub type Row = Arc<[Option<Duration>]>;

/// What one CN knows: its own row, and the last that it heard from each other CN.
#[derive(Clone, Debug)]
pub struct RoundTrips {
    me: CnId,
    rows: Vec<Row>,
}

impl RoundTrips {
    pub fn unknown(me: CnId, cns: usize) -> Self {
        Self {
            me,
            rows: vec![Row::default(); cns],
        }
    }

    pub fn row(&self, cn: CnId) -> &Row {
        &self.rows[cn.index()]
    }

    pub fn set_row(&mut self, cn: CnId, row: Row) {
        self.rows[cn.index()] = row;
    }

    /// By the word of either end, and this CN's own is the freshest.
    pub fn measured(&self, a: CnId, b: CnId) -> Option<Duration> {
        let (a, b) = if b == self.me { (b, a) } else { (a, b) };
        let by = |from, to: CnId| *self.row(from).get(to.index())?;
        match a == b {
            true => Some(Duration::ZERO),
            false => by(a, b).or_else(|| by(b, a)),
        }
    }

    /// Near CNs answer first, so a path that is not measured yet counts as longer than all that are.
    /// Where none is, all paths count alike.
    pub fn between(&self, a: CnId, b: CnId) -> Duration {
        self.measured(a, b).unwrap_or_else(|| {
            let longest = self.row(self.me).iter().flatten().max();
            longest.map_or(Duration::ZERO, |&longest| longest * 2)
        })
    }

    /// Without a common clock, the two directions cannot be told apart.
    pub fn one_way(&self, a: CnId, b: CnId) -> Duration {
        self.between(a, b) / 2
    }
}
