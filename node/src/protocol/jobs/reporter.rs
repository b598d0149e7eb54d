//! A worker's reports to the PCN. A result is repeated until it comes back to be stored.

use std::collections::BTreeMap;
use std::time::Duration;

use super::TICK;
use super::message::{CHUNK, Message};
use super::step::Step;
use crate::contract::{JobId, JobResult, RunId};
use crate::protocol::ids::CnId;
use crate::protocol::time::Instant;

#[derive(Default)]
pub struct Reporter {
    /// Each result that is not stored here yet, and when it was last sent.
    results: BTreeMap<JobId, (RunId, Option<Instant>)>,
    /// The load has changed in a way that the PCN cannot foresee.
    has_news: bool,
    last: Option<(CnId, Instant)>,
}

impl Reporter {
    pub fn finished(&mut self, result: JobResult) {
        self.results.insert(result.job, (result.run, None));
    }

    pub fn stored(&mut self, job: JobId) {
        self.results.remove(&job);
    }

    pub fn load_changed(&mut self) {
        self.has_news = true;
    }

    pub fn has(&self, job: JobId) -> bool {
        self.results.contains_key(&job)
    }

    pub fn held(&self) -> impl Iterator<Item = JobId> {
        self.results.keys().copied()
    }

    pub fn is_waiting(&self) -> bool {
        self.has_news || !self.results.is_empty()
    }

    /// Sends at most one report a tick, however short the jobs are.
    pub fn poll(&mut self, step: &mut Step, pcn: CnId, load: Duration) {
        let (now, resend) = (step.now, step.setup.resend);
        let since_last = self
            .last
            .filter(|(to, _)| *to == pcn)
            .map(|(_, at)| now - at);
        if since_last.is_some_and(|since| since < TICK) {
            return;
        }
        let due = |sent: &Option<Instant>| {
            since_last.is_none() || sent.is_none_or(|sent| now - sent >= resend)
        };
        let mut results = Vec::new();
        for (&job, (run, sent)) in self
            .results
            .iter_mut()
            .filter(|(_, (_, sent))| due(sent))
            .take(CHUNK)
        {
            *sent = Some(now);
            results.push(JobResult { job, run: *run });
        }
        let is_stale = !load.is_zero() && since_last.is_none_or(|since| since >= resend);
        if self.has_news || is_stale || !results.is_empty() {
            self.has_news = false;
            self.last = Some((pcn, now));
            step.send(pcn, Message::Report { load, results });
        }
    }
}
