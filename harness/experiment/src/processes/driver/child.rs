//! One run of a user's program: how it starts, and what its end means.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use skewlab_lab::runner::{Barrier, Exit, Launch, Moment, NotRun, Order, Supervised, Usage, User};
use skewlab_lab::{Command, runner};

use super::output::{self, Notice};
use crate::ProcessFailed;
use crate::processes::plan::{Instance, Invocation, Spec, TrialValues};
use crate::results::rows::Ending;
use crate::trial::Trial;

/// A daemon has nobody to hand a status to, and these signals are the usual ways to stop one.
const CLEAN_FOR_DAEMONS: [i32; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGPIPE];

pub struct Child {
    spec: Arc<Spec>,
    process: Supervised,
    /// From 1, among the runs of its process.
    pub number: u32,
    barrier: Arc<Barrier>,
    label: String,
    invocation: Invocation,
    started: Moment,
    /// Since when the harness has been ending it, and why.
    ending: Option<(Moment, Ending)>,
    has_exited: bool,
    is_gone: bool,
    reader: JoinHandle<()>,
}

/// What has become of a run since it was last asked.
#[derive(Default)]
pub struct News {
    /// When its first process ended by itself, with a status that is accepted.
    pub finished: Option<Moment>,
    /// Why it has failed.
    pub failure: Option<String>,
    /// Nothing of it is left. The exit is the one that stands for the run.
    pub gone: Option<(Exit, Ending, Usage)>,
}

/// What a process keeps across its restarts.
pub struct Home<'a> {
    pub scratch: PathBuf,
    pub metrics: &'a Path,
    pub user: Option<&'a User>,
}

impl Home<'_> {
    pub fn values(&self, trial: &Trial) -> TrialValues {
        TrialValues {
            id: trial.recorder.id().0,
            seed: trial.seed(),
            scratch: self.scratch.display().to_string(),
            logs: trial.folders.logs_inside().display().to_string(),
        }
    }
}

/// With the folder and the variables of a process.
pub fn command(trial: &Trial, invocation: &Invocation, home: &Home) -> Command {
    let mut command = Command::new(&invocation.program);
    if let Some(user) = home.user.filter(|user| !user.is_current()) {
        command
            .env("HOME", &user.home)
            .envs([("USER", &user.name), ("LOGNAME", &user.name)]);
    }
    command
        .args(&invocation.arguments)
        .current_dir(&invocation.dir)
        .env("PWD", &invocation.dir)
        .env("SKEWLAB_METRICS", home.metrics)
        .env("SKEWLAB_OPERATIONS", trial.folders.operations())
        .env("SKEWLAB_SCRATCH", &home.scratch)
        .env("SKEWLAB_TRIAL", trial.recorder.id().0.to_string())
        .env("SKEWLAB_SEED", trial.seed().to_string())
        .envs(invocation.env.iter().cloned());
    command
}

impl Child {
    /// Does all that can be done ahead of its start.
    pub fn prepare(
        trial: &Trial,
        instance: &Instance,
        (index, number): (usize, u32),
        home: &Home,
        barrier: Arc<Barrier>,
        notices: &SyncSender<(usize, Notice)>,
    ) -> Result<Self> {
        let spec = instance.spec.clone();
        let invocation = instance.invocation(&home.values(trial));
        let log = trial.folders.open_log(&instance.label)?;

        let mut command = command(trial, &invocation, home);
        let is_read = spec.ready_log.is_some() || !spec.samples.is_empty();
        let (ours, theirs) = if spec.table.terminal.unwrap_or(is_read) {
            command.envs([("TERM", "dumb"), ("NO_COLOR", "1"), ("PAGER", "cat")]);
            // The process's own variables go before those.
            command.envs(invocation.env.iter().cloned());
            runner::terminal().context("cannot open a terminal for a process")?
        } else {
            runner::pipe()?
        };
        let mut launch =
            Launch::new([File::open("/dev/null")?.into(), theirs.try_clone()?, theirs]);
        (launch.user, launch.is_followed) = (home.user.cloned(), true);
        launch.barrier = Some(&barrier);
        let process = trial.lab.launch(instance.host, &command, launch)?;

        // A send fails only once the trial is over, when nobody needs to know.
        let (sender, theirs) = (notices.clone(), spec.clone());
        let tell = move |notice| drop(sender.send((index, notice)));
        let reader = thread::Builder::new()
            .name("output".into())
            .spawn(move || {
                let outcome = output::follow(ours.into(), log, &theirs, &tell);
                tell(Notice::OutputEnded(
                    number,
                    outcome.context("cannot write a process's log"),
                ));
            })?;
        Ok(Self {
            spec,
            process,
            number,
            barrier,
            label: instance.label.clone(),
            invocation,
            started: Moment::default(),
            ending: None,
            has_exited: false,
            is_gone: false,
            reader,
        })
    }

