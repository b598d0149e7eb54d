//! The rows and logs of the trial that is running.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::LOGS;
use super::fields::label;
use super::rows::{Row, TrialId, TrialRow};

/// Dropping this without [`Folder::commit`](super::Folder::commit) discards the trial's rows.
/// Its logs stay until the trial is run again, since they tell why it did not end.
#[derive(Debug)]
pub struct TrialFiles {
    trial: TrialId,
    logs: PathBuf,
    /// These files have no name, so not even `kill -9` leaves them behind.
    pub(super) staged: BTreeMap<String, csv::Writer<File>>,
}

pub(super) fn logs_of(dir: &Path, trial: TrialId) -> PathBuf {
    dir.join(LOGS).join(format!("trial-{}", trial.0))
}

impl TrialFiles {
    pub(super) fn new(dir: &Path, trial: TrialId) -> Result<Self> {
        let logs = logs_of(dir, trial);
        if logs.exists() {
            // Left by a run that was interrupted or killed in this trial.
            fs::remove_dir_all(&logs)
                .with_context(|| format!("cannot remove {}", logs.display()))?;
        }
        fs::create_dir_all(&logs).with_context(|| format!("cannot create {}", logs.display()))?;
        Ok(Self {
            trial,
            logs,
            staged: BTreeMap::new(),
        })
    }

    pub fn trial(&self) -> TrialId {
        self.trial
    }

    /// The absolute path of the folder for this trial's logs and captures, where they will stay.
    pub fn logs(&self) -> &Path {
        &self.logs
    }

    pub fn write<R: Row>(&mut self, row: &R) -> Result<()> {
        ensure!(
            row.trial() == self.trial,
            "a row of trial {} was written in trial {}",
            row.trial().0,
            self.trial.0
        );
        self.stage(R::FILE, |writer| writer.serialize(row))
    }

    pub fn write_all<'a, R: Row + 'a>(
        &mut self,
        rows: impl IntoIterator<Item = &'a R>,
    ) -> Result<()> {
        rows.into_iter().try_for_each(|row| self.write(row))
    }

    /// Appending puts each field under its column.
    pub(super) fn list(&mut self, row: &TrialRow) -> Result<()> {
        let own = serde_json::to_value(row)?;
        let own = own
            .as_object()
            .into_iter()
            .flatten()
            .map(|(column, value)| (column.as_str(), label(value)));
        let measures = row
            .measures
            .iter()
            .map(|(&name, value)| (name, value.field()));
        let (columns, fields): (Vec<_>, Vec<_>) = own.chain(measures).unzip();
        self.stage(TrialRow::FILE, |writer| {
            writer.write_record(columns)?;
            writer.write_record(fields)
        })
    }

    pub(super) fn stage(
        &mut self,
        file: &str,
        write: impl FnOnce(&mut csv::Writer<File>) -> csv::Result<()>,
    ) -> Result<()> {
        let context = || format!("cannot store a row of {file}");
        if let Some(writer) = self.staged.get_mut(file) {
            return write(writer).with_context(context);
        }
        let unnamed = tempfile::tempfile_in(&self.logs).with_context(context)?;
        let writer = csv::Writer::from_writer(unnamed);
        self.staged.insert(file.to_owned(), writer);
        self.stage(file, write)
    }
}

impl Drop for TrialFiles {
    fn drop(&mut self) {
        self.staged.clear();
        // This fails unless the folder is empty.
        fs::remove_dir(&self.logs).ok();
    }
}
