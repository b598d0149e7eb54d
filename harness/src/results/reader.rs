//! Reads a result folder without holding its rows in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use csv::{Position, StringRecord};

use super::rows::{Row, TrialId, TrialRow};
use super::{Manifest, fields, journal};
use crate::exit::BadInput;

#[derive(Debug)]
pub struct Results {
    dir: PathBuf,
    pub manifest: Manifest,
}

impl Results {
    pub fn open(dir: &Path) -> Result<Self> {
        Ok(Self {
            dir: dir.to_owned(),
            manifest: Manifest::load(dir)?,
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Every trial, failed and distorted ones too.
    pub fn trials(&self) -> Result<Vec<TrialRow>> {
        let trials: Vec<TrialRow> = self.rows()?.collect::<Result<_>>()?;
        let stray = |row: &&TrialRow| self.manifest.cell(row.cell).is_none();
        if let Some(row) = trials.iter().find(stray) {
            bail!(BadInput(format!(
                "{}: trial {} is of cell {}, which the manifest does not list",
                self.dir.join(TrialRow::FILE).display(),
                row.trial.0,
                row.cell
            )));
        }
        Ok(trials)
    }

    /// Streams a file's rows. A file that does not exist has none.
    pub fn rows<R: Row>(&self) -> Result<impl Iterator<Item = Result<R>> + use<R>> {
        let mut table = Table::open(&self.dir, R::FILE)?;
        Ok(std::iter::from_fn(move || table.next_row().transpose()))
    }

    /// Indexes a file, to fetch one trial's rows at a time in any order.
    pub fn by_trial<R: Row>(&self) -> Result<ByTrial<R>> {
        Ok(ByTrial {
            index: Index::new(Table::open(&self.dir, R::FILE)?)?,
            rows: PhantomData,
        })
    }
}

pub struct ByTrial<R> {
    index: Index,
    rows: PhantomData<R>,
}

impl<R: Row> ByTrial<R> {
    pub fn rows(&mut self, trial: TrialId) -> Result<Vec<R>> {
        let mut rows = Vec::new();
        self.each(trial, |row| rows.push(row))?;
        Ok(rows)
    }

    /// As [`rows`](Self::rows), for a trial that may have too many to hold.
    pub fn each(&mut self, trial: TrialId, mut take: impl FnMut(R)) -> Result<()> {
        self.index.visit(trial, |table| {
            take(table.row()?);
            Ok(())
        })
    }
}

/// Where each trial's rows are in a file. It keeps no file open, as a merge has thousands.
pub(super) struct Index {
    path: PathBuf,
    length: u64,
    /// The start and the number of rows of each unbroken run. A trial has one unless the file was sorted.
    runs: BTreeMap<TrialId, Vec<(Position, u64)>>,
}

impl Index {
    pub fn new(mut table: Table) -> Result<Self> {
        let mut runs = BTreeMap::<_, Vec<(Position, u64)>>::new();
        let column = table.columns.iter().position(|name| name == "trial");
        let mut last = None;
        while table.advance()? {
            let start = table.record.position().cloned().unwrap_or(Position::new());
            let Some(number) = column.and_then(|at| table.record[at].parse().ok()) else {
                bail!(table.damaged(format!("line {} names no trial", start.line())));
            };
            let of_trial = runs.entry(TrialId(number)).or_default();
            match of_trial.last_mut() {
                Some((_, rows)) if last == Some(number) => *rows += 1,
                _ => of_trial.push((start, 1)),
            }
            last = Some(number);
        }
        let Table { path, length, .. } = table;
        Ok(Self { path, length, runs })
    }

    /// Calls `visit` with a table at each of the trial's records.
    pub fn visit(&self, trial: TrialId, mut visit: impl FnMut(&Table) -> Result<()>) -> Result<()> {
        let Some(runs) = self.runs.get(&trial) else {
            return Ok(());
        };
        let mut table = Table::up_to(self.path.clone(), self.length)?;
        for (start, rows) in runs {
            if let Some(reader) = &mut table.reader {
                reader.seek(start.clone())?;
            }
            for _ in 0..*rows {
                table.advance()?;
                visit(&table)?;
            }
        }
        Ok(())
    }
}

/// A cursor over the committed records of one CSV file.
pub(super) struct Table {
    path: PathBuf,
    length: u64,
    reader: Option<csv::Reader<std::io::Take<File>>>,
    pub columns: StringRecord,
    pub record: StringRecord,
}

impl Table {
    pub fn open(dir: &Path, file: &str) -> Result<Self> {
        Self::up_to(dir.join(file), journal::committed_length(dir, file)?)
    }

    fn up_to(path: PathBuf, length: u64) -> Result<Self> {
        let mut table = Self {
            path,
            length,
            reader: None,
            columns: StringRecord::new(),
            record: StringRecord::new(),
        };
        if length > 0 {
            let file = File::open(&table.path).map_err(|error| table.damaged(error))?;
            let mut reader = csv::Reader::from_reader(file.take(length));
            table.columns = reader.headers().map_err(|e| table.damaged(e))?.clone();
            table.reader = Some(reader);
        }
        Ok(table)
    }

    fn advance(&mut self) -> Result<bool> {
        let Some(reader) = &mut self.reader else {
            return Ok(false);
        };
        let more = reader.read_record(&mut self.record);
        Ok(more.map_err(|error| self.damaged(error))?)
    }

    fn row<R: Row>(&self) -> Result<R> {
        let row = if self.record.as_slice().contains('\'') {
            let mut plain: StringRecord = self.record.iter().map(fields::original).collect();
            plain.set_position(self.record.position().cloned());
            plain.deserialize(Some(&self.columns))
        } else {
            self.record.deserialize(Some(&self.columns))
        };
        Ok(row.map_err(|error| self.damaged(error))?)
    }

    fn next_row<R: Row>(&mut self) -> Result<Option<R>> {
        self.advance()?.then(|| self.row()).transpose()
    }

    fn damaged(&self, why: impl std::fmt::Display) -> BadInput {
        BadInput(format!(
            "{} is not as skewlab wrote it: {why}",
            self.path.display()
        ))
    }
}
