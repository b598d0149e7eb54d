//! Follows a process's run: its readiness, its timeout and its end.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Error, Result};
use skewlab_lab::runner::{Moment, Order};
use skewlab_net::units::{Span, millis};

use super::{Phase, Slot};
use crate::ProcessFailed;
use crate::processes::driver::child::Child;
use crate::processes::driver::entry::{Entry, Since};
use crate::processes::driver::ports;
use crate::processes::driver::question::Question;
use crate::processes::driver::sample::Sample;
use crate::processes::log_end;
use crate::processes::plan::Instance;
use crate::results::rows::{Ending, ProcessRow};
use crate::trial::Trial;

const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(600));
const DEFAULT_READY_TIMEOUT: Span = Span(Duration::from_secs(30));
const READY_CHECK_INTERVAL: Duration = Duration::from_millis(100);

impl Slot {
    /// Records what has become of its run.
    pub fn follow(&mut self, trial: &Trial, entries: &mut Vec<Entry>) -> Result<()> {
        let Some(child) = &mut self.child else {
            return Ok(());
        };
        let (index, started, number) = (self.index, child.started(), child.number);
        let news = match child.news() {
            Ok(news) => news,
            Err(error) => {
                self.child = None;
                return Err(self.fail(trial, Ending::Exited, &format!("{error:#}")));
            }
        };
        if let Err(failure) = child.is_under_way() {
            (self.child, self.phase, self.has_failed) = (None, Phase::Over, true);
            return Err(failure.into());
        }
        if let (Some(at), Some(metric)) = (news.finished, self.spec.table.timed.clone()) {
            let value = millis(at - started);
            entries.push(Entry::Sample {
                index,
                since: Since::Start(started),
                at,
                sample: Sample {
                    metric,
                    value,
                    ..Sample::default()
                },
            });
        }
        if let Some((exit, ending, usage)) = news.gone {
            let row = ProcessRow {
                trial: trial.recorder.id(),
                host: self.instance.host_name().to_owned(),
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
                is_crash: ending == Ending::Exited && exit.is_crash(),
            });
        }
        if let Some(failure) = news.failure {
            return Err(self.fail(trial, Ending::Exited, &failure));
        }
        if self.phase == Phase::Ready && !self.is_running() {
            self.phase = Phase::Over;
        }
        Ok(())
    }

    pub fn look_after(
        &mut self,
        trial: &Trial,
        now: Moment,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        if self.child.is_none() {
            return Ok(());
        }
        self.follow(trial, entries)?;
        self.read_metrics(trial, entries)?;
        let Some(child) = self.child.as_ref().filter(|child| !child.is_ending()) else {
            return Ok(());
        };
        let age = now - child.started();
        self.check_readiness(trial, age)?;
        let timeout = self
            .spec
            .table
            .timeout
            .or((!self.spec.background).then_some(DEFAULT_TIMEOUT));
        match timeout.filter(|timeout| self.is_running() && age > timeout.0) {
            Some(timeout) => Err(self.fail(
                trial,
                Ending::Timeout,
                &format!("it ran past its timeout of {timeout}"),
            )),
            None => Ok(()),
        }
    }

    fn check_readiness(&mut self, trial: &Trial, age: Duration) -> Result<()> {
        let Phase::Starting { has_logged } = self.phase else {
            return Ok(());
        };
        let Some(ready) = self.spec.table.ready.clone() else {
            if self.child.as_ref().map(Child::is_under_way).transpose()? == Some(true) {
                self.become_ready();
            }
            return Ok(());
        };
        let host = self.instance.host;
        let missing = match (&ready.log, ready.port) {
            (Some(line), _) if !has_logged => format!("no line of its output matched {line:?}"),
            (_, Some(port)) if !trial.lab.enter(host, || ports::is_bound(port))? => {
                format!("nothing listened on port {port}")
            }
            _ if !self.passes_ready_check(trial)? => "its `ready.command` did not succeed".into(),
            _ => {
                self.become_ready();
                return Ok(());
            }
        };
        let timeout = ready.timeout.unwrap_or(DEFAULT_READY_TIMEOUT);
        if self.is_silent() {
            let reason = format!("it ended before it was ready: {missing}");
            Err(self.fail(trial, Ending::Exited, &reason))
        } else if age > timeout.0 {
            let reason = format!("it was not ready within {timeout}: {missing}");
            Err(self.fail(trial, Ending::Timeout, &reason))
        } else {
            Ok(())
        }
    }

    /// Runs the command again if it has failed, after a rest.
    fn passes_ready_check(&mut self, trial: &Trial) -> Result<bool> {
        if let Some(check) = &mut self.ready_check {
            match check.answer()? {
                Some(Some(_)) => return Ok(true),
                Some(None) if Moment::now() > check.asked + READY_CHECK_INTERVAL => {}
                _ => return Ok(false),
            }
        }
        let (instance, user) = (&self.instance, self.user.as_ref());
        if !instance.has_ready_check() {
            return Ok(true);
        }
        self.ready_check = Some(Question::ask(trial, instance, user, Instance::ready_check)?);
        Ok(false)
    }

    fn become_ready(&mut self) {
        self.phase = if self.is_running() {
            Phase::Ready
        } else {
            Phase::Over
        };
    }

    fn fail(&mut self, trial: &Trial, why: Ending, reason: &str) -> Error {
        self.has_failed = true;
        let killed = self
            .end(why, Order::Kill, Moment::now())
            .and_then(|()| self.confirm());
        let also = killed
            .err()
            .map(|error| format!(", and could not be killed: {error:#}"));
        let also = also.unwrap_or_default();
        self.child.iter().for_each(Child::await_log);
        let log = log_end(&trial.folders.log_of(self.label()));
        ProcessFailed(format!(
            "process {} failed: {reason}{also}{log}",
            self.label()
        ))
        .into()
    }
}
