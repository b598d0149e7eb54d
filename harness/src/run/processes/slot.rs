//! The life of one process on one host, across its restarts.

use std::collections::{BTreeSet, VecDeque};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use skewlab_node::contract::TrueTime;

use super::child::{self, Child, Home, Notice};
use super::entry::{Entry, Since};
use super::metrics::{Line, MetricsFile};
use super::{log_end, ports};
use crate::exit::ProcessFailed;
use crate::lab::process::{Gate, Order, User};
use crate::plan::processes::Spec;
use crate::plan::timeline::Fault;
use crate::report::wording::printable;
use crate::results::rows::{Ending, ProcessRow};
use crate::run::Stage;
use crate::units::{Span, millis};

const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(600));
const DEFAULT_READY_TIMEOUT: Span = Span(Duration::from_secs(30));

pub struct Slot {
    pub spec: Arc<Spec>,
    index: usize,
    user: Option<User>,
    phase: Phase,
    /// The latest start's.
    child: Option<Child>,
    prepared: VecDeque<Child>,
    /// How many runs have been prepared.
    runs: u32,
    /// It was paused between the two halves of a restart.
    starts_paused: bool,
    /// The runs whose logs are still being read.
    open_outputs: BTreeSet<u32>,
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
    pub fn new(index: usize, spec: Arc<Spec>, user: Option<User>, takes_part: bool) -> Self {
        let phase = if takes_part {
            Phase::Waiting
        } else {
            Phase::Over
        };
        Self {
            spec,
            index,
            user,
            phase,
            child: None,
            prepared: VecDeque::new(),
            runs: 0,
            starts_paused: false,
            open_outputs: BTreeSet::new(),
            metrics: None,
            has_bad_sample: false,
        }
    }

