//! Where a trial's drivers put what they have measured.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use skewlab_lab::Counters;
use skewlab_lab::runner::{Moment, Samples, Stall, Usage};
use skewlab_net::network::{HostId, Network};
use skewlab_net::units::millis;

use crate::inputs::Inputs;
use crate::results::rows::{EventRow, Row, TrialId, TrialRow};
use crate::results::{Clock, TrialFiles};

pub struct Recorder<'a> {
    /// It takes the measures.
    pub row: TrialRow,
    /// When the measurements were taken, for the verdict.
    pub samples: Samples,
    /// Whether a program has crashed. Other labs can make a program give up, but not crash.
    pub has_crash: bool,
    /// The stalls that drivers have seen, and the lab cannot.
    pub(crate) stalls: Vec<Stall>,
    cpu: Duration,
    /// By program. The runs of one program follow each other, so only the largest counts.
    peak_memory: BTreeMap<String, Option<u64>>,
    pub(crate) clock: Clock,
    /// Nothing in the lab is older.
    pub(crate) built: Moment,
    /// When the trial was ready, if it then had to wait for other labs.
    pub(crate) waiting_since: Option<Moment>,
    /// The links' counts before and after that wait.
    pub(crate) counted_around_wait: [Vec<Counters>; 2],
    network: &'a Network,
    warmup: Option<Duration>,
    files: Option<&'a mut TrialFiles>,
}

impl<'a> Recorder<'a> {
    /// `row` names the trial and its seed. Without `files`, nothing is written.
    pub(crate) fn new(
        inputs: &'a Inputs,
        row: TrialRow,
        files: Option<&'a mut TrialFiles>,
    ) -> Self {
        let built = Moment::now();
        Self {
            row,
            samples: Samples::default(),
            has_crash: false,
            stalls: Vec::new(),
            cpu: Duration::ZERO,
            peak_memory: BTreeMap::new(),
            clock: Clock { start: built },
            built,
            waiting_since: None,
            counted_around_wait: Default::default(),
            network: &inputs.network,
            warmup: inputs.scenario.warmup.map(|span| span.0),
            files,
        }
    }

    pub fn id(&self) -> TrialId {
        self.row.trial
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// Whether what is measured at that time of the trial counts. A wait for other labs does not.
    pub fn is_warm(&self, at_ms: f64) -> bool {
        let is_waiting = |since| (self.clock.ms(since)..0.0).contains(&at_ms);
        self.warmup.is_none_or(|until| at_ms >= millis(until))
            && !self.waiting_since.is_some_and(is_waiting)
    }

    /// Counts one run of a node or a process toward the trial's CPU time and memory.
    pub fn add_usage(&mut self, owner: String, usage: Usage) {
        self.cpu += usage.cpu;
        let peak = self.peak_memory.entry(owner).or_default();
        *peak = usage.peak_memory.max(*peak);
    }

    /// The row of a trial that ended then, with what its programs used all together.
    pub(crate) fn into_row(self, end: Moment) -> TrialRow {
        TrialRow {
            duration_ms: millis(end - self.clock.start),
            cpu_ms: (!self.peak_memory.is_empty()).then(|| millis(self.cpu)),
            peak_memory_bytes: self
                .peak_memory
                .into_values()
                .flatten()
                .reduce(|a, b| a + b),
            ..self.row
        }
    }

    pub fn is_recorded(&self) -> bool {
        self.files.is_some()
    }

    pub fn write<R: Row>(&mut self, row: &R) -> Result<()> {
        self.files.as_mut().map_or(Ok(()), |files| files.write(row))
    }

    pub fn write_all<R: Row>(&mut self, rows: &[R]) -> Result<()> {
        rows.iter().try_for_each(|row| self.write(row))
    }

    pub fn write_event(
        &mut self,
        at: Moment,
        host: Option<HostId>,
        event: &str,
        detail: String,
    ) -> Result<()> {
        self.write(&self.event_row(at, host, event, detail))
    }

    pub(crate) fn event_row(
        &self,
        at: Moment,
        host: Option<HostId>,
        event: &str,
        detail: String,
    ) -> EventRow {
        let host = host.map(|host| self.network.name(host).to_owned());
        EventRow {
            trial: self.id(),
            at_ms: self.clock.ms(at),
            host,
            event: event.to_owned(),
            detail,
            planned_ms: None,
            missed: None,
        }
    }

    /// Tells the verdict when an operation of a workload ran, if it was completed.
    pub fn note_span(&mut self, statistic: &str, began_ms: f64, lasted_ms: Option<f64>) {
        if let Some(lasted_ms) = lasted_ms.filter(|_| self.is_warm(began_ms)) {
            let [began, ended] = [began_ms, began_ms + lasted_ms].map(|ms| self.clock.time(ms));
            self.samples.add_span(statistic, 0, began, ended);
        }
    }
}
