//! Finds how often a latency's critical path crosses each link, by raising the link's delay a little.
//!
//! The trials as the scenario has them make an ordinary result folder. Those with a raised delay
//! make another inside it, with a cell for each probe.

mod account;
mod probe;
mod slope;
mod subject;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use skewlab_net::BadInput;

use self::probe::{FEWEST_PAIRS, USUAL_PAIRS};
use self::subject::{Subject, latencies};
use crate::breakdown::{self, Share};
use crate::plan::Raise;
use crate::results::rows::LinkRow;
use crate::results::{Folder, Manifest, PROBES};
use crate::run::{Bar, Runner};
use crate::study::Study;
use crate::{Status, report};

/// So many links of a cell are probed whatever the budget.
const FEWEST_LINKS: usize = 4;

pub struct Effort {
    /// No trial starts later, once each probe has its fewest pairs.
    pub budget: Duration,
    /// The largest that is added to a delay. Unless given, it follows from the delays.
    pub step: Option<Duration>,
}

struct Inquiry<'a> {
    runner: &'a Runner,
    plain: Folder,
    subjects: Vec<Subject>,
    bar: Bar,
    began: Instant,
    effort: Effort,
}

/// Writes both folders and `explain.csv`. The scenario's `trials` are the most pairs for each probe.
pub fn run(runner: &Runner, dir: &Path, effort: Effort) -> Result<Status> {
    let (experiment, mut manifest) = (&runner.experiment, runner.manifest()?);
    manifest.open_ended = true;
    // Too few trials may be run to tell, and some have other delays.
    for cell in &mut manifest.cells {
        cell.requirements.clear();
        cell.allow.append(&mut cell.expect);
    }
    let mut inquiry = Inquiry {
        runner,
        bar: Bar::new(USUAL_PAIRS * manifest.cells.len()),
        plain: Folder::create(&experiment.catalogue.layout, dir, manifest)?,
        subjects: Vec::new(),
        began: Instant::now(),
        effort,
    };
    for cell in 0..experiment.cells.len() {
        inquiry
            .subjects
            .push(Subject::new(cell as u32 + 1, experiment.plan(cell)?));
        if let Some(status) = inquiry.run_trial(cell, None, 1)? {
            return Ok(status);
        }
    }
    let study = experiment.catalogue.study(dir)?;
    if study.cells.iter().all(|cell| cell.trials.is_empty()) {
        bail!("the machine distorted every trial, so there is nothing to explain");
    }
    if latencies(&study).is_empty() {
        bail!(BadInput(
            "the scenario measures no latency; end a metric's name in a unit of time, such as _ms, or give it a `unit` under [metrics]".into()
        ));
    }
    let mut raised = inquiry.choose_probes(&study)?;
    let cut_short = inquiry.probe(&mut raised)?;

    let study = experiment.catalogue.study(dir)?;
    let of_subject = |subject: &Subject| subject.shares(&study, &latencies(&study));
    let shares = Vec::from_iter(inquiry.subjects.iter().flat_map(of_subject));
    breakdown::save(dir, &shares)?;
    if let Some(raised) = raised {
        report::finish(&experiment.catalogue, raised.dir())?;
    }
    let says_something =
        |share: &Share| share.share_ms.is_some() || share.count().known().is_some();
    Ok(
        cut_short.unwrap_or(match shares.iter().any(says_something) {
            true => Status::Done,
            false => Status::Inconclusive,
        }),
    )
}

