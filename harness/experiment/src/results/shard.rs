//! One machine's share of a sweep.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Shard `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    /// The shard that holds only the trial of that number, which may be that of a later attempt.
    pub fn of_trial(trial: u64, cells: u32, trials: u32) -> Self {
        let (turn, cell) = (
            (trial - 1) / u64::from(cells),
            (trial - 1) % u64::from(cells),
        );
        Self {
            index: cell as u32 * trials + (turn % u64::from(trials)) as u32 + 1,
            count: cells * trials,
        }
    }

    /// Slots, numbered from 1, are dealt out in turn, so that slow cells are shared.
    pub fn holds(self, slot: u64) -> bool {
        (slot - 1) % u64::from(self.count) + 1 == u64::from(self.index)
    }

    /// How many of the first `slots` it holds.
    pub fn share_of(self, slots: u64) -> u64 {
        let from_its_first = (slots + 1).saturating_sub(self.index.into());
        from_its_first.div_ceil(self.count.max(1).into())
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| {
            Some((index.trim().parse().ok()?, count.trim().parse().ok()?))
        });
        match numbers {
            Some((index, count)) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("write I/N with I from 1 to N, such as 2/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
