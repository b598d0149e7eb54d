//! One run of a user's program, with a thread that reads its output and one that awaits its end.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc::SyncSender;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, killpg};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::Pid;
use skewlab_node::contract::TrueTime;

use super::metrics::Line;
use super::output;
use crate::exit::ProcessFailed;
use crate::lab::process::usage::{self, Exit};
use crate::plan::processes::TrialValues;
use crate::results::rows::Ending;
use crate::run::Stage;

/// What a process's threads tell the harness.
pub enum Notice {
    ReadyLine,
    Line(TrueTime, Line),
    OutputEnded(Result<()>),
    Exited(TrueTime, Result<Exit>),
}

pub struct Child {
    pub started: TrueTime,
    pub exited: Option<TrueTime>,
    /// Why the harness ended it, if it did.
    pub ending: Option<Ending>,
    pid: Pid,
    reader: JoinHandle<()>,
    /// The harness's own peak when it forked, which the kernel counts toward the child's.
    inherited_memory: u64,
    sampled_memory: Option<u64>,
    next_sample: TrueTime,
}

pub fn log_path(stage: &Stage, index: usize) -> PathBuf {
    stage
        .logs()
        .join(format!("{}.log", stage.plan.processes[index].label))
}

impl Child {
    pub fn spawn(
        stage: &Stage,
        index: usize,
        metrics: &Path,
        notices: &SyncSender<(usize, Notice)>,
    ) -> Result<Self> {
        let instance = &stage.plan.processes[index];
        let spec = instance.spec.clone();
        let scratch = stage.scratch(&instance.label)?;
        let values = TrialValues {
            id: stage.trial.0,
            seed: stage.seed,
            scratch: scratch.display().to_string(),
            logs: stage.logs().display().to_string(),
        };
        let invocation = instance.invocation(&values);
        let log = log_path(stage, index);
        let log = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .with_context(|| format!("cannot write {}", log.display()))?;

        let mut command = stage.lab.command(instance.host, &invocation.program);
        let is_read = spec.ready_log.is_some() || !spec.samples.is_empty();
        let (ours, theirs) = if spec.table.terminal.unwrap_or(is_read) {
            command.envs([("TERM", "dumb"), ("NO_COLOR", "1"), ("PAGER", "cat")]);
            terminal().context("cannot open a terminal for a process")?
        } else {
            io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into()))?
        };
        command
            .args(&invocation.arguments)
            .current_dir(&invocation.dir)
            .env("PWD", &invocation.dir);
        command
            .env("SKEWLAB_METRICS", metrics)
            .env("SKEWLAB_SCRATCH", &scratch);
        command
            .env("SKEWLAB_TRIAL", values.id.to_string())
            .env("SKEWLAB_SEED", values.seed.to_string());
        command
            .envs(invocation.env)
            .stdin(Stdio::null())
            .stdout(theirs.try_clone()?)
            .stderr(theirs);
        let started = TrueTime::now();
        let child = command.spawn().map_err(|error| {
            let program = invocation.program.display();
            ProcessFailed(match error.kind() {
                _ if !invocation.dir.is_dir() => format!(
                    "process {} has no working folder {}",
                    instance.label,
                    invocation.dir.display()
                ),
                ErrorKind::NotFound => format!(
                    "process {} cannot start: {program} was not found. Is it installed?",
                    instance.label
                ),
                _ => format!("process {} cannot start {program}: {error}", instance.label),
            })
        })?;
        stage.watch_process(child.id());
        let pid = Pid::from_raw(child.id() as i32);

        // A send fails only once the trial is over, when nobody needs to know.
        let sender = notices.clone();
        let tell = move |notice| drop(sender.send((index, notice)));
        let tell_exit = tell.clone();
        thread::Builder::new().name("exit".into()).spawn(move || {
            let exit = usage::wait(child);
            tell_exit(Notice::Exited(TrueTime::now(), exit));
        })?;
        let reader = thread::Builder::new()
            .name("output".into())
            .spawn(move || {
                let outcome = output::follow(ours.into(), log, &spec, &tell);
                tell(Notice::OutputEnded(
                    outcome.context("cannot write a process's log"),
                ));
            })?;
        let inherited_memory = peak_memory_of("self").unwrap_or(u64::MAX);
        Ok(Self {
            started,
            exited: None,
            ending: None,
            pid,
            reader,
            inherited_memory,
            sampled_memory: None,
            next_sample: started,
        })
    }

    /// It goes to the whole group.
    pub fn signal(&self, signal: Signal) {
        killpg(self.pid, signal).ok();
    }

    /// Samples often at first, so that a short run is seen too.
    pub fn note_memory(&mut self, now: TrueTime) {
        if self.exited.is_none() && now >= self.next_sample {
            self.sampled_memory = self
                .sampled_memory
                .max(peak_memory_of(&self.pid.to_string()));
            self.next_sample = now + ((now - self.started) / 4).min(Duration::from_millis(250));
        }
    }

    /// The kernel's figure where it is the program's own, and otherwise the last sample.
    pub fn peak_memory(&self, exit: &Exit) -> Option<u64> {
        Some(exit.peak_memory)
            .filter(|&peak| peak > self.inherited_memory)
            .or(self.sampled_memory)
    }

    /// Gives the log of a dead process a moment to be complete.
    pub fn await_log(&self) {
        let deadline = Instant::now() + Duration::from_millis(300);
        while !self.reader.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn peak_memory_of(process: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kib.trim().trim_end_matches(" kB").parse::<u64>().ok()? * 1024)
}

/// Most programs hold their output back in a pipe, but write each line at once to a terminal.
fn terminal() -> Result<(OwnedFd, OwnedFd)> {
    let ends = openpty(
        &Winsize {
            ws_row: 50,
            ws_col: 200,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
        None,
    )?;
    let mut modes = tcgetattr(&ends.slave)?;
    cfmakeraw(&mut modes);
    tcsetattr(&ends.slave, SetArg::TCSANOW, &modes)?;
    for end in [&ends.master, &ends.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((ends.master, ends.slave))
}