impl Inquiry<'_> {
    /// Gives the folder for the raised trials, if any link is to be probed.
    fn choose_probes(&mut self, study: &Study) -> Result<Option<Folder>> {
        // Each round also has the plain trial, and the probe of all links.
        let rounds = self.effort.budget.div_duration_f64(self.began.elapsed()) as usize;
        let most = (rounds / FEWEST_PAIRS).saturating_sub(2).max(FEWEST_LINKS);
        let mut manifest = Manifest {
            cells: Vec::new(),
            ..self.plain.manifest().clone()
        };
        manifest.swept.push("raised".into());
        let mut links = study.results.by_trial::<LinkRow>()?;
        for (subject, cell) in self.subjects.iter_mut().zip(&study.cells) {
            let first = cell.all_trials().next().expect("each cell has been run");
            subject.choose_probes(&links.rows(first.trial)?, most, self.effort.step);
            for probe in &mut subject.probes {
                let mut cell = study.planned(cell).clone();
                cell.values.push(probe.name(&subject.plan.network).into());
                manifest.cells.push(cell);
                probe.number = manifest.cells.len() as u32;
            }
        }
        let (layout, dir) = (
            &self.runner.experiment.catalogue.layout,
            self.plain.dir().join(PROBES),
        );
        (!manifest.cells.is_empty())
            .then(|| Folder::create(layout, &dir, manifest))
            .transpose()
    }

    /// Runs round after round. Gives the status of what cut that short, if anything did.
    fn probe(&mut self, raised: &mut Option<Folder>) -> Result<Option<Status>> {
        let Some(raised) = raised else {
            return Ok(None);
        };
        let (catalogue, most) = (
            &self.runner.experiment.catalogue,
            self.plain.manifest().trials,
        );
        for repeat in 1..=most {
            let mut round = Vec::new();
            for (cell, subject) in self.subjects.iter().enumerate() {
                let open = (0..subject.probes.len())
                    .filter(|&at| subject.probes[at].wants_more(most as usize));
                let open = Vec::from_iter(open.map(|probe| (cell, Some(probe))));
                round.extend((repeat > 1 && !open.is_empty()).then_some((cell, None)));
                round.extend(open);
            }
            let later = USUAL_PAIRS
                .min(most as usize)
                .saturating_sub(repeat as usize);
            self.bar.expect(
                round.len() * (1 + later) + later * self.subjects.len() * usize::from(repeat == 1),
            );
            let (mut cut_short, mut is_over) = (None, round.is_empty());
            for (cell, probe) in round {
                is_over =
                    repeat as usize > FEWEST_PAIRS && self.began.elapsed() > self.effort.budget;
                if is_over || cut_short.is_some() {
                    break;
                }
                cut_short =
                    self.run_trial(cell, probe.map(|probe| (probe, &mut *raised)), repeat)?;
            }
            let (plain, probed) = (
                catalogue.study(self.plain.dir())?,
                catalogue.study(raised.dir())?,
            );
            for subject in &mut self.subjects {
                subject.learn(&plain, &probed, &latencies(&plain));
            }
            if is_over || cut_short.is_some() {
                return Ok(cut_short);
            }
        }
        Ok(None)
    }

    /// A plain one, or one of a probe into its folder. Gives a status if nothing more is to be run.
    fn run_trial(
        &mut self,
        cell: usize,
        probe: Option<(usize, &mut Folder)>,
        repeat: u32,
    ) -> Result<Option<Status>> {
        let subject = &mut self.subjects[cell];
        let (folder, number, raise) = match probe {
            None => {
                self.bar.show("as planned".into());
                (&mut self.plain, subject.cell, Raise::default())
            }
            Some((probe, folder)) => {
                let probe = &mut subject.probes[probe];
                let (directions, step) = (probe.directions.clone(), probe.next_step());
                probe.steps.insert(repeat, step);
                self.bar
                    .show(format!("{} +{step:?}", probe.name(&subject.plan.network)));
                (folder, probe.number, Raise { directions, step })
            }
        };
        subject.plan.raise = Some(raise);
        let mut has_failed = false;
        let is_whole =
            self.runner
                .run_planned(&subject.plan, folder, (number, repeat), 0, |attempt| {
                    self.bar.tell(&attempt);
                    has_failed |= attempt.failure.is_some();
                    subject.moved.extend(attempt.moved_delays);
                })?;
        self.bar.step();
        Ok(match (is_whole, has_failed) {
            (false, _) => Some(Status::Interrupted),
            (_, true) => Some(Status::Failed),
            _ => None,
        })
    }
}
