//! Runs every trial of a sweep, or of one shard, that a folder does not hold yet.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::runner::is_settled;
use super::{Bar, Runner};
use crate::results::Folder;
use crate::results::rows::TrialRow;

/// How a sweep ended.
pub struct Ending {
    pub was_interrupted: bool,
    pub has_failures: bool,
    /// In how many cells every trial was distorted.
    pub distorted_cells: usize,
}

#[derive(Default)]
struct Record {
    /// By cell and repeat: the attempts so far, and whether the last one stands.
    repeats: HashMap<(u32, u32), (u32, bool)>,
    cells: BTreeMap<u32, CellRecord>,
}

#[derive(Default)]
struct CellRecord {
    valid: u32,
    failed: u32,
    distorted: u32,
}

/// Cells take turns, so that a slow spell of the machine falls on all of them alike.
pub fn run(runner: &Runner, folder: &mut Folder, earlier: &[TrialRow]) -> Result<Ending> {
    let mut record = Record::default();
    earlier.iter().for_each(|row| record.add(row));
    let manifest = folder.manifest().clone();
    let (cells, trials) = (manifest.cells.len() as u32, manifest.trials);
    let is_ours = |&(cell, repeat): &(u32, u32)| {
        manifest.shard.is_none_or(|shard| {
            shard.holds(u64::from(cell - 1) * u64::from(trials) + u64::from(repeat))
        })
    };
    let slots = (1..=trials)
        .flat_map(|repeat| (1..=cells).map(move |cell| (cell, repeat)))
        .filter(is_ours);
    let bar = Bar::new(slots.clone().count());
    let mut was_interrupted = false;
    let mut hopeless = Vec::new();
    for slot @ (cell, _) in slots {
        let (done, is_settled) = record.repeats.get(&slot).copied().unwrap_or_default();
        if !is_settled && !hopeless.contains(&cell) {
            bar.show(manifest.cells[cell as usize - 1].labels().join(", "));
            was_interrupted = !runner.run_repeat(folder, slot, done, |attempt| {
                record.add(&attempt.row);
                bar.tell(&attempt);
            })?;
            // A cell that has never worked is broken, and its other trials would only wait to fail.
            if record
                .cells
                .get(&cell)
                .is_some_and(|cell| cell.failed > 0 && cell.valid + cell.distorted == 0)
            {
                hopeless.push(cell);
            }
        }
        if was_interrupted {
            break;
        }
        bar.step();
    }
    let is_distorted = |cell: &&CellRecord| cell.valid == 0 && cell.distorted > 0;
    Ok(Ending {
        was_interrupted,
        has_failures: record.cells.values().any(|cell| cell.failed > 0),
        distorted_cells: record.cells.values().filter(is_distorted).count(),
    })
}

impl Record {
    fn add(&mut self, row: &TrialRow) {
        let repeat = self.repeats.entry((row.cell, row.repeat)).or_default();
        *repeat = (*repeat).max((row.attempt, is_settled(row)));
        let cell = self.cells.entry(row.cell).or_default();
        match (&row.failure, row.valid) {
            (Some(_), _) => cell.failed += 1,
            (None, true) => cell.valid += 1,
            (None, false) => cell.distorted += 1,
        }
    }
}
