//! Runs every trial of a sweep, or of one shard, that a folder does not hold yet.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use anyhow::Result;

use super::runner::Slot;
use super::{Bar, Job, Labs, Runner};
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
    /// By cell and repeat, for those that have been begun: the attempt that is due, if any is.
    repeats: HashMap<(u32, u32), Option<Slot>>,
    cells: BTreeMap<u32, CellRecord>,
}

#[derive(Default)]
struct CellRecord {
    valid: u32,
    failed: u32,
    distorted: u32,
    /// Whether this command has run it. Its cause of failure may have been mended since the last.
    is_tried: bool,
}

/// Cells take turns, so that a slow spell of the machine falls on all of them alike.
pub fn run(runner: &Runner, folder: &mut Folder, earlier: &[TrialRow]) -> Result<Ending> {
    let mut record = Record::default();
    earlier.iter().for_each(|row| record.add(runner, row));
    let manifest = folder.manifest().clone();
    let (cells, trials) = (manifest.cells.len() as u32, manifest.trials);
    let is_ours = |&(cell, repeat): &(u32, u32)| {
        manifest.shard.is_none_or(|shard| {
            shard.holds(u64::from(cell - 1) * u64::from(trials) + u64::from(repeat))
        })
    };
    let repeats = (1..=trials).flat_map(|repeat| (1..=cells).map(move |cell| (cell, repeat)));
    let record = RefCell::new(record);
    let due = (repeats.filter(is_ours)).filter_map(|repeat| record.borrow().due(repeat));
    let mut labs = Labs::new(runner.experiment.scenario.parallel, Bar::new(0));
    let mut was_interrupted = false;
    // A cell may look broken until a slower trial of it ends well, and so need a second pass.
    while !was_interrupted && let left @ 1.. = due.clone().count() {
        labs.bar.expect(left);
        let jobs = due.clone().map(|slot| {
            [Job {
                slot,
                ..Job::new(runner, 0, slot.cell, slot.repeat)
            }]
        });
        was_interrupted = !labs.run(&mut [folder], jobs, |bar, job, attempt| {
            let mut record = record.borrow_mut();
            record.add(runner, &attempt.row);
            record.cells.entry(job.slot.cell).or_default().is_tried = true;
            bar.tell(&attempt);
            ControlFlow::Continue(())
        })?;
    }
    let cells = record.take().cells;
    let is_distorted = |cell: &&CellRecord| cell.valid == 0 && cell.distorted > 0;
    Ok(Ending {
        was_interrupted,
        has_failures: cells.values().any(|cell| cell.failed > 0),
        distorted_cells: cells.values().filter(is_distorted).count(),
    })
}

impl Record {
    fn add(&mut self, runner: &Runner, row: &TrialRow) {
        let (retry, repeat) = (runner.retry(row), (row.cell, row.repeat));
        let due = self.repeats.entry(repeat).or_insert(retry);
        *due = due.zip(retry).map(|(earlier, retry)| earlier.max(retry));
        let cell = self.cells.entry(row.cell).or_default();
        match (&row.failure, row.valid) {
            (Some(_), _) => cell.failed += 1,
            (None, true) => cell.valid += 1,
            (None, false) => cell.distorted += 1,
        }
    }

    fn due(&self, (cell, repeat): (u32, u32)) -> Option<Slot> {
        // A cell that has never worked is broken, and its other trials would only wait to fail.
        let is_broken = |cell: &CellRecord| cell.is_tried && cell.valid + cell.distorted == 0;
        let first = Some(Slot::first(cell, repeat));
        let due = self.repeats.get(&(cell, repeat)).unwrap_or(&first);
        due.filter(|_| !self.cells.get(&cell).is_some_and(is_broken))
    }
}
