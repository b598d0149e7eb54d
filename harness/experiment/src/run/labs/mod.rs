//! Runs trials in as many labs at once as is wanted, and stores them.
//!
//! Every command that repeats trials gives its jobs to [`Labs`], whether they are a whole sweep, one
//! shard of it, the pairs of a comparison or a round of probes.

mod ended;
mod job;
mod room;
mod wave;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use skewlab_lab::runner;
use skewlab_net::wording::count;

use self::ended::Ended;
pub use self::job::Job;
use self::room::Room;
use self::wave::{Lab, Wave};
use super::{Attempt, Bar};
use crate::results::Folder;
use crate::scenario::tables::Parallel;

/// A run that nobody chose to make serial suggests `--parallel` once it has lasted this long.
const LONG_RUN: Duration = Duration::from_secs(30);

pub struct Labs {
    pub bar: Bar,
    wanted: Parallel,
    room: Room,
    /// When to suggest `--parallel`, unless that has been done or is not needed.
    suggestion: Option<Instant>,
    /// How many trials have been run again because other labs may have disturbed them.
    disturbed: usize,
}

impl Labs {
    pub fn new(wanted: Option<Parallel>, bar: Bar) -> Self {
        Self {
            bar,
            wanted: wanted.unwrap_or(Parallel::Labs(1)),
            room: Room::new(std::thread::available_parallelism().map_or(1, usize::from)),
            suggestion: wanted.is_none().then(|| Instant::now() + LONG_RUN),
            disturbed: 0,
        }
    }

    /// How many labs the next wave may have.
    pub fn most(&self) -> usize {
        match self.wanted {
            Parallel::Labs(labs) => labs,
            Parallel::Auto => self.room.labs(),
        }
    }

    /// Runs each job, again while it is distorted and has retries left. `take` sees each attempt
    /// that is stored, and can stop further ones from starting. Returns false if interrupted.
    ///
    /// The jobs of a group are measured under the same load: in one wave, or each alone. A group is
    /// taken only when its labs are built, so the groups may depend on earlier trials.
    pub fn run<'a, const N: usize>(
        &mut self,
        folders: &mut [&mut Folder],
        groups: impl IntoIterator<Item = [Job<'a>; N]>,
        mut take: impl FnMut(&Bar, &Job, Attempt) -> ControlFlow<()>,
    ) -> Result<bool> {
        let (mut groups, mut alone) = (groups.into_iter().fuse(), VecDeque::new());
        let (mut is_stopped, mut is_whole) = (false, true);
        while is_whole && !is_stopped && !runner::interrupted() {
            let most = self.most();
            if most < N && alone.is_empty() {
                alone.extend(groups.next().into_iter().flatten());
            }
            let labs = match alone.pop_front() {
                Some(job) => self.run_wave(1, &mut [[job]].into_iter(), folders)?,
                None => self.run_wave(most - most % N, &mut groups, folders)?,
            };
            if labs.is_empty() {
                break;
            }
            let (size, mut distorted) = (labs.len(), 0);
            let mut labs = labs.into_iter().map(Ended::of).peekable();
            while labs.peek().is_some() {
                let group = Vec::from_iter(labs.by_ref().take(N));
                let is_suspect = |ended: &&Ended| size > 1 && !ended.is_undisturbed();
                let suspects = group.iter().filter(is_suspect).count();
                distorted += suspects;
                for ended in group {
                    let mut job = ended.job.clone();
                    if suspects > 0 && !ended.stands() {
                        self.set_aside(ended)?;
                        alone.push_back(job);
                        continue;
                    }
                    let Some(attempt) = ended.store(size, folders[job.folder])? else {
                        is_whole = false;
                        continue;
                    };
                    distorted += usize::from(size == 1 && !attempt.row.valid);
                    let retry = job.runner.retry(&attempt.row);
                    is_stopped |= take(&self.bar, &job, attempt).is_break();
                    match retry {
                        Some(slot) => {
                            job.slot = slot;
                            alone.push_back(job);
                        }
                        None => self.bar.step(),
                    }
                }
            }
            self.room.learn(size, distorted, N);
        }
        Ok(is_whole && !runner::interrupted())
    }

    fn run_wave<'a, const N: usize>(
        &mut self,
        most: usize,
        groups: &mut dyn Iterator<Item = [Job<'a>; N]>,
        folders: &mut [&mut Folder],
    ) -> Result<Vec<Lab<'a>>> {
        let is_long = self.suggestion.is_some_and(|due| Instant::now() > due);
        let suggests = is_long && self.room.labs() > 2;
        let mut wave = Wave::new(&mut self.room, most)?;
        // The cells of a sweep differ, so the cost of earlier trials may be far too low.
        while wave.await_room(self.wanted == Parallel::Auto)?
            && let Some(group) = groups.next()
        {
            if suggests && self.suggestion.take().is_some() {
                self.bar.note(
                    "this run leaves the machine mostly idle. If its programs share no files \
                     outside their scratch folders, `--parallel auto` may finish it sooner",
                );
            }
            for job in group {
                self.bar.show(&job.title);
                let folder = &mut *folders[job.folder];
                wave.add(job, folder)?;
            }
        }
        wave.run()
    }

    /// Discards a trial that will run again alone. If it has failed, its logs are kept.
    fn set_aside(&mut self, ended: Ended) -> Result<()> {
        let trial = ended.files.trial().0;
        let failure = match ended.outcome {
            Ok(attempt) => attempt.and_then(|attempt| {
                let reason = attempt.row.invalid_reason.unwrap_or_default();
                tracing::debug!("trial {trial} will run again alone: {reason}");
                attempt.failure
            }),
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(failure) = failure {
            let when = match ended.was_ready {
                true => "while it was distorted",
                false => "in its start-up",
            };
            self.bar.note(&format!(
                "trial {trial} failed {when}, perhaps because of other labs, and will run again \
                 alone. Its logs have moved to {}. The failure: {failure}",
                ended.files.set_logs_aside()?.display()
            ));
        }
        self.disturbed += 1;
        Ok(())
    }
}

impl Drop for Labs {
    fn drop(&mut self) {
        if self.disturbed > 0 && !runner::interrupted() {
            self.bar.note(&format!(
                "other labs may have disturbed {}, which skewlab therefore ran again alone",
                count(self.disturbed, "trial")
            ));
        }
    }
}
