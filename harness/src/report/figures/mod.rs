//! The report's figures.

mod distribution;
mod layout;
mod sources;
mod space_time;
pub mod sweep;
pub mod timeline;
mod topology;

use anyhow::Result;

use super::draw::Look;
use super::factor::ALGORITHM;
use super::study::{CellStudy, Study};

/// Gives no figure where it does not apply.
pub type Draw = fn(&Study) -> Result<Vec<Figure>>;

/// In the page's order.
pub const ALL: &[Draw] = &[
    topology::figures,
    space_time::figures,
    timeline::views,
    sweep::latency,
    sweep::messages,
    distribution::latency,
    distribution::staleness,
    super::jobs::figures,
    super::history::figures,
    sources::metrics,
    timeline::metrics,
];

/// More panels than this make a figure that nobody reads.
pub const MOST_PANELS: usize = 12;

/// The user's metrics that get figures.
const MOST_METRICS: usize = 12;

pub struct Figure {
    /// The file's stem. It is never the user's text.
    pub name: String,
    pub title: String,
    pub caption: String,
    pub svg: String,
}

/// Keeps at most `most` items, evenly spread and with both ends, so that no part of a sweep is favoured.
pub fn thin<T>(items: Vec<T>, most: usize) -> Vec<T> {
    let count = items.len();
    if count <= most {
        return items;
    }
    let mut wanted = (0..most)
        .map(|n| n * (count - 1) / (most - 1).max(1))
        .peekable();
    let kept = items.into_iter().enumerate();
    let kept = kept.filter(|(at, _)| wanted.next_if_eq(at).is_some());
    kept.map(|(_, item)| item).collect()
}

/// A caption's sentence on what [`thin`] left out.
pub fn thinned(count: usize, most: usize, things: &str) -> String {
    if count <= most {
        return String::new();
    }
    format!(" It shows {most} of the {count} {things}.")
}

/// An algorithm looks the same in every figure of every report.
fn algorithm_look(name: &str) -> Option<Look> {
    let mut names = ["scvca", "scm", "scm-raw", "direct", "push"].into_iter();
    names.position(|known| known == name).map(Look::nth)
}

/// The name and the look of a cell's algorithm.
fn algorithm_series(cell: &CellStudy) -> (String, Look) {
    let name = cell.algorithm().unwrap_or_default();
    let look = algorithm_look(&name).unwrap_or(Look::nth(0));
    (name, look)
}

/// The cells with answered requests, grouped so that only the algorithm varies.
fn settings(study: &Study) -> Vec<Vec<&CellStudy>> {
    let cells = study.cells_with("latency_median_ms");
    study.groups(cells, &[study.factor(ALGORITHM)])
}
