//! The result folder.
//!
//! [`Folder`] writes it and [`Results`] reads it. A new CSV file needs only a row type and its line
//! in [`row_of!`](crate::row_of): the file appears with its first row.

mod append;
mod clock;
#[cfg(test)]
mod damage_tests;
mod fields;
mod folder;
pub mod implied;
mod inventory;
mod journal;
pub(crate) mod labels;
mod layout;
mod logs;
mod manifest;
pub mod measure;
mod merge;
mod reader;
mod recount;
pub mod rows;
mod shard;
mod table;
#[cfg(test)]
mod tests;
mod trial_files;
mod verify;

pub use clock::Clock;
pub use fields::{as_text, label};
pub use folder::Folder;
pub use inventory::Counted;
pub use layout::{DataFile, Layout, Tables};
pub(crate) use logs::OPEN_TO_ALL;
pub use manifest::{
    Cell, FORMAT, Machine, Manifest, MetricDeclaration, RequiredPattern, Requirement, hash_bytes,
    hash_file,
};
pub use merge::merge;
pub use reader::Results;
pub use recount::Recount;
pub use shard::Shard;
pub use table::ByTrial;
pub(crate) use trial_files::Staged;
pub use trial_files::TrialFiles;

pub const MANIFEST: &str = "manifest.json";
pub const SUMMARY: &str = "summary.csv";
pub const EXPLANATION: &str = "explain.csv";
pub const PROBES: &str = "probes";
pub const REPORT: &str = "report.html";
pub const FIGURES: &str = "figures";
pub const LOGS: &str = "logs";
