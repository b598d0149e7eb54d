//! Tables, statistics and figures, from a result folder alone.
//!
//! A new table is a line in [`TABLES`], and a new figure a line in [`figures::ALL`]. A new numeric
//! column of `trials.csv` reaches `summary.csv` and [`Study`] by itself.

#[cfg(test)]
mod alarm_tests;
pub mod cell_table;
pub mod draw;
pub mod factor;
pub mod figures;
mod findings;
mod history;
mod html;
mod jobs;
pub mod measures;
#[cfg(test)]
pub(crate) mod sample;
pub mod stats;
pub mod study;
pub mod summary_csv;
pub mod table;
mod tables;
#[cfg(test)]
mod tests;
mod trust;
pub mod wording;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::check::patterns;
use crate::results::{FIGURES, REPORT, SUMMARY};
use study::Study;
use table::Table;
use trust::Trust;

/// Each gives a table without rows where it does not apply.
const TABLES: &[fn(&Study) -> Table] = &[
    tables::views,
    tables::faults,
    jobs::table,
    history::records,
    history::storage,
    tables::metrics,
    tables::checks,
];

/// A longer summary may scroll its first lines out of sight, so it repeats its alarms.
const SCREEN_LINES: usize = 20;

/// The terminal's summary.
pub fn summary(dir: &Path) -> Result<String> {
    Ok(Summary::of(&Study::load(dir)?)?.text())
}

/// Writes `summary.csv`, `report.html` and `figures/`, and returns the terminal's summary.
pub fn finish(dir: &Path) -> Result<String> {
    let study = Study::load(dir)?;
    let summary = Summary::of(&study)?;
    write(&dir.join(SUMMARY), &summary_csv::render(&study)?)?;
    let mut figures = Vec::new();
    for draw in figures::ALL {
        figures.extend(draw(&study)?);
    }
    for figure in &figures {
        let name = format!("{}.svg", figure.name);
        write(&dir.join(FIGURES).join(name), figure.svg.as_bytes())?;
    }
    let page = html::render(&study, &summary, &figures)?;
    write(&dir.join(REPORT), page.as_bytes())?;
    Ok(summary.text())
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, content))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// What the terminal and the page both say.
struct Summary {
    /// What a reader must know before any number.
    alarms: Vec<String>,
    headlines: Vec<String>,
    tables: Vec<Table>,
    findings: Vec<Table>,
    trust: Trust,
}

impl Summary {
    fn of(study: &Study) -> Result<Self> {
        let mut alarms = findings::failures::all(study);
        let unmatched = patterns::unmatched(&study.results)?;
        alarms.extend(
            unmatched
                .iter()
                .map(|it| format!("Not measured: {}.", it.headline())),
        );
        let tables = TABLES.iter().map(|table| table(study));
        Ok(Self {
            alarms,
            tables: tables.filter(|table| !table.rows.is_empty()).collect(),
            headlines: findings::headlines::all(study),
            findings: findings::all(study),
            trust: Trust::of(study),
        })
    }

    /// The conclusions come last, where a terminal leaves them in sight.
    fn text(&self) -> String {
        let tables = self.tables.iter().chain(&self.findings).map(Table::text);
        let headlines: String = self
            .headlines
            .iter()
            .map(|text| wording::paragraph(text))
            .collect();
        let parts: Vec<_> = tables.chain([headlines + &self.trust.text()]).collect();
        let body = parts.join("\n");
        let alarms: String = self
            .alarms
            .iter()
            .map(|text| wording::paragraph(text))
            .collect();
        match body.lines().count() {
            _ if alarms.is_empty() => body,
            ..SCREEN_LINES => format!("{alarms}\n{body}"),
            _ => format!("{alarms}\n{body}\n{alarms}"),
        }
    }
}
