//! The job results that a CN has stored, on disk: a line with the format, then a line per entry.
//!
//! An entry is synced before any message relies on it, so it survives a loss of power.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::protocol::durable::JobEntry;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
}

pub struct JobJournal {
    file: File,
    path: PathBuf,
}

impl JobJournal {
    /// Also returns the entries that the journal holds.
    pub fn open(dir: &Path) -> Result<(Self, Vec<JobEntry>)> {
        let path = dir.join("jobs.jsonl");
        let open = || {
            fs::create_dir_all(dir)?;
            let mut file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(&path)?;
            let mut text = String::new();
            file.read_to_string(&mut text)?;
            // A kill can tear the last line, on which nothing relies yet.
            text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
            let mut lines = text.lines();
            let header = lines
                .next()
                .map(serde_json::from_str::<Header>)
                .transpose()?;
            if let Some(Header { format }) = header {
                ensure!(
                    format == FORMAT,
                    "its format is {format}, and this node reads format {FORMAT}"
                );
            }
            let entries = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
            file.set_len(text.len() as u64)?;
            let mut journal = Self {
                file,
                path: path.clone(),
            };
            if header.is_none() {
                journal.append(&Header { format: FORMAT })?;
            }
            // A killed process may have left an entry that it never synced, and the names are new.
            journal.file.sync_all()?;
            for folder in [dir, &dir.join("..")] {
                File::open(folder)?.sync_all()?;
            }
            Ok((journal, entries))
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn append(&mut self, entry: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.file
            .write_all(&line)
            .and_then(|()| self.file.sync_data())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use skewlab_contract::JobId;

    const SAMPLE: &str = include_str!("../../tests/samples/jobs-1.jsonl");

    fn holding(text: &str) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("jobs.jsonl"), text).unwrap();
        dir
    }

    #[test]
    fn the_kept_sample_of_format_1_opens() {
        let (_, entries) = JobJournal::open(holding(SAMPLE).path()).unwrap();
        assert_eq!((entries.len(), entries[1].results[0].job), (2, JobId(7)));
    }

    #[test]
    fn a_journal_torn_anywhere_keeps_its_whole_entries_and_takes_more() {
        let (_, all) = JobJournal::open(holding(SAMPLE).path()).unwrap();
        for end in 0..SAMPLE.len() {
            let dir = holding(&SAMPLE[..end]);
            let (mut journal, kept) = JobJournal::open(dir.path()).unwrap();
            assert_eq!(
                kept.len(),
                SAMPLE[..end].matches('\n').count().saturating_sub(1)
            );
            all[kept.len()..]
                .iter()
                .for_each(|entry| journal.append(entry).unwrap());
            assert_eq!(JobJournal::open(dir.path()).unwrap().1, all);
        }
    }

    #[test]
    fn a_damaged_or_later_journal_is_never_taken_for_an_empty_one() {
        assert!(JobJournal::open(holding(&SAMPLE.replace("job", "jbo")).path()).is_err());
        assert!(JobJournal::open(holding("{\"format\":2}\n").path()).is_err());
    }
}
