//! `explain.csv`: each latency as the sum of its links' delays and the rest.

mod figure;
mod words;

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use skewlab_net::BadInput;

pub use self::figure::figures;
pub(crate) use self::words::ms;
pub use self::words::words;
use crate::aggregate::{Aggregate, Metric};
use crate::results::EXPLANATION;

/// A number of crossings is taken as whole if it is this close, or as close as its interval allows.
const NEARLY_WHOLE: f64 = 0.15;

/// One link's part in one measure of one cell. With only `a` it is that of the host's syncs, and with
/// neither end it is the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub measure: String,
    pub a: Option<String>,
    pub b: Option<String>,
    /// One-way, on the critical path, as measured.
    pub crossings: Option<f64>,
    pub crossings_low: Option<f64>,
    pub crossings_high: Option<f64>,
    /// Empty where it cannot be told.
    pub share_ms: Option<f64>,
    /// The measure itself.
    pub total_ms: f64,
    pub cell: u32,
    /// The link's own, if it has one.
    pub name: Option<String>,
    /// Of trials, behind `crossings`.
    pub pairs: Option<usize>,
    pub note: Option<String>,
    /// For a link without crossings: at least so much more delay leaves the measure as it is.
    pub slack_ms: Option<f64>,
}

/// What a measured number of crossings comes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crossings {
    Whole(f64),
    /// With its margin.
    About(f64, f64),
    Unclear,
}

impl Crossings {
    /// `margin` is half the width of the 95% interval.
    pub fn of(value: f64, margin: Option<f64>) -> Self {
        match margin {
            Some(margin)
                if margin < 0.5 && (value - value.round()).abs() <= margin.max(NEARLY_WHOLE) =>
            {
                Self::Whole(value.round() + 0.0)
            }
            Some(margin) if margin < Self::widest_margin(value) => Self::About(value, margin),
            _ => Self::Unclear,
        }
    }

    /// From this margin on, the number says too little to be given.
    pub fn widest_margin(value: f64) -> f64 {
        (value.abs() / 4.0).max(0.5)
    }

    /// The number to reckon with, and its margin.
    pub fn known(self) -> Option<(f64, f64)> {
        match self {
            Self::Whole(value) => Some((value, 0.0)),
            Self::About(value, margin) => Some((value, margin)),
            Self::Unclear => None,
        }
    }
}

impl Share {
    pub fn count(&self) -> Crossings {
        let margin = self
            .crossings_high
            .zip(self.crossings_low)
            .map(|(high, low)| (high - low) / 2.0);
        self.crossings
            .map_or(Crossings::Unclear, |value| Crossings::of(value, margin))
    }

    pub fn is_of_sync(&self) -> bool {
        self.a.is_some() && self.b.is_none()
    }

    /// A measured number of crossings in words. For a link, sentences count in round trips.
    pub fn counted(&self, crossings: f64, margin: Option<f64>) -> String {
        let (noun, each) = self.unit();
        let margin = margin.map(|it| format!(" ±{:.2}", (it * 100.0 / each).ceil() / 100.0));
        format!(
            "{:.2}{} {noun}s",
            crossings / each,
            margin.unwrap_or_default()
        )
    }

    /// What sentences count, and how many crossings each is.
    fn unit(&self) -> (&'static str, f64) {
        match self.is_of_sync() {
            true => ("sync", 1.0),
            false => ("round trip", 2.0),
        }
    }

    /// As in `london-virginia`, or `the disk of london`.
    pub fn link(&self) -> Option<String> {
        if self.is_of_sync() {
            return Some(format!("the disk of {}", self.a.as_ref()?));
        }
        let ends = format!("{}-{}", self.a.as_ref()?, self.b.as_ref()?);
        Some(
            self.name
                .as_ref()
                .map_or(ends.clone(), |name| format!("{ends} ({name})")),
        )
    }

    /// Its cell's swept values in words, if anything is swept.
    fn setting(&self, aggregate: &Aggregate) -> Option<String> {
        Some(aggregate.describe(aggregate.cell(self.cell)?, &[])).filter(|it| !it.is_empty())
    }

    /// A metric goes by its name, with its labels.
    fn title(&self) -> String {
        match Metric::of_measure(&self.measure) {
            Some((name, statistic)) => {
                let whole = Metric::pooled(name).measure(statistic);
                format!("{name}{}", &self.measure[whole.len()..])
            }
            None => self.measure.clone(),
        }
    }
}

/// The rows of each measure in each cell.
fn groups(shares: &[Share]) -> impl Iterator<Item = &[Share]> {
    shares.chunk_by(|a, b| (a.cell, &a.measure) == (b.cell, &b.measure))
}

/// A folder that `explain` did not write has none.
pub fn load(dir: &Path) -> Result<Vec<Share>> {
    let path = dir.join(EXPLANATION);
    if !path.exists() {
        return Ok(Vec::new());
    }
    let read = csv::Reader::from_path(&path).and_then(|reader| reader.into_deserialize().collect());
    Ok(read.map_err(|error| {
        BadInput(format!(
            "{} is not as skewlab wrote it: {error}",
            path.display()
        ))
    })?)
}

pub(crate) fn save(dir: &Path, shares: &[Share]) -> Result<()> {
    let path = dir.join(EXPLANATION);
    let write = || -> Result<()> {
        let mut writer = csv::Writer::from_path(&path)?;
        shares
            .iter()
            .try_for_each(|share| writer.serialize(share))?;
        Ok(writer.flush()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
