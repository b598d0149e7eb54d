//! Which trials `explain` runs, and in what order.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use skewlab_net::change::{DelayChange, Variation};
use skewlab_net::units::Span;

use super::Effort;
use super::far::MOST_PAIRS;
use super::probe::{FEWEST_PAIRS, Probe};
use super::slope::USUAL_PAIRS;
use super::subject::Subject;
use crate::Status;
use crate::aggregate::Aggregate;
use crate::results::rows::LinkRow;
use crate::results::{Folder, Manifest, PROBES};
use crate::run::{Attempt, Bar, Job, Labs, Runner, Slot};

/// So many links of a cell are probed whatever the budget.
const FEWEST_LINKS: usize = 4;

/// A far trial may take this much longer than twice what its delays account for.
const PATIENCE: Duration = Duration::from_secs(5);

/// The positions of the two folders.
const PLAIN: usize = 0;
const VARIED: usize = 1;

pub struct Inquiry<'a> {
    pub runner: &'a Runner,
    pub plain: Folder,
    pub subjects: Vec<Subject>,
    pub labs: Labs,
    pub began: Instant,
    pub effort: Effort,
}

impl<'a> Inquiry<'a> {
    /// Gives the folder for the trials with other delays, if any link is to be probed.
    pub fn choose_probes(&mut self, aggregate: &Aggregate) -> Result<Option<Folder>> {
        // Each round also has the plain trial, and the probe of all links.
        let rounds = self.effort.budget.div_duration_f64(self.began.elapsed()) as usize;
        let most = (rounds / FEWEST_PAIRS).saturating_sub(2).max(FEWEST_LINKS);
        let mut manifest = Manifest {
            cells: Vec::new(),
            ..self.plain.manifest().clone()
        };
        manifest.swept.push("raised".into());
        let mut links = aggregate.results.by_trial::<LinkRow>()?;
        for (subject, cell) in self.subjects.iter_mut().zip(&aggregate.cells) {
            let first = cell.all_trials().next().expect("each cell has been run");
            subject.choose_probes(&links.rows(first.trial)?, most, self.effort.step);
            let mut add_cell = |name: String| {
                let mut cell = aggregate.planned(cell).clone();
                cell.values.push(name.into());
                manifest.cells.push(cell);
                manifest.cells.len() as u32
            };
            for probe in &mut subject.probes {
                probe.number = add_cell(probe.name(&subject.plan.inputs.network));
            }
            for far in &mut subject.fars {
                far.number = add_cell(format!("all times {}", far.factor));
            }
        }
        let (layout, dir) = (
            &self.runner.experiment.registry.layout,
            self.plain.dir().join(PROBES),
        );
        (!manifest.cells.is_empty())
            .then(|| Folder::create(layout, &dir, manifest))
            .transpose()
    }

    /// Runs each cell once, as it is planned. Gives a status if nothing more is to be run.
    pub fn begin(&mut self) -> Result<Option<Status>> {
        let jobs = (0..self.subjects.len()).map(|cell| plain_job(self.runner, cell, 1));
        self.run_round(None, jobs)
    }

    /// Runs round after round. Gives the status of what cut that short, if anything did.
    pub fn probe(&mut self, varied: &mut Folder) -> Result<Option<Status>> {
        let most = self.plain.manifest().trials;
        let (began, budget) = (self.began, self.effort.budget);
        for repeat in 1..=most {
            let mut round = Vec::new();
            for (cell, subject) in self.subjects.iter().enumerate() {
                let open = (subject.probes.iter()).filter(|probe| probe.wants_more(most as usize));
                let open = Vec::from_iter(open.map(|it| self.probe_job(cell, it, repeat)));
                let has_plain = repeat > 1 && !open.is_empty();
                round.extend(has_plain.then(|| plain_job(self.runner, cell, repeat)));
                round.extend(open);
            }
            let later = USUAL_PAIRS
                .min(most as usize)
                .saturating_sub(repeat as usize);
            self.labs.bar.expect(
                round.len() * (1 + later) + later * self.subjects.len() * usize::from(repeat == 1),
            );
            let mut is_over = round.is_empty();
            let in_time = round.into_iter().take_while(|_| {
                is_over = repeat as usize > FEWEST_PAIRS && began.elapsed() > budget;
                !is_over
            });
            let cut_short = self.run_round(Some(varied), in_time)?;
            self.learn(varied)?;
            if is_over || cut_short.is_some() {
                return Ok(cut_short);
            }
        }
        Ok(None)
    }

