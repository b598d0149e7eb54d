//! The special summaries that a scenario asks for by name.

mod claims;
mod contest;
mod crossover;
pub mod failures;
pub mod headlines;

use super::study::Study;
use super::table::Table;

pub fn all(study: &Study) -> Vec<Table> {
    let names = study.manifest().findings.iter();
    let tables = names.flat_map(|name| match name.as_str() {
        "paper-claims" => vec![claims::of_the_paper(study), claims::of_push(study)],
        "crossover" => vec![crossover::table(study)],
        _ => Vec::new(),
    });
    tables.filter(|table| !table.rows.is_empty()).collect()
}
