//! From the name of a trace to its contents, which a process reads once and then shares.

mod columns;
mod layout;
mod mahimahi;
mod sample;
mod table;
#[cfg(test)]
mod tests;
mod time;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::layout::Layout;
use crate::Problem;
use crate::either::Either;
use crate::import::source::Source;
use crate::shape::MIN_RATE;
use crate::trace::{Course, Trace};

const NONE: &str = "none";

const LONGEST: Duration = Duration::from_secs(24 * 3_600);

/// Of a file in Mahimahi's format. So its lines can be counted in 32 bits.
const MAX_GIB: u64 = 2;

/// How much of a file decides its format.
const OPENING_BYTES: usize = 64 << 10;

/// A file with its length and the time when it was last written.
type Version = (PathBuf, u64, SystemTime);

/// A trace, with sentences that say what was made of its file.
type Loaded = (Trace, Vec<String>);

/// A file in Mahimahi's format or in columns, "sample:cellular", or "none". A table also says what the columns are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct TraceFile {
    written: Either<String, Box<Layout>>,
    #[serde(skip)]
    loaded: OnceLock<&'static Loaded>,
}

impl TraceFile {
    pub fn name(&self) -> &str {
        match &self.written {
            Either::Short(name) => name,
            Either::Long(layout) => &layout.file,
        }
    }

    /// Only the first call looks for the file. Gives sentences about its columns and rows.
    pub fn load(&self, base_dir: &Path) -> Result<&'static [String], Problem> {
        static CELLULAR: LazyLock<Loaded> =
            LazyLock::new(|| (Trace::new(Course::Chances(sample::cellular())), Vec::new()));
        let loaded = match (self.loaded.get(), &self.written) {
            (Some(&loaded), _) => loaded,
            _ if self.name().eq_ignore_ascii_case(NONE) => return Ok(&[]),
            _ if self.name() == sample::CELLULAR => &CELLULAR,
            (_, Either::Long(layout)) => shared(base_dir, layout)?,
            (_, Either::Short(name)) => shared(base_dir, &Layout::of(name))?,
        };
        Ok(&self.loaded.get_or_init(|| loaded).1)
    }

    /// None for "none", and before it is loaded.
    pub fn trace(&self) -> Option<&'static Trace> {
        self.loaded.get().map(|loaded| &loaded.0)
    }
}

/// A trace lives as long as the process, so that shapes can be copied freely.
fn shared(base_dir: &Path, layout: &Layout) -> Result<&'static Loaded, Problem> {
    static KNOWN: Mutex<Vec<(Version, Layout, &Loaded)>> = Mutex::new(Vec::new());
    let (name, path) = (&layout.file, base_dir.join(&layout.file));
    let unreadable = |error| Problem::at("", format!("cannot read {}: {error}", path.display()));
    let version = version(&path).map_err(unreadable)?;
    let mut known = KNOWN.lock().expect("reading a trace does not panic");
    if let Some((.., loaded)) = known.iter().find(|it| it.0 == version && it.1 == *layout) {
        return Ok(loaded);
    }
    let mut file = BufReader::with_capacity(OPENING_BYTES, File::open(&path).map_err(unreadable)?);
    let opening = file.fill_buf().map_err(unreadable)?;
    let (course, notes) = if layout.readings() == [None; 4] && is_mahimahis(opening) {
        let mistake = |(line, message)| Problem::at("", format!("{name}, line {line}: {message}"));
        let chances = mahimahi::read(file).map_err(mistake)?;
        (Course::Chances(chances), Vec::new())
    } else {
        let (steps, notes) = table::read(layout, &Source::read("trace", layout, base_dir)?)?;
        (Course::Steps(steps), notes)
    };
    let trace = Trace::new(course);
    if trace.mean_rate().is_some_and(|mean| mean < MIN_RATE) {
        let message = format!("{name}: its mean rate is below the lowest rate, {MIN_RATE}");
        return Err(Problem::at("", message));
    }
    let loaded = &*Box::leak(Box::new((trace, notes)));
    known.push((version, layout.clone(), loaded));
    Ok(loaded)
}

fn version(path: &Path) -> io::Result<Version> {
    let about = path.metadata()?;
    if !about.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    if about.len() > MAX_GIB << 30 {
        let message = format!("it is larger than the limit of {MAX_GIB} GiB");
        return Err(io::Error::other(message));
    }
    Ok((path.canonicalize()?, about.len(), about.modified()?))
}

/// Whether at least half of the lines are a lone number. So a bad line is named as such.
fn is_mahimahis(opening: &[u8]) -> bool {
    let text = String::from_utf8_lossy(opening);
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let lines = lines
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let numbers = lines.clone().filter(|line| line.parse::<f64>().is_ok());
    (1..=2 * numbers.count()).contains(&lines.count())
}
