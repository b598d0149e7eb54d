//! The life of one process on one host, across its restarts.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use anyhow::{Error, Result};
use nix::sys::signal::Signal;
use skewlab_node::contract::TrueTime;

use super::child::{self, Child, Notice};
use super::entry::Entry;
use super::metrics::{Line, MetricsFile};
use super::{log_end, ports};
use crate::exit::ProcessFailed;
use crate::lab::process::usage::Exit;
use crate::plan::processes::Spec;
use crate::report::wording::printable;
use crate::results::rows::{Ending, ProcessRow};
use crate::run::Stage;
use crate::units::{Span, millis};

const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(600));
const DEFAULT_READY_TIMEOUT: Span = Span(Duration::from_secs(30));

/// A server may exit as soon as it has forked its daemon, which then gets this long to be ready.
const DAEMON_GRACE: Duration = Duration::from_secs(1);

pub struct Slot {
    pub spec: Arc<Spec>,
    index: usize,
    phase: Phase,
    /// The latest start's.
    child: Option<Child>,
    starts: u32,
    /// The logs that are still being read.
    open_outputs: u32,
    metrics: Option<MetricsFile>,
    has_bad_sample: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Waiting,
    Starting {
        has_logged: bool,
    },
    Ready,
    /// It has ended, or it was killed, or it takes no part.
    Over,
}

impl Slot {
    pub fn new(index: usize, spec: Arc<Spec>, takes_part: bool) -> Self {
        let phase = if takes_part {
            Phase::Waiting
        } else {
            Phase::Over
        };
        Self {
            spec,
            index,
            phase,
            child: None,
            starts: 0,
            open_outputs: 0,
            metrics: None,
            has_bad_sample: false,
        }
    }

