//! A trial as its drivers see it: a built lab, a clock, and the place where rows go.

mod driver;
mod folders;
mod on_disk;
mod open_logs;
mod shapes;
mod usage;

use std::path::Path;

use anyhow::Result;
use skewlab_lab::health::{Samples, Stall};
use skewlab_lab::process::Shared;
use skewlab_lab::trial::{Moment, Options, Traffic};
use skewlab_lab::{Counters, Lab, Shaper};
use skewlab_net::network::HostId;

pub use self::driver::{Applied, Driver, LinksChanged, Progress, State, Wake};
pub use self::folders::Folders;
pub(crate) use self::shapes::Shapes;
pub use self::usage::TotalUsage;
use crate::plan::{Parts, Plan};
pub use crate::results::Clock;
use crate::results::TrialFiles;
use crate::results::rows::{EventRow, Row, TrialId, TrialRow};

pub struct Trial<'a> {
    pub plan: &'a Plan,
    pub id: TrialId,
    pub seed: u64,
    /// Provisional until the lab is ready.
    pub clock: Clock,
    /// Nothing in the lab is older.
    pub(crate) built: Moment,
    pub lab: Lab,
    pub(crate) shapes: Shapes,
    /// Where drivers set their measures.
    pub row: TrialRow,
    /// Without them, as under `exec`, only what stands in the background runs.
    pub runs_workloads: bool,
    /// Whether events may still come, so that a dead or paused program may yet return.
    pub has_events_left: bool,
    /// When the timeline's next event is due.
    pub next_event: Option<Moment>,
    /// When the measurements were taken, for the verdict.
    pub samples: Samples,
    /// The stalls that drivers have seen, and the lab cannot.
    pub(crate) stalls: Vec<Stall>,
    pub usage: TotalUsage,
    /// What drivers offer each other.
    pub shared: Parts,
    files: Option<&'a mut TrialFiles>,
    // They go last, when no process is left to write in them.
    pub folders: Folders,
}

impl<'a> Trial<'a> {
    /// `row` names the trial and its seed. Without `files`, nothing is recorded.
    pub fn build(
        plan: &'a Plan,
        shaper: Shaper,
        row: TrialRow,
        files: Option<&'a mut TrialFiles>,
    ) -> Result<Self> {
        let logs = files.as_ref().map(|files| files.logs());
        let folders = Folders::new(logs, plan.shares_logs, plan.disk.as_ref())?;
        let (seed, own) = (row.seed, std::env::current_exe()?);
        let capture = |&link| {
            let [a, b] = plan
                .network
                .link(link)
                .ends
                .map(|end| plan.network.name(end));
            let name = plan.network.link_name(link).map(|name| format!("+{name}"));
            let file = format!("{a}+{b}{}.pcapng", name.unwrap_or_default());
            (link, folders.logs().join(file))
        };
        let options = Options {
            shaper,
            seed,
            tcp: plan.scenario.tcp.clone(),
            checksums: plan.scenario.checksums,
            captures: plan
                .captures
                .iter()
                .filter(|_| files.is_some())
                .map(capture)
                .collect(),
            programs: plan
                .commands
                .iter()
                .map(|(name, path)| (name.clone(), path.as_ref().unwrap_or(&own).clone()))
                .collect(),
            shared: Shared::if_hidden(&plan.base_dir)
                .into_iter()
                .chain(folders.shared())
                .collect(),
        };
        let built = Moment::now();
        let lab = Lab::build(&plan.network, &plan.addresses, &options)?;
        let mut shapes = Shapes::of(plan);
        if plan.variation.is_some() {
            // Every link, since a change seeds netem anew and the trials of a pair must draw alike.
            let all = plan.network.directions();
            lab.apply(
                all.map(|direction| shapes.change(direction, *plan.network.shape(direction))),
            )?;
        }
        Ok(Self {
            plan,
            id: row.trial,
            row,
            runs_workloads: true,
            next_event: None,
            seed,
            clock: Clock {
                start: Moment::now(),
            },
            built,
            lab,
            shapes,
            shared: Parts::default(),
            has_events_left: true,
            samples: Samples::default(),
            stalls: Vec::new(),
            usage: TotalUsage::default(),
            files,
            folders,
        })
    }

    /// Gives what crossed each link.
    pub(crate) fn take_down(self) -> Result<(Vec<Counters>, Option<Traffic>)> {
        Ok(self.lab.finish()?)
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
        let host = host.map(|host| self.plan.network.name(host).to_owned());
        EventRow {
            trial: self.id,
            at_ms: self.clock.ms(at),
            host,
            event: event.to_owned(),
            detail,
            planned_ms: None,
        }
    }

    /// Tells the verdict when an operation of a workload ran, if it was completed.
    pub fn note_span(&mut self, statistic: &str, began_ms: f64, lasted_ms: Option<f64>) {
        if let Some(lasted_ms) = lasted_ms.filter(|_| self.plan.scenario.is_warm(began_ms)) {
            let [began, ended] = [began_ms, began_ms + lasted_ms].map(|ms| self.clock.time(ms));
            self.samples.add_span(statistic, 0, began, ended);
        }
    }

    pub fn logs(&self) -> &Path {
        self.folders.logs()
    }
}
