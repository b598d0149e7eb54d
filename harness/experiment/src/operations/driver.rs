//! Notes when the clients' lines come, and checks them once the trial is over.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use skewlab_lab::runner::{Barrier, Moment, Priority, RaisedPriority};

use super::check::{Finding, check};
use super::log;
use super::measures::LATENCY;
use super::model::Operations;
use crate::processes::place;
use crate::results::labels;
use crate::results::rows::{MetricRow, OperationRow, Phase};
use crate::trial::{Driver, Progress, Recorder, Trial, is_any_readable};
use crate::{ProcessFailed, Violation};

/// A client may round its times to the second.
const ROUNDING: Duration = Duration::from_secs(1);

/// Each length that the log was seen to have, and when.
type Growth = Vec<(u64, Moment)>;

pub struct Listener {
    table: Operations,
    path: PathBuf,
    /// Where the log is kept, for other tools.
    copy: PathBuf,
    stop: Arc<Barrier>,
    /// None where no workload runs.
    watcher: Option<JoinHandle<Result<Growth>>>,
}

impl Listener {
    pub fn start(table: Operations, trial: &Trial) -> Result<Self> {
        let (path, stop) = (trial.folders.operations(), Arc::new(Barrier::new()?));
        let mut watcher = None;
        if trial.runs_workloads() {
            let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
                .context("cannot watch the operations; raise fs.inotify.max_user_instances")?;
            inotify::add_watch(&changes, &path, WatchFlags::MODIFY)?;
            let (file, stop) = (File::open(&path)?, stop.clone());
            let thread = thread::Builder::new().name("operations".into());
            watcher = Some(thread.spawn(move || watch(&file, &changes, &stop))?);
        }
        Ok(Self {
            table,
            path,
            copy: trial.folders.logs().join("operations.jsonl"),
            stop,
            watcher,
        })
    }

    fn read(&self, growth: Result<Growth>, recorder: &Recorder) -> Result<Vec<OperationRow>> {
        std::fs::copy(&self.path, &self.copy)?;
        let (growth, clock, now) = (growth?, recorder.clock(), Moment::now());
        let earliest = Moment(recorder.built.0.saturating_sub(ROUNDING.as_nanos() as u64));
        let time = |end: u64, own: Option<(&str, &str)>| {
            let seen = growth
                .get(growth.partition_point(|it| it.0 < end))
                .map_or(now, |it| it.1);
            let own = own.map(|own| place(own, clock, earliest..=seen + ROUNDING).map(|it| it.at));
            Some(clock.ms(own.unwrap_or(Some(seen))?))
        };
        log::read(File::open(&self.path)?, self.table.model, time)
    }
}

fn watch(log: &File, changes: &OwnedFd, stop: &Barrier) -> Result<Growth> {
    let (_priority, mut growth) = (RaisedPriority::ask(Priority::Timeline), Growth::new());
    loop {
        is_any_readable([changes.as_fd(), stop.as_fd()], Duration::from_secs(1))?;
        let is_last = is_any_readable([stop.as_fd()], Duration::ZERO)?;
        // It fails only if nothing has changed.
        rustix::io::read(changes, &mut [0; 1024]).ok();
        let (length, before) = (log.metadata()?.len(), growth.last().map_or(0, |it| it.0));
        ensure!(
            length >= before,
            "a client has overwritten it; open it to append"
        );
        growth.extend((length > before).then(|| (length, Moment::now())));
        if is_last {
            return Ok(growth);
        }
    }
}

impl Driver for Listener {
    fn advance(&mut self, _: &mut Trial) -> Result<Progress> {
        Ok(Progress::Done)
    }

    fn finish(mut self: Box<Self>, recorder: &mut Recorder, end: Moment) -> Result<Vec<Violation>> {
        let Some(watcher) = self.watcher.take() else {
            return Ok(Vec::new());
        };
        self.stop.open()?;
        let growth = watcher.join().map_err(|_| anyhow!("a thread panicked"))?;
        let mut operations = (self.read(growth, recorder)).map_err(|error| {
            ProcessFailed(format!("the log of operations is malformed: {error:#}"))
        })?;
        let finding = check(&mut operations, self.table.model, self.table.time_limit.0)?;
        let end = recorder.clock().ms(end);
        for mut operation in operations {
            operation.trial = recorder.id();
            recorder.write(&operation)?;
            if let Some(at_ms) = operation
                .completed_ms
                .filter(|&at| operation.is_ok() && at <= end)
            {
                write_sample(recorder, operation, at_ms)?;
            }
        }
        Ok(match finding {
            Finding::Holds => Vec::new(),
            Finding::Violated(violation) => vec![violation],
            Finding::Undecided(why) => {
                recorder.row.undecided = Some(why);
                Vec::new()
            }
        })
    }
}

fn write_sample(recorder: &mut Recorder, operation: OperationRow, at_ms: f64) -> Result<()> {
    let value = ((at_ms - operation.invoked_ms).max(0.0) * 1e3).round() / 1e3;
    recorder.note_span(LATENCY, operation.invoked_ms, Some(value));
    let (process, host) = OperationRow::SOURCE;
    recorder.write(&MetricRow {
        trial: operation.trial,
        host: host.into(),
        process: process.into(),
        metric: LATENCY.into(),
        value,
        at_ms,
        labels: labels::join(&BTreeMap::from([("f".into(), operation.f)])),
        phase: (!recorder.is_warm(at_ms)).then_some(Phase::Warmup),
        ..MetricRow::default()
    })
}

impl Drop for Listener {
    fn drop(&mut self) {
        // The thread ends with the process at the latest.
        self.stop.open().ok();
    }
}