    /// A process that is being restarted waits until its last run is gone, ports and all.
    pub fn is_waiting(&self) -> bool {
        self.phase == Phase::Waiting && self.is_gone()
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Over)
    }

    fn is_running(&self) -> bool {
        self.child.as_ref().is_some_and(Child::is_running)
    }

    /// Whether nothing that it started is left.
    pub fn is_gone(&self) -> bool {
        self.child.as_ref().is_none_or(Child::is_gone)
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Over && !self.is_running()
    }

    pub fn is_silent(&self) -> bool {
        self.open_outputs.is_empty() && self.is_gone()
    }

    /// Prepares one more run, which waits at `gate`.
    pub fn prepare(
        &mut self,
        stage: &Stage,
        gate: Arc<Gate>,
        notices: &SyncSender<(usize, Notice)>,
    ) -> Result<()> {
        let label = self.label(stage);
        let metrics = match &self.metrics {
            Some(metrics) => metrics,
            None => self.metrics.insert(MetricsFile::create(
                stage.folders.private_file(&format!("{label}.jsonl")),
            )?),
        };
        let user = self.user.as_ref();
        let home = Home {
            scratch: &stage.folders.scratch(label, user)?,
            metrics: metrics.path(),
            user,
        };
        self.runs += 1;
        let child = Child::prepare(stage, (self.index, self.runs), &home, gate, notices);
        self.prepared
            .push_back(child.with_context(|| format!("cannot start process {label}"))?);
        Ok(())
    }

    pub fn is_prepared(&self) -> bool {
        !self.prepared.is_empty()
    }

    pub fn await_prepared(&mut self) -> Result<()> {
        self.prepared.iter_mut().try_for_each(Child::await_prepared)
    }

    /// Takes its next prepared run. Gives the gate that the caller must open.
    pub fn release(&mut self, now: TrueTime) -> Option<Arc<Gate>> {
        let child = self.child.insert(self.prepared.pop_front()?);
        self.phase = Phase::Starting { has_logged: false };
        self.open_outputs.insert(child.number);
        Some(child.release(now))
    }

    /// Call it once its gate is open.
    pub fn catch_up_on_faults(&mut self) -> Result<()> {
        match std::mem::take(&mut self.starts_paused) {
            true => self
                .hit(Fault::Pause, TrueTime::now())
                .and_then(|()| self.confirm()),
            false => Ok(()),
        }
    }

    /// Gives up the runs that have not started.
    pub fn retire(&mut self) {
        self.prepared.clear();
    }

    /// Sets a fault going. One that has not started is not there to be hit.
    pub fn hit(&mut self, fault: Fault, now: TrueTime) -> Result<()> {
        let Some(child) = &mut self.child else {
            return Ok(());
        };
        self.starts_paused = fault == Fault::Pause && self.phase == Phase::Waiting;
        match fault {
            Fault::Pause => child.order(Order::Pause),
            Fault::Resume => child.order(Order::Resume),
            Fault::Kill => self.end(Ending::Killed, Order::Kill, now),
            Fault::Restart => {
                self.phase = Phase::Waiting;
                child.end(Ending::Killed, Order::Kill, now)
            }
        }
    }

    /// Sets its end going. No status that it has `since` is a failure.
    pub fn end(&mut self, why: Ending, order: Order, since: TrueTime) -> Result<()> {
        self.phase = Phase::Over;
        self.child
            .as_mut()
            .map_or(Ok(()), |child| child.end(why, order, since))
    }

    /// Waits until what was set going is in force.
    pub fn confirm(&mut self) -> Result<()> {
        self.child.as_mut().map_or(Ok(()), Child::confirm)
    }

    pub fn take(&mut self, stage: &Stage, notice: Notice, entries: &mut Vec<Entry>) -> Result<()> {
        match notice {
            Notice::ReadyLine if matches!(self.phase, Phase::Starting { .. }) => {
                self.phase = Phase::Starting { has_logged: true }
            }
            Notice::ReadyLine => {}
            Notice::Line(at, line) => self.take_line(stage, at, line, entries),
            Notice::OutputEnded(run, outcome) => {
                self.open_outputs.remove(&run);
                outcome?;
            }
        }
        Ok(())
    }

    fn take_line(&mut self, stage: &Stage, at: TrueTime, line: Line, entries: &mut Vec<Entry>) {
        let index = self.index;
        match line {
            Line::Sample { metric, value } => entries.push(Entry::Sample {
                index,
                since: Since::Origin(self.child.as_ref().map_or(at, Child::started)),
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

    /// Records what has become of its run.
    pub fn follow(&mut self, stage: &Stage, entries: &mut Vec<Entry>) -> Result<()> {
        let Some(child) = &mut self.child else {
            return Ok(());
        };
        let (index, started, number) = (self.index, child.started(), child.number);
        let news = match child.news() {
            Ok(news) => news,
            Err(error) => {
                self.child = None;
                return Err(self.fail(stage, Ending::Exited, &format!("{error:#}")));
            }
        };
        if let Err(failure) = child.is_under_way() {
            (self.child, self.phase) = (None, Phase::Over);
            return Err(failure.into());
        }
        if let (Some(at), Some(metric)) = (news.finished, self.spec.table.timed.clone()) {
            let value = millis(at - started);
            entries.push(Entry::Sample {
                index,
                since: Since::Start(started),
                at,
                metric,
                value,
            });
        }
        if let Some((exit, ending, usage)) = news.gone {
            let row = ProcessRow {
                trial: stage.trial,
                host: stage
                    .plan
                    .network
                    .name(stage.plan.processes[index].host)
                    .to_owned(),
                process: self.spec.name.clone(),
                start: number,
                started_ms: 0.0,
                duration_ms: millis(exit.at - started),
                ending,
                exit_status: exit.status().code(),
                signal: exit.status().signal(),
                cpu_ms: millis(usage.cpu),
                peak_memory_bytes: usage.peak_memory,
            };
            entries.push(Entry::Run {
                started,
                row,
                usage,
            });
        }
        if let Some(failure) = news.failure {
            return Err(self.fail(stage, Ending::Exited, &failure));
        }
        if self.phase == Phase::Ready && !self.is_running() {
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
        if self.child.is_none() {
            return Ok(());
        }
        self.follow(stage, entries)?;
        self.read_metrics(stage, entries)?;
        let Some(child) = self.child.as_ref().filter(|child| !child.is_ending()) else {
            return Ok(());
        };
        let age = now - child.started();
        self.check_readiness(stage, age)?;
        let timeout = self
            .spec
            .table
            .timeout
            .or((!self.spec.background).then_some(DEFAULT_TIMEOUT));
        match timeout.filter(|timeout| self.is_running() && age > timeout.0) {
            Some(timeout) => Err(self.fail(
                stage,
                Ending::Timeout,
                &format!("it ran past its timeout of {timeout}"),
            )),
            None => Ok(()),
        }
    }

    fn check_readiness(&mut self, stage: &Stage, age: Duration) -> Result<()> {
        let Phase::Starting { has_logged } = self.phase else {
            return Ok(());
        };
        let Some(ready) = &self.spec.table.ready else {
            if self.child.as_ref().map(Child::is_under_way).transpose()? == Some(true) {
                self.become_ready();
            }
            return Ok(());
        };
        let host = stage.plan.processes[self.index].host;
        let missing = match (&ready.log, ready.port) {
            (Some(line), _) if !has_logged => format!("no line of its output matched {line:?}"),
            (_, Some(port)) if !stage.lab.enter(host, || ports::is_bound(port))? => {
                format!("nothing listened on port {port}")
            }
            _ => {
                self.become_ready();
                return Ok(());
            }
        };
        let timeout = ready.timeout.unwrap_or(DEFAULT_READY_TIMEOUT);
        if self.is_silent() {
            let reason = format!("it ended before it was ready: {missing}");
            Err(self.fail(stage, Ending::Exited, &reason))
        } else if age > timeout.0 {
            let reason = format!("it was not ready within {timeout}: {missing}");
            Err(self.fail(stage, Ending::Timeout, &reason))
        } else {
            Ok(())
        }
    }

    fn become_ready(&mut self) {
        self.phase = if self.is_running() {
            Phase::Ready
        } else {
            Phase::Over
        };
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

    pub fn label<'a>(&self, stage: &Stage<'a>) -> &'a str {
        &stage.plan.processes[self.index].label
    }

    fn fail(&mut self, stage: &Stage, why: Ending, reason: &str) -> Error {
        let killed = self
            .end(why, Order::Kill, TrueTime::now())
            .and_then(|()| self.confirm());
        let also = killed
            .err()
            .map(|error| format!(", and could not be killed: {error:#}"));
        let also = also.unwrap_or_default();
        self.child.iter().for_each(Child::await_log);
        let log = log_end(&child::log_path(stage, self.index));
        ProcessFailed(format!(
            "process {} failed: {reason}{also}{log}",
            self.label(stage)
        ))
        .into()
    }
}