    /// Runs far trials until every breakdown is confirmed or refuted. Gives a status if interrupted.
    pub fn check(&mut self, varied: &mut Folder) -> Result<Option<Status>> {
        loop {
            let plain = self.learn(varied)?;
            let mut round = BTreeSet::new();
            for (cell, subject) in self.subjects.iter().enumerate() {
                let wanted = (subject.accounts(&plain).into_iter()).flat_map(|it| it.wanted);
                round.extend(wanted.map(|far| (cell, far)));
            }
            if round.is_empty() {
                return Ok(None);
            }
            self.labs.bar.expect(round.len());
            let jobs = Vec::from_iter(round.into_iter().map(|(cell, far)| self.far_job(cell, far)));
            if let status @ Some(_) = self.run_round(Some(varied), jobs)? {
                return Ok(status);
            }
        }
    }

    /// Tells the subjects of all trials so far. Gives the aggregate of the plain ones.
    fn learn(&mut self, varied: &Folder) -> Result<Aggregate> {
        let registry = &self.runner.experiment.registry;
        let plain = registry.aggregate(self.plain.dir())?;
        let varied = registry.aggregate(varied.dir())?;
        for subject in &mut self.subjects {
            subject.learn(&plain, &varied);
        }
        Ok(plain)
    }

    fn probe_job(&self, cell: usize, probe: &Probe, repeat: u32) -> Job<'a> {
        let name = probe.name(&self.subjects[cell].plan.inputs.network);
        let step = probe.next_step();
        Job {
            folder: VARIED,
            slot: Slot::first(probe.number, repeat),
            title: format!("{name} +{}", Span(step)),
            variation: Some(probe.variation(DelayChange::Plus(step))),
            ..plain_job(self.runner, cell, repeat)
        }
    }

    fn far_job(&self, cell: usize, far: usize) -> Job<'a> {
        let subject = &self.subjects[cell];
        let far = &subject.fars[far];
        let all = (subject.probes.last()).expect("the last probe has every direction");
        let limit = subject.longest_trial.mul_f64(2.0 * far.factor.max(1.0)) + PATIENCE;
        Job {
            folder: VARIED,
            slot: Slot::first(far.number, far.repeats + 1),
            title: format!("the delays multiplied by {}", far.factor),
            variation: Some(all.variation(DelayChange::Times(far.factor))),
            time_limit: Some(Duration::from_secs(limit.as_secs())),
            ..plain_job(self.runner, cell, 1)
        }
    }

    /// Gives a status if nothing more is to be run.
    fn run_round(
        &mut self,
        varied: Option<&mut Folder>,
        jobs: impl IntoIterator<Item = Job<'a>>,
    ) -> Result<Option<Status>> {
        let most = self.plain.manifest().trials;
        let mut folders = Vec::from_iter([&mut self.plain].into_iter().chain(varied));
        let mut status = None;
        let jobs = jobs.into_iter().map(|job| [job]);
        let is_whole = self.labs.run(&mut folders, jobs, |bar, job, attempt| {
            let subject = &mut self.subjects[job.planned_cell];
            let flow = take(subject, most, bar, job, attempt);
            status = status.or(flow.is_break().then_some(Status::Failed));
            flow
        })?;
        Ok((!is_whole).then_some(Status::Interrupted).or(status))
    }
}

fn plain_job(runner: &Runner, cell: usize, repeat: u32) -> Job<'_> {
    Job {
        title: "as planned".into(),
        variation: Some(Variation::default()),
        ..Job::new(runner, PLAIN, cell as u32 + 1, repeat)
    }
}

/// Tells a subject of one of its trials, in a run of at `most` so many pairs. A failure ends the run.
fn take(
    subject: &mut Subject,
    most: u32,
    bar: &Bar,
    job: &Job,
    attempt: Attempt,
) -> ControlFlow<()> {
    let Slot { cell, repeat, .. } = job.slot;
    match job.variation.as_ref().map(|it| it.change) {
        Some(DelayChange::Times(_)) => {
            let counts = attempt.row.valid && attempt.failure.is_none();
            for far in subject.fars.iter_mut().filter(|far| far.number == cell) {
                (far.repeats, far.is_spent) = (repeat, repeat >= MOST_PAIRS.min(most) || !counts);
            }
            // The user never asked that the programs work with these delays.
            match &attempt.row.failure {
                Some(why) => bar.note(&format!("with {}, {why}", job.title)),
                None => bar.tell(&attempt),
            }
            return ControlFlow::Continue(());
        }
        Some(DelayChange::Plus(step)) => {
            for probe in subject.probes.iter_mut().filter(|it| it.number == cell) {
                probe.steps.insert(repeat, step);
            }
        }
        Some(DelayChange::None) | None => {}
    }
    bar.tell(&attempt);
    let lasted = Duration::from_secs_f64(attempt.row.duration_ms / 1e3);
    subject.longest_trial = subject.longest_trial.max(lasted);
    subject.moved.extend(attempt.moved_delays);
    match attempt.failure {
        Some(_) => ControlFlow::Break(()),
        None => ControlFlow::Continue(()),
    }
}
