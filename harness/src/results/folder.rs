//! Writes a result folder, one whole trial at a time.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::rows::{EventRow, LinkRow, MessageRow, RequestRow, Row, TrialId, TrialRow};
use super::{FIGURES, LOGS, MANIFEST, Manifest, REPORT, Results, TrialFiles, fields, journal};
use crate::exit::BadInput;

/// The processes of a killed run take a moment to let go of the lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Folder {
    dir: PathBuf,
    manifest: Manifest,
    trials: BTreeSet<TrialId>,
    _lock: File,
}

impl Folder {
    /// Starts a folder. It refuses one that holds results, or files that results would replace.
    pub fn create(dir: &Path, manifest: Manifest) -> Result<Self> {
        // Before the lock, so that a refused folder is left as it was, and again under it.
        refuse_occupied(dir)?;
        let folder = Self::lock(dir, manifest)?;
        refuse_occupied(dir)?;
        journal::roll_back(dir)?;
        folder.manifest.save(dir)?;
        folder.lay_out()?;
        Ok(folder)
    }

    /// Continues a folder, or starts it if there is none, and returns the trials that it holds.
    pub fn resume(dir: &Path, manifest: &Manifest) -> Result<(Self, Vec<TrialRow>)> {
        if !dir.join(MANIFEST).exists() {
            return Ok((Self::create(dir, manifest.clone())?, Vec::new()));
        }
        let stored = Manifest::load(dir)?;
        // Parsing may move a float by its last bit, so both sides must have been parsed.
        let wanted = serde_json::from_slice(&serde_json::to_vec(manifest)?)?;
        let difference = stored
            .difference(&wanted)
            .or_else(|| (stored.shard != manifest.shard).then(|| "the shard differs".into()));
        if let Some(difference) = difference {
            bail!(BadInput(format!(
                "cannot resume {}: {difference}; repeat the first command, or give another --out",
                dir.display()
            )));
        }
        let mut folder = Self::lock(dir, stored)?;
        journal::roll_back(dir)?;
        let trials = Results::open(dir)?.trials()?;
        folder.trials = trials.iter().map(|row| row.trial).collect();
        if trials.is_empty() {
            folder.lay_out()?;
        }
        Ok((folder, trials))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn begin(&self, trial: TrialId) -> Result<TrialFiles> {
        self.refuse_double(trial)?;
        TrialFiles::new(&self.dir, trial)
    }

    /// Adds a trial to the folder. If that fails or is killed, none of the trial's rows count.
    pub fn commit(&mut self, mut files: TrialFiles, row: &TrialRow) -> Result<()> {
        self.refuse_double(row.trial)?;
        let cell = self.manifest.cell(row.cell);
        let swept = cell.context("a trial of an unknown cell")?.labels();
        files.write(row)?;
        journal::begin(&self.dir, files.staged.keys().map(String::as_str))?;
        if let Err(error) = self.append_all(&mut files, &swept) {
            journal::roll_back(&self.dir)?;
            return Err(error);
        }
        journal::commit(&self.dir)?;
        files.committed = true;
        self.trials.insert(row.trial);
        Ok(())
    }

    fn refuse_double(&self, trial: TrialId) -> Result<()> {
        let stored = self.trials.contains(&trial);
        ensure!(!stored, "trial {} is stored already", trial.0);
        Ok(())
    }

    fn append_all(&self, files: &mut TrialFiles, swept: &[String]) -> Result<()> {
        let mut staged: Vec<_> = std::mem::take(&mut files.staged).into_iter().collect();
        // Last, so that even a program that knows no journal finds each listed trial whole.
        staged.sort_by_key(|(name, _)| name == TrialRow::FILE);
        for (name, writer) in staged {
            let path = self.dir.join(&name);
            let extra = if name == TrialRow::FILE { swept } else { &[] };
            append(&path, writer, extra)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn lock(dir: &Path, manifest: Manifest) -> Result<Self> {
        let unusable = |error| BadInput(format!("cannot write to {}: {error}", dir.display()));
        fs::create_dir_all(dir).map_err(unusable)?;
        let lock = File::create(dir.join(".lock")).map_err(unusable)?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::Error(error) => bail!(unusable(error)),
                TryLockError::WouldBlock if Instant::now() > deadline => bail!(BadInput(format!(
                    "another skewlab is writing to {}; give each run its own --out",
                    dir.display()
                ))),
                TryLockError::WouldBlock => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Ok(Self {
            dir: fs::canonicalize(dir)?,
            manifest,
            trials: BTreeSet::new(),
            _lock: lock,
        })
    }

    /// Writes the files that every folder has, with no rows.
    fn lay_out(&self) -> Result<()> {
        fs::create_dir_all(self.dir.join(LOGS))?;
        self.write_header::<RequestRow>(&[])?;
        self.write_header::<MessageRow>(&[])?;
        self.write_header::<LinkRow>(&[])?;
        self.write_header::<EventRow>(&[])?;
        self.write_header::<TrialRow>(&self.manifest.swept)
    }

    fn write_header<R: Row>(&self, swept: &[String]) -> Result<()> {
        let own = fields::columns::<R>();
        let mut writer = csv::Writer::from_writer(Vec::new());
        own.iter().try_for_each(|name| writer.write_field(name))?;
        for key in swept {
            if own.contains(&key.as_str()) {
                writer.write_field(format!("sweep.{key}"))?;
            } else {
                writer.write_field(&*fields::as_text(key))?;
            }
        }
        writer.write_record(None::<&str>)?;
        journal::replace(&self.dir.join(R::FILE), &writer.into_inner()?)
    }
}

fn refuse_occupied(dir: &Path) -> Result<()> {
    let Ok(entries) = fs::read_dir(dir) else {
        // Creating the folder will name the cause, if there is one.
        return Ok(());
    };
    if let Ok(results) = Results::open(dir) {
        if results.trials().is_ok_and(|trials| trials.is_empty()) {
            return Ok(());
        }
        bail!(BadInput(format!(
            "{} holds results already; give another --out, or continue that run with --resume",
            dir.display()
        )));
    }
    for entry in entries {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".csv") || [MANIFEST, REPORT, FIGURES, LOGS].contains(&name.as_str()) {
            bail!(BadInput(format!(
                "{} holds {name}, which results could replace; give another --out",
                dir.display()
            )));
        }
    }
    Ok(())
}

/// Copies staged rows to the end of a CSV file, with `extra` fields after each.
fn append(path: &Path, staged: csv::Writer<File>, extra: &[String]) -> Result<()> {
    let mut staged = staged.into_inner().map_err(|error| error.into_error())?;
    staged.rewind()?;
    let mut reader = csv::Reader::from_reader(staged);
    let columns = reader.headers()?.clone();
    let file = File::options().append(true).create(true).open(path)?;
    let mut writer = csv::Writer::from_writer(&file);
    if file.metadata()?.len() == 0 {
        writer.write_record(&columns)?;
    }
    let mut record = csv::StringRecord::new();
    while reader.read_record(&mut record)? {
        for (column, field) in columns.iter().zip(&record) {
            writer.write_field(&*fields::stored(column, field))?;
        }
        for field in extra {
            writer.write_field(&*fields::as_text(field))?;
        }
        writer.write_record(None::<&str>)?;
    }
    writer.flush()?;
    // Network file systems report a full disk only now.
    Ok(file.sync_data()?)
}
