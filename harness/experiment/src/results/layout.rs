//! The files and columns of result folders.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::Recount;
use super::fields::columns;
use super::measure::About;
use super::rows::{EventRow, HostRow, LinkRow, Row, TrialRow, WrittenRow};

/// The tables that a program knows, or those that one folder has.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    of_workloads: Vec<Tables>,
    /// The columns of `hosts.csv` that belong to the workloads that it lacks.
    pub(super) unused_host_columns: Vec<&'static str>,
}

/// A workload's files and columns. A folder has them only if some cell runs that workload.
#[derive(Clone, Copy, Debug)]
pub struct Tables {
    /// Folders record it, so that a program without this workload does not misread them.
    pub name: &'static str,
    /// The `ALL` of its [`measures!`](crate::measures).
    pub measures: &'static [About],
    pub files: &'static [DataFile],
    /// The columns of `hosts.csv` that only this workload fills.
    pub host_columns: &'static [&'static str],
    /// It is newer than the folders that name no workloads.
    pub is_always_named: bool,
}

/// A CSV file that has a row type.
#[derive(Clone, Copy, Debug)]
pub struct DataFile {
    pub(super) name: &'static str,
    pub(super) columns: fn() -> &'static [&'static str],
    pub(super) is_always_there: bool,
    pub(super) key: &'static [&'static str],
    pub(super) recount: fn(&Recount) -> Result<()>,
}

impl DataFile {
    /// It appears with its first row.
    pub const fn of<R: Row>() -> Self {
        Self {
            name: R::FILE,
            columns: columns::<R>,
            is_always_there: false,
            key: &[],
            recount: |_| Ok(()),
        }
    }

    /// Every folder has it, with rows or without.
    pub const fn always(self) -> Self {
        Self {
            is_always_there: true,
            ..self
        }
    }

    /// A trial's rows differ in these columns. That shows a doubled row even where it makes up for a lost one.
    pub const fn keyed(self, key: &'static [&'static str]) -> Self {
        Self { key, ..self }
    }

    /// How to find lost rows in a folder that has no `written.csv`.
    pub const fn recounted(self, recount: fn(&Recount) -> Result<()>) -> Self {
        Self { recount, ..self }
    }
}

impl Tables {
    /// As yet without files and columns.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            measures: &[],
            files: &[],
            host_columns: &[],
            is_always_named: false,
        }
    }
}

/// Every lab writes these.
const OWN_FILES: &[DataFile] = &[
    DataFile::of::<TrialRow>().always().keyed(&["trial"]),
    DataFile::of::<WrittenRow>().keyed(&["file"]),
    DataFile::of::<HostRow>()
        .keyed(&["name"])
        .recounted(networks_are_whole),
    DataFile::of::<LinkRow>()
        .always()
        .keyed(&["from", "to", "name"]),
    DataFile::of::<EventRow>().always(),
];

impl Layout {
    /// # Panics
    /// If two workloads give a measure the same name.
    pub fn new(of_workloads: impl IntoIterator<Item = Tables>) -> Self {
        let layout = Self {
            of_workloads: of_workloads.into_iter().collect(),
            ..Self::default()
        };
        let mut names = HashSet::new();
        for About { name, .. } in layout.measures() {
            assert!(names.insert(name), "two measures are named {name}");
        }
        layout
    }

    /// That of a folder with these workloads. One that names none is older, and has all that existed then.
    pub fn only(&self, names: &[String]) -> Self {
        let is_used = |it: &Tables| {
            names.is_empty() && !it.is_always_named || names.iter().any(|name| name == it.name)
        };
        let (of_workloads, unused): (_, Vec<_>) =
            self.of_workloads.iter().copied().partition(is_used);
        Self {
            of_workloads,
            unused_host_columns: unused
                .iter()
                .flat_map(|it| it.host_columns)
                .copied()
                .collect(),
        }
    }

    pub fn has(&self, workload: &str) -> bool {
        self.of_workloads.iter().any(|it| it.name == workload)
    }

    pub fn measures(&self) -> impl Iterator<Item = &'static About> + Clone {
        self.of_workloads.iter().flat_map(|it| it.measures)
    }

    pub(super) fn files(&self) -> impl DoubleEndedIterator<Item = &'static DataFile> {
        OWN_FILES
            .iter()
            .chain(self.of_workloads.iter().flat_map(|it| it.files))
    }

    /// Those of `trials.csv`, before the swept keys.
    pub(super) fn trial_columns(&self) -> Vec<&'static str> {
        let mut all = columns::<TrialRow>().to_vec();
        let place = all.iter().take_while(|&&name| name != "tail_valid").count();
        let stored = self.measures().filter(|measure| measure.is_column);
        all.splice(place..place, stored.map(|measure| measure.name));
        all
    }
}

fn networks_are_whole(recount: &Recount) -> Result<()> {
    for file in [HostRow::FILE, LinkRow::FILE] {
        let (counts, mut firsts) = (recount.rows(file)?, BTreeMap::new());
        for row in recount.trials {
            let (rows, found) = (recount.of(row, file, "row"), counts(row));
            rows.at_least(found, (file == HostRow::FILE).into(), TrialRow::FILE)?;
            let first = *firsts.entry(row.cell).or_insert(found);
            rows.exactly(found, first, "the cell's first trial")?;
        }
    }
    Ok(())
}
