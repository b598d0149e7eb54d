//! Where the PCN puts new jobs.

use std::collections::BTreeMap;
use std::time::Duration;

use skewlab_contract::{CnId, JobPolicy};

use super::courier::Courier;
use super::step::Step;
use crate::protocol::message::jobs::{Cause, Queued};
use crate::protocol::time::Instant;

#[derive(Default)]
pub struct Placement {
    /// When each CN should run out of work, by its last report.
    free_at: BTreeMap<CnId, Instant>,
    dealt: usize,
}

impl Placement {
    pub fn note_load(&mut self, step: &Step, cn: CnId, load: Duration) {
        let age = step.delay(cn);
        self.free_at.insert(cn, step.now + load.saturating_sub(age));
    }

    /// A job starts on `cn` itself, and no report shows it yet.
    pub fn expect(&mut self, step: &Step, cn: CnId, estimate: Duration) {
        let free_at = self.free_at.entry(cn).or_insert(step.now);
        *free_at = step.now.max(*free_at) + estimate.div_f64(step.setup.speed(cn));
    }

    /// `scns` is not empty.
    pub fn place(
        &mut self,
        step: &mut Step,
        courier: &mut Courier,
        scns: &[CnId],
        jobs: impl IntoIterator<Item = Queued>,
    ) {
        let setup = step.setup;
        // A report is older than the jobs that are still on their way, so those are added to it.
        let busy_for = |cn: CnId| {
            let reported = self
                .free_at
                .get(&cn)
                .map_or(Duration::ZERO, |&free| free - step.now);
            reported.max(step.delay(cn)) + courier.work_for(cn).div_f64(setup.speed(cn))
        };
        let mut loads: Vec<Duration> = scns.iter().map(|&cn| busy_for(cn)).collect();
        let mut shares = vec![Vec::new(); scns.len()];
        for queued in jobs {
            let ends =
                |scn: usize| loads[scn] + queued.job.estimate.div_f64(setup.speed(scns[scn]));
            let best = match setup.settings.policy {
                JobPolicy::Static => self.dealt % scns.len(),
                JobPolicy::Feedback | JobPolicy::Threshold => {
                    (0..scns.len()).min_by_key(|&scn| ends(scn)).unwrap_or(0)
                }
            };
            self.dealt += 1;
            loads[best] = ends(best);
            shares[best].push(queued);
        }
        for (&cn, share) in scns.iter().zip(shares) {
            courier.send(step, cn, Cause::Placement, &share);
        }
    }
}