    /// A process that is being restarted waits until its last run is gone, ports and all.
    pub fn is_waiting(&self) -> bool {
        self.phase == Phase::Waiting && !self.is_running()
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Over)
    }

    pub fn is_running(&self) -> bool {
        self.child
            .as_ref()
            .is_some_and(|child| child.exited.is_none())
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Over && !self.is_running()
    }

    pub fn is_silent(&self) -> bool {
        self.open_outputs == 0 && !self.is_running()
    }

    pub fn start(&mut self, stage: &Stage, notices: &SyncSender<(usize, Notice)>) -> Result<()> {
        self.phase = Phase::Over;
        let metrics = match &self.metrics {
            Some(metrics) => metrics,
            None => self.metrics.insert(MetricsFile::create(
                stage.private_file(&format!("{}.jsonl", self.label(stage))),
            )?),
        };
        self.child = Some(Child::spawn(stage, self.index, metrics.path(), notices)?);
        self.phase = if self.spec.table.ready.is_some() {
            Phase::Starting { has_logged: false }
        } else {
            Phase::Ready
        };
        self.starts += 1;
        self.open_outputs += 1;
        Ok(())
    }

    pub fn signal(&self, signal: Signal) {
        self.child.iter().for_each(|child| child.signal(signal));
    }

    /// Ends it, so that its status is no failure.
    pub fn end(&mut self, why: Ending, signal: Signal) {
        self.phase = Phase::Over;
        if let Some(child) = &mut self.child {
            child.note_memory(TrueTime(u64::MAX));
            child.ending.get_or_insert(why);
            child.signal(signal);
            child.signal(Signal::SIGCONT);
        }
    }

    pub fn kill(&mut self) {
        // One that has not started is not there to be killed.
        if self.child.is_some() {
            self.end(Ending::Killed, Signal::SIGKILL);
        }
    }

    pub fn restart(&mut self) {
        if self.child.is_some() {
            self.kill();
            self.phase = Phase::Waiting;
        }
    }

    pub fn take(&mut self, stage: &Stage, notice: Notice, entries: &mut Vec<Entry>) -> Result<()> {
        match notice {
            Notice::ReadyLine if matches!(self.phase, Phase::Starting { .. }) => {
                self.phase = Phase::Starting { has_logged: true }
            }
            Notice::ReadyLine => {}
            Notice::Line(at, line) => self.take_line(stage, at, line, entries),
            Notice::OutputEnded(outcome) => {
                self.open_outputs -= 1;
                outcome?;
            }
            Notice::Exited(at, exit) => self.exited(stage, at, exit?, entries)?,
        }
        Ok(())
    }

    fn take_line(&mut self, stage: &Stage, at: TrueTime, line: Line, entries: &mut Vec<Entry>) {
        let index = self.index;
        match line {
            Line::Sample { metric, value } => entries.push(Entry::Sample {
                index,
                at,
                metric,
                value,
            }),
            Line::Bad(why) if !self.has_bad_sample => {
                self.has_bad_sample = true;
                let detail = printable(&format!("{}: {why}", self.label(stage)));
                eprintln!(
                    "warning: in trial {}, this sample and any like it are left out. {detail}",
                    stage.trial.0
                );
                entries.push(Entry::BadSample { index, at, detail });
            }
            Line::Bad(_) => {}
        }
    }

    fn exited(
        &mut self,
        stage: &Stage,
        at: TrueTime,
        exit: Exit,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let Some(child) = &mut self.child else {
            return Ok(());
        };
        child.exited = Some(at);
        let (started, ending) = (child.started, child.ending.unwrap_or(Ending::Exited));
        let duration_ms = millis(at - started);
        let row = ProcessRow {
            trial: stage.trial,
            host: stage
                .plan
                .network
                .name(stage.plan.processes[self.index].host)
                .to_owned(),
            process: self.spec.name.clone(),
            start: self.starts,
            started_ms: 0.0,
            duration_ms,
            ending,
            exit_status: exit.status.code(),
            signal: exit.status.signal(),
            cpu_ms: millis(exit.cpu),
            peak_memory_bytes: child.peak_memory(&exit),
        };
        entries.push(Entry::Run { started, row });
        if ending != Ending::Exited {
            return Ok(());
        }
        let accepted = self.spec.table.exit_codes.as_deref().unwrap_or(&[0]);
        if !exit
            .status
            .code()
            .is_some_and(|code| accepted.contains(&(code as u8)))
        {
            return Err(self.fail(
                stage,
                Ending::Exited,
                &format!("it ended with {}", exit.status),
            ));
        }
        entries.extend(self.spec.table.timed.clone().map(|metric| Entry::Sample {
            index: self.index,
            at,
            metric,
            value: duration_ms,
        }));
        if self.phase == Phase::Ready {
            self.phase = Phase::Over;
        }
        Ok(())
    }

    pub fn look_after(
        &mut self,
        stage: &Stage,
        now: TrueTime,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        self.read_metrics(stage, entries)?;
        let (spec, is_running) = (self.spec.clone(), self.is_running());
        let Some(child) = self.child.as_mut().filter(|child| child.ending.is_none()) else {
            return Ok(());
        };
        child.note_memory(now);
        let (age, exited) = (now - child.started, child.exited);
        if let (Phase::Starting { has_logged }, Some(ready)) = (self.phase, &spec.table.ready) {
            let host = stage.plan.processes[self.index].host;
            let missing = match (&ready.log, ready.port) {
                (Some(line), _) if !has_logged => {
                    Some(format!("no line of its output matched {line:?}"))
                }
                (_, Some(port)) if !stage.lab.enter(host, || ports::is_bound(port))? => {
                    Some(format!("nothing listened on port {port}"))
                }
                _ => None,
            };
            let timeout = ready.timeout.unwrap_or(DEFAULT_READY_TIMEOUT);
            match missing {
                None => {
                    self.phase = if is_running {
                        Phase::Ready
                    } else {
                        Phase::Over
                    }
                }
                Some(missing) if exited.is_some_and(|at| now - at > DAEMON_GRACE) => {
                    return Err(self.fail(
                        stage,
                        Ending::Exited,
                        &format!("it ended before it was ready: {missing}"),
                    ));
                }
                Some(missing) if age > timeout.0 => {
                    return Err(self.fail(
                        stage,
                        Ending::Timeout,
                        &format!("it was not ready within {timeout}: {missing}"),
                    ));
                }
                Some(_) => {}
            }
        }
        let timeout = spec
            .table
            .timeout
            .or((!spec.background).then_some(DEFAULT_TIMEOUT));
        match timeout.filter(|timeout| is_running && age > timeout.0) {
            Some(timeout) => Err(self.fail(
                stage,
                Ending::Timeout,
                &format!("it ran past its timeout of {timeout}"),
            )),
            None => Ok(()),
        }
    }

    /// Takes some of the new lines of its metrics file, and says whether there may be more.
    pub fn read_metrics(&mut self, stage: &Stage, entries: &mut Vec<Entry>) -> Result<bool> {
        let Some(lines) = self
            .metrics
            .as_mut()
            .map(MetricsFile::read)
            .transpose()?
            .flatten()
        else {
            return Ok(false);
        };
        let now = TrueTime::now();
        lines
            .into_iter()
            .for_each(|line| self.take_line(stage, now, line, entries));
        Ok(true)
    }

    pub fn cap_metrics(&mut self) -> Result<()> {
        self.metrics.as_mut().map_or(Ok(()), MetricsFile::cap)
    }

    fn label<'a>(&self, stage: &Stage<'a>) -> &'a str {
        &stage.plan.processes[self.index].label
    }

    fn fail(&mut self, stage: &Stage, why: Ending, reason: &str) -> Error {
        self.end(why, Signal::SIGKILL);
        self.child.iter().for_each(Child::await_log);
        let log = log_end(&child::log_path(stage, self.index));
        ProcessFailed(format!(
            "process {} failed: {reason}{log}",
            self.label(stage)
        ))
        .into()
    }
}