    pub fn await_prepared(&mut self) -> Result<()> {
        Ok(self.process.await_prepared()?)
    }

    /// It counts as started from `now`. Gives the barrier that the caller must open for that.
    pub fn release(&mut self, now: Moment) -> Arc<Barrier> {
        self.started = now;
        self.barrier.clone()
    }

    pub fn started(&self) -> Moment {
        self.started
    }

    /// Whether the program has been found and run. If it cannot be, the process has failed.
    pub fn is_under_way(&self) -> Result<bool, ProcessFailed> {
        let (label, Invocation { program, dir, .. }) = (&self.label, &self.invocation);
        let program = program.display();
        self.process.has_started().map_err(|NotRun(cause)| {
            ProcessFailed(match cause.kind() {
                _ if !dir.is_dir() => {
                    format!("process {label} has no working folder {}", dir.display())
                }
                ErrorKind::NotFound => format!(
                    "process {label} cannot start: {program} was not found. Is it installed?"
                ),
                _ => format!("process {label} cannot start {program}: {cause}"),
            })
        })
    }

    /// Whatever goes wrong here shows again in its [`news`](Self::news).
    pub fn is_on_its_way(&mut self) -> bool {
        self.process.refresh().is_ok()
            && matches!(self.process.has_started(), Ok(false))
            && self.process.exit().is_none()
    }

    /// In the background it runs as long as any of its processes, and otherwise as long as its first.
    pub fn is_running(&self) -> bool {
        !self.is_gone && (self.spec.background || !self.has_exited)
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// No status that it has `since` is a failure.
    pub fn end(&mut self, why: Ending, order: Order, since: Moment) -> Result<()> {
        self.ending.get_or_insert((since, why));
        self.order(order)
    }

    pub fn order(&mut self, order: Order) -> Result<()> {
        Ok(self.process.order(order)?)
    }

    pub fn confirm(&mut self) -> Result<()> {
        Ok(self.process.confirm()?)
    }

    pub fn news(&mut self) -> Result<News> {
        let mut news = News::default();
        self.process.refresh()?;
        let Some(first) = self.process.exit().filter(|_| !self.is_gone) else {
            return Ok(news);
        };
        let by_itself = self.ending_of(first) == Ending::Exited;
        let has_finished = by_itself && self.accepts(first);
        if !std::mem::replace(&mut self.has_exited, true) && by_itself {
            news.finished = has_finished.then_some(first.at);
            news.failure = (!has_finished).then(|| format!("it ended with {}", first.status()));
        }
        let remains = self.process.remains();
        let is_daemon = self.spec.background && has_finished;
        let of_daemon = self
            .process
            .crash()
            .or(remains.map(|it| it.last))
            .filter(|_| is_daemon);
        if let Some(exit) = of_daemon.filter(|&exit| self.ending_of(exit) == Ending::Exited) {
            let signal = exit.status().signal();
            if !self.accepts(exit) && !signal.is_some_and(|it| CLEAN_FOR_DAEMONS.contains(&it)) {
                news.failure = Some(format!("its daemon ended with {}", exit.status()));
            }
        }
        if let Some(remains) = remains {
            self.is_gone = true;
            let exit = of_daemon.unwrap_or(first);
            news.gone = Some((exit, self.ending_of(exit), remains.usage));
        }
        Ok(news)
    }

    fn ending_of(&self, exit: Exit) -> Ending {
        let by_harness = self.ending.filter(|&(since, _)| since <= exit.at);
        by_harness.map_or(Ending::Exited, |(_, why)| why)
    }

    fn accepts(&self, exit: Exit) -> bool {
        let accepted = self.spec.table.exit_codes.as_deref().unwrap_or(&[0]);
        exit.status()
            .code()
            .is_some_and(|code| accepted.contains(&(code as u8)))
    }

    /// Gives the log of a dead process a moment to be complete.
    pub fn await_log(&self) {
        let deadline = Instant::now() + Duration::from_millis(300);
        while !self.reader.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}
