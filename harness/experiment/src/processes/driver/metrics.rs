//! The file that `SKEWLAB_METRICS` names.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::sample::Sample;

const MAX_LINE_BYTES: usize = 64 << 10;

/// How much is read at a time, so that a flood cannot hold up the timeline.
const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Debug, PartialEq)]
pub enum Line {
    Sample(Sample),
    /// Why it is no sample.
    Bad(String),
}

pub struct MetricsFile {
    path: PathBuf,
    file: std::io::Take<File>,
    /// The start of a line whose end has not been written yet.
    partial: Vec<u8>,
    offset: u64,
    is_capped: bool,
}

impl MetricsFile {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file =
            File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
        // For whichever user the program becomes. Only the sandbox sees the file.
        file.set_permissions(PermissionsExt::from_mode(0o666))?;
        Ok(Self {
            path,
            file: file.take(u64::MAX),
            partial: Vec::new(),
            offset: 0,
            is_capped: false,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// From now on it ends where it ends now, even if a daemon goes on writing.
    pub fn cap(&mut self) -> Result<()> {
        let length = self.file.get_ref().metadata()?.len();
        self.file.set_limit(length.saturating_sub(self.offset));
        self.is_capped = true;
        Ok(())
    }

    /// The lines in the next chunk, or None if nothing is new.
    pub fn read(&mut self) -> Result<Option<Vec<Line>>> {
        let mut chunk = Vec::new();
        self.offset += (&mut self.file).take(CHUNK_BYTES).read_to_end(&mut chunk)? as u64;
        if chunk.is_empty() && self.is_capped && !self.partial.is_empty() {
            chunk.push(b'\n');
        }
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.partial
                .extend(piece.iter().take(MAX_LINE_BYTES - self.partial.len()));
            if piece.ends_with(b"\n") {
                lines.extend(parse(&std::mem::take(&mut self.partial)));
            }
        }
        Ok((!chunk.is_empty()).then_some(lines))
    }
}

fn parse(line: &[u8]) -> Option<Line> {
    let text = String::from_utf8_lossy(line);
    let text = text.trim_start_matches('\u{feff}').trim();
    (!text.is_empty()).then(|| match Sample::of_json(text) {
 Some(sample) => Line::Sample(sample),
        _ => Line::Bad(format!("SKEWLAB_METRICS got {text:.80}, which is not like {{\"metric\": \"put_ms\", \"value\": 12.5}}")),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_line_counts_once_it_is_whole_and_the_last_needs_no_line_break() {
        let dir = tempfile::tempdir().unwrap();
        let mut metrics = MetricsFile::create(dir.path().join("m")).unwrap();
        let mut writer = File::options().append(true).open(metrics.path()).unwrap();
        let sample = |value| {
            Line::Sample(Sample {
                metric: "x".into(),
                value,
                ..Sample::default()
            })
        };
        write!(writer, "\r\n{{\"metric\": \"x\", \"val").unwrap();
        assert_eq!(metrics.read().unwrap(), Some(vec![]));
        write!(writer, "ue\": 1}}\r\n{{\"value\": 2.5, \"metric\": \"x\"}}").unwrap();
        assert_eq!(metrics.read().unwrap(), Some(vec![sample(1.0)]));
        metrics.cap().unwrap();
        assert_eq!(metrics.read().unwrap(), Some(vec![sample(2.5)]));
        assert_eq!(metrics.read().unwrap(), None);
    }

    #[test]
    fn a_line_that_is_no_sample_is_named() {
        assert!(matches!(parse(b"put_ms=3"), Some(Line::Bad(why)) if why.contains("put_ms=3")));
    }
}
